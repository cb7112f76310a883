package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

const maxHandleBytes = 1024

// SetDataSync turns a cm-handle's data sync on or off, and returns once that holds for every later event.
// The switch is part of the cm-handle's row in the routes table, for which every forwarder waits.
func (d Deployment) SetDataSync(ctx context.Context, handle string, on bool) error {
	if handle == "" || handle == subscription.AnyTarget || len(handle) > maxHandleBytes || !utf8.ValidString(handle) {
		return fmt.Errorf("the cm-handle id %.60q is %w: name one device, in at most %d bytes of UTF-8", handle, cache.ErrInvalid, maxHandleBytes)
	}
	change, err := versioned.Marshal(tables.RouteChange{DataSync: &on})
	if err != nil {
		return err
	}
	record := &kafka.Record{Topic: d.Names.RoutesInput(), Key: []byte(handle), Value: change}
	if err := d.Cluster.Write(ctx, record); err != nil {
		return err
	}
	if err := d.Cluster.AwaitCommitted(ctx, d.Names.RoutesGroup(), record); err != nil {
		return fmt.Errorf("the change was sent, and takes effect when a replica with the subscriptions role reads it: %w", err)
	}
	return nil
}

// LoadCache replaces a cm-handle's cached data. Events go on top that the cache has not applied yet, or
// that were forwarded within the last `since`. It returns the record once the cache has committed it;
// or nil, at once, if no replica runs the cache.
func (d Deployment) LoadCache(ctx context.Context, handle string, data []byte, since time.Duration) (*kafka.Record, error) {
	cached := cache.Tree{Handle: handle, Epoch: d.Subscriptions.DataSync([]byte(handle))}
	if cached.Epoch == 0 {
		return nil, cache.ErrOff
	}
	var err error
	cluster, group, topic := d.Cluster, d.Names.CacheGroup(), d.Names.CacheInput()
	load, partition := cache.Input{Tree: cached, Load: true}, kafka.Partition{Topic: topic, Number: cache.PartitionOf(handle)}
	recent, timeErr := cluster.OffsetAt(ctx, partition, time.Now().Add(-since))
	if load.Since, err = cluster.Committed(ctx, group, partition); err != nil || timeErr != nil {
		return nil, errors.Join(err, timeErr)
	}
	if since > 0 && recent >= 0 {
		load.Since = min(load.Since, recent)
	}
	record := cache.Encode(topic, load, data)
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

// ReadCache gives a cached node from the cache table itself, with no replica's help.
func (d Deployment) ReadCache(ctx context.Context, q cache.Query, keys path.ListKeys) ([]byte, error) {
	epoch := d.Subscriptions.DataSync([]byte(q.Handle))
	if epoch == 0 {
		return nil, cache.ErrOff
	}
	store := cache.NewStore(os.TempDir(), q.Handle)
	defer store.Close()
	if err := d.read(ctx, follow.Tables{store.Table(d.Names)}); err != nil {
		return nil, err
	}
	return store.Read(q, epoch, keys)
}
