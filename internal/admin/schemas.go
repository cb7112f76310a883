package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
)

// SetSchema stores a tag's schema, or deletes it if the outline is nil. The change counts for every later
// event once this returns, because every replica reads the table to its end before it works on a batch.
// The table needs no processor, since no row depends on an earlier one.
func SetSchema(ctx context.Context, cfg settings.Config, tag string, outline *schema.Outline) error {
	cluster, err := kafka.Open(cfg.Connection)
	if err != nil {
		return err
	}
	defer cluster.Close()
	record := &kafka.Record{Topic: cfg.Names.SchemasTable(), Key: []byte(tag)}
	if outline != nil {
		if record.Value, err = versioned.Marshal(schema.Stored{Added: time.Now().UTC(), Outline: *outline}); err != nil {
			return err
		}
	}
	if err := cluster.Ensure(ctx, cfg.Names.OwnSchemas()); err != nil {
		return err
	}
	if err = cluster.WriteLarge(ctx, record); kafka.TooLarge(err) {
		return fmt.Errorf("the schema takes %d bytes: add fewer modules, or raise the topic's max.message.bytes: %w", len(record.Value), err)
	}
	return err
}

// UseSchema gives every device of these tables a schema, and stores nothing.
func UseSchema(all *tables.Subscriptions, names topics.Names, outline schema.Outline) error {
	return fill(all.Tables(names), names.SchemasTable(), map[string]schema.Stored{schema.DefaultTag: {Outline: outline}})
}
