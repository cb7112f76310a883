package admin

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

// SetDevices is ChangeDevices for a command. Each part of the changes has its own timeout, so that a large import needs no longer one.
func (d Deployment) SetDevices(ctx context.Context, action string, changes map[string]inventory.Change, timeout time.Duration) error {
	return inParts(ctx, slices.Sorted(maps.Keys(changes)), timeout, func(ctx context.Context, part []string) error {
		if err := d.writeAudit(ctx, audit.Entry{Action: action, Subject: audit.Some(part)}); err != nil {
			return err
		}
		return d.ChangeDevices(ctx, func(yield func(string, inventory.Change) bool) {
			for _, handle := range part {
				change := changes[handle]
				if change.Written = time.Now().UnixMilli(); !yield(handle, change) {
					return
				}
			}
		})
	})
}

// ChangeDevices sends changes to the inventory, by cm-handle id, and returns once they count for every later event.
// Each must have passed its Check.
func (d Deployment) ChangeDevices(ctx context.Context, changes iter.Seq2[string, inventory.Change]) error {
	// A write stays under Kafka's default limit for a batch. Waiting for each keeps the input short, so that a
	// lifecycle event, for which the forwarder waits, is never far back in it.
	const writeBytes = 500 << 10
	var records []*kafka.Record
	size := 0
	flush := func() error {
		if len(records) == 0 {
			return nil
		}
		if err := d.Cluster.Write(ctx, records...); err != nil {
			return err
		}
		if err := d.Cluster.AwaitCommitted(ctx, d.Names.DevicesGroup(), records[len(records)-1]); err != nil {
			return fmt.Errorf("some changes were sent, and take effect when a replica with the subscriptions role reads them: %w", err)
		}
		records, size = nil, 0
		return nil
	}
	for handle, change := range changes {
		value, _ := versioned.Marshal(change) // Strings and numbers always encode.
		records = append(records, &kafka.Record{Topic: d.Names.DevicesInput(), Key: []byte(handle), Value: value})
		if size += len(handle) + len(value); size >= writeBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
