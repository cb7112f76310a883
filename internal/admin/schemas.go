package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// MaxTagBytes is the longest tag that people may give a schema.
const MaxTagBytes = 255

// SetSchema stores a tag's schema, or deletes it if the outline is nil. The change counts for every later
// event once this returns, because every replica reads the table to its end before it works on a batch.
// The table needs no processor, since no row depends on an earlier one.
func (d Deployment) SetSchema(ctx context.Context, tag string, outline *schema.Outline) (err error) {
	record, entry := &kafka.Record{Topic: d.Names.SchemasTable(), Key: []byte(tag)}, audit.Entry{Action: "schema delete", Subject: strings.TrimPrefix(tag, schema.Untagged)}
	if outline != nil {
		entry.Action, entry.Detail = "schema add", fmt.Sprint(len(outline.Modules), " modules")
		if record.Value, err = versioned.Marshal(schema.Stored{Added: time.Now().UTC(), Outline: *outline}); err != nil {
			return err
		}
	}
	if err := d.Cluster.Ensure(ctx, d.Names.Source, d.Names.OwnSchemas()); err != nil {
		return err
	}
	if err := d.writeAudit(ctx, entry); err != nil {
		return err
	}
	if err = d.Cluster.WriteLarge(ctx, record); kafka.TooLarge(err) {
		return fmt.Errorf("the schema takes %d bytes: add fewer modules, or raise the topic's max.message.bytes: %w", len(record.Value), err)
	}
	return err
}

// ReadSchemas lists the schemas. It works before the first replica has run.
func ReadSchemas(ctx context.Context, cfg settings.Config) (schemas []schema.Tagged, err error) {
	err = Open(cfg, func(d Deployment) error {
		read, err := d.ReadTables(ctx, d.Names.SchemasTable())
		schemas = read.Schemas()
		return err
	})
	return schemas, err
}
