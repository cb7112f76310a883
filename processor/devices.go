package processor

import (
	"context"
	"encoding/binary"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// NewDevices keeps the inventory. It reads the rows from the replica's copy of the table, as the cache does, because a
// group table of goka's would hold every device a second time.
func NewDevices(env Env) (Processor, error) {
	d := devices{table: env.Names.DevicesTable(), subscriptions: env.Subscriptions, letters: env.deadLetters()}
	own := env.Subscriptions.Tables(env.Names).Only(d.table)
	cfg := subscriptionsGroup(5000, d.table)
	cfg.BeforeBatch = func(ctx context.Context) error { return own.CatchUp(ctx, env.Cluster) }
	return env.build(goka.DefineGroup(goka.Group(env.Names.DevicesGroup()),
		goka.Input(goka.Stream(env.Names.DevicesInput()), new(codec.Bytes), onRecords(d.apply)),
	), cfg)
}

type devices struct {
	table         string
	subscriptions *routing.Subscriptions
	letters       deadLetters
}

func (d devices) apply(run run) error {
	topicID := run.Info().TopicID
	topic := binary.BigEndian.Uint32(topicID[:])
	written := map[string]inventory.Device{} // The replica's copy gets these rows only after the batch.
	return eachInput(run, d.letters, deadletter.UnreadableLifecycle, func(record *kafka.Record, change inventory.Change) error {
		old, found := written[string(record.Key)]
		if !found {
			old, found = d.subscriptions.DeviceRow(record.Key)
		}
		next, tidying := old.Apply(change), change == inventory.Change{}
		if found && (old.InputTopic == topic && serialOf(run) <= old.Input || next == old && !tidying) {
			return nil
		}
		row := &kafka.Record{Topic: d.table, Key: record.Key}
		if tidying && (!found || next.Forgotten(record.Timestamp)) {
			next = inventory.Device{Deleted: true}
		} else {
			next.InputTopic, next.Input = topic, serialOf(run)
			row.Value, _ = versioned.Marshal(next) // Strings and numbers always encode.
		}
		written[string(record.Key)] = next
		run.WriteRow(row)
		return nil
	})
}
