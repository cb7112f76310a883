package admin

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

const (
	maxHandleBytes = 1024
	// switchesPerWrite keeps a write of the longest ids under Kafka's default limit for a batch.
	switchesPerWrite = 500
)

// SetDataSync turns a cm-handle's data sync on or off, and returns once that holds for every later event.
// The switch is part of the cm-handle's row in the routes table, for which every forwarder waits.
func (d Deployment) SetDataSync(ctx context.Context, handle string, on bool) (err error) {
	d.SetDataSyncOfAll(ctx, []string{handle}, on, func(_ string, outcome error) { err = outcome })
	return err
}

// SetDataSyncOfAll is SetDataSync for many cm-handles. It reports each one's outcome as soon as that is known.
// An alternate id is reported as its cm-handle id.
// All changes are sent before the first wait, so that they share batches and commits.
func (d Deployment) SetDataSyncOfAll(ctx context.Context, handles []string, on bool, report func(handle string, err error)) {
	change, _ := versioned.Marshal(tables.RouteChange{DataSync: &on}) // of one boolean
	var records, sent []*kafka.Record
	var entries []audit.Entry
	for _, id := range handles {
		if handle := d.Subscriptions.Handle(id); handle == "" || handle == subscription.AnyTarget || len(handle) > maxHandleBytes || !utf8.ValidString(handle) {
			report(handle, fmt.Errorf("the cm-handle id %.60q is %w: name one device, in at most %d bytes of UTF-8", handle, device.ErrInvalid, maxHandleBytes))
		} else {
			records = append(records, &kafka.Record{Topic: d.Names.RoutesInput(), Key: []byte(handle), Value: change})
			entries = append(entries, audit.Entry{Action: map[bool]string{true: "cache enable", false: "cache disable"}[on], Subject: handle})
		}
	}
	err := d.writeAudit(ctx, entries...)
	for some := range slices.Chunk(records, switchesPerWrite) {
		if err == nil {
			err = d.Cluster.Write(ctx, some...)
		}
		for _, record := range some {
			if err != nil {
				report(string(record.Key), err)
			} else {
				sent = append(sent, record)
			}
		}
	}
	d.awaitSwitches(ctx, sent, report)
}

// awaitSwitches relies on the routes input having one partition: a commit covers every change before it.
func (d Deployment) awaitSwitches(ctx context.Context, sent []*kafka.Record, report func(handle string, err error)) {
	var committed int64
	var err error
	for _, record := range sent {
		if err == nil && record.Offset >= committed {
			if err = d.Cluster.AwaitCommitted(ctx, d.Names.RoutesGroup(), record); err != nil {
				err = fmt.Errorf("the change was sent, and takes effect when a replica with the subscriptions role reads it: %w", err)
			} else if len(sent) > 1 { // If this fails, the next change is waited for by itself.
				committed, _ = d.Cluster.Committed(ctx, d.Names.RoutesGroup(), kafka.Partition{Topic: record.Topic, Number: record.Partition})
			}
		}
		report(string(record.Key), err)
	}
}

// LoadCache replaces a cm-handle's cached data. Events go on top that the cache has not applied yet, or
// that were forwarded within the last `since`. It returns the record once the cache has committed it;
// or nil, at once, if no replica runs the cache.
func (d Deployment) LoadCache(ctx context.Context, handle string, data []byte, since time.Duration) (*kafka.Record, error) {
	handle = d.Subscriptions.Handle(handle)
	cached := device.Tree{Handle: handle, Epoch: d.Subscriptions.DataSync([]byte(handle))}
	if cached.Epoch == 0 {
		return nil, device.ErrOff
	}
	if err := d.writeAudit(ctx, audit.Entry{Action: "cache load", Subject: handle, Detail: fmt.Sprint(len(data), " bytes")}); err != nil {
		return nil, err
	}
	partitions, err := device.Partitions(ctx, d.Cluster, d.Names, 0)
	if err != nil {
		return nil, err
	}
	load, err := d.loadOf(ctx, cached, kafka.Partition{Topic: d.Names.CacheInput(), Number: device.PartitionOf(handle, partitions)}, since)
	if err != nil {
		return nil, err
	}
	return d.sendLoad(ctx, device.Encode(d.Names.CacheInput(), partitions, load, data))
}

// loadOf settles from where events go on top. The operator vouches for the data, so it counts as read just now.
func (d Deployment) loadOf(ctx context.Context, cached device.Tree, partition kafka.Partition, since time.Duration) (load device.Input, err error) {
	now := time.Now().UnixMilli()
	load = device.Input{Tree: cached, Load: true, Basis: device.Basis{Began: now, Until: now, Upgraded: d.Subscriptions.Streams().Device(cached.Handle).Upgraded}}
	if load.Basis.Losses, err = device.LossesEnd(ctx, d.Cluster, d.Names); err != nil {
		return load, err
	}
	if load.Since, err = d.Cluster.Committed(ctx, d.Names.CacheGroup(), partition); err != nil || since <= 0 {
		return load, err
	}
	recent, err := d.Cluster.OffsetAt(ctx, partition, time.Now().Add(-since))
	if recent >= 0 {
		load.Since = min(load.Since, recent)
	}
	return load, err
}

func (d Deployment) sendLoad(ctx context.Context, record *kafka.Record) (*kafka.Record, error) {
	cluster, group, topic := d.Cluster, d.Names.CacheGroup(), d.Names.CacheInput()
	if err := cluster.WriteLarge(ctx, record); err != nil {
		return nil, err
	}
	if readers, err := cluster.Readers(ctx, group, topic); err == nil && readers == 0 {
		return nil, nil
	}
	if err := cluster.AwaitCommitted(ctx, group, record); err != nil {
		return nil, fmt.Errorf("the data was sent, and is loaded when a replica with the cache role reads it: %w", err)
	}
	return record, nil
}

// CachedOf lists the cm-handles that a target takes, and that have data sync on.
func (d Deployment) CachedOf(target string) []string {
	if target == subscription.AnyTarget { // The inventory may lack some.
		return d.Subscriptions.SyncedHandles()
	}
	handles := []string{target}
	for handle := range d.Subscriptions.DevicesOf(target) {
		if handle != target {
			handles = append(handles, handle)
		}
	}
	return slices.DeleteFunc(handles, func(handle string) bool { return d.Subscriptions.DataSync([]byte(handle)) == 0 })
}

// Query asks some cached devices for the nodes that a filter's last step takes, as [device.Reader.Find] does.
func (d Deployment) Query(ctx context.Context, filter string, handles []string, to device.Findings) error {
	return d.Reader().Find(ctx, filter, handles, to)
}

// Verify has devices read again through NCMP, and reports each one's outcome as it comes.
func (d Deployment) Verify(ctx context.Context, handles []string, report func(device.Verified)) error {
	if readers, err := d.Cluster.Readers(ctx, d.Names.CacheGroup(), d.Names.CacheInput()); err == nil && readers == 0 {
		return device.ErrNoOwner
	}
	entry := audit.Entry{Action: "cache verify", Subject: handles[0]}
	if len(handles) > 1 {
		entry.Detail = fmt.Sprintf("and %d more", len(handles)-1)
	}
	if err := d.writeAudit(ctx, entry); err != nil {
		return err
	}
	return d.Reader().Verify(ctx, handles, report)
}

// Reader reads cached trees, by asking their owners.
func (d Deployment) Reader() device.Reader {
	return device.Reader{Cluster: d.Cluster, Names: d.Names, Subscriptions: d.Subscriptions, Owner: d.Owner}
}
