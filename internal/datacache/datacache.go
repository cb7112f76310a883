// Package datacache is what commands and HTTP routes do with the data cache: switch it, load it and read it.
package datacache

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

const (
	// MaxLoadBytes is the most data that one load takes.
	MaxLoadBytes   = jsontree.MaxBytes
	maxHandleBytes = 1024
)

// The errors that are the asker's to mend.
var (
	ErrOff     = errors.New("data sync is off for this cm-handle")
	ErrInvalid = errors.New("not valid")
)

// Topics are the cache's own.
func Topics(names topics.Names) []kafka.OwnTopic {
	return []kafka.OwnTopic{
		{Name: names.CacheInput(), Partitions: tables.CachePartitions, Exact: true, Retention: 7 * 24 * time.Hour, MaxBytes: MaxLoadBytes + 1<<20},
		{Name: names.CacheTable(), Partitions: tables.CachePartitions, Exact: true, Compacted: true},
	}
}

// Switch turns a cm-handle's data sync on or off, and returns once that holds for every later event.
// The switch is part of the cm-handle's row in the routes table, for which every forwarder waits.
func Switch(ctx context.Context, env processor.Env, handle string, on bool) error {
	if handle == "" || handle == subscription.AnyTarget || len(handle) > maxHandleBytes || !utf8.ValidString(handle) {
		return fmt.Errorf("the cm-handle id %.60q is %w: name one device, in at most %d bytes of UTF-8", handle, ErrInvalid, maxHandleBytes)
	}
	change, err := versioned.Marshal(tables.RouteChange{DataSync: &on})
	if err != nil {
		return err
	}
	record := &kafka.Record{Topic: env.Names.RoutesInput(), Key: []byte(handle), Value: change}
	if err := env.Cluster.Write(ctx, record); err != nil {
		return err
	}
	if err := env.Cluster.AwaitCommitted(ctx, env.Names.RoutesGroup(), record); err != nil {
		return fmt.Errorf("the change was sent, and takes effect when a replica with the subscriptions role reads it: %w", err)
	}
	return nil
}

// Load replaces a cm-handle's cached data. Events go on top that the cache has not applied yet, or
// that were forwarded within the last `since`. It returns the record once the cache has committed it;
// or nil, at once, if no replica runs the cache.
func Load(ctx context.Context, env processor.Env, handle string, data []byte, since time.Duration) (*kafka.Record, error) {
	cached, err := treeOf(env, handle)
	if err != nil {
		return nil, err
	}
	cluster, group, topic := env.Cluster, env.Names.CacheGroup(), env.Names.CacheInput()
	load, partition := tables.CacheInput{Tree: cached, Load: true}, kafka.Partition{Topic: topic, Number: processor.CachePartition(handle)}
	recent, timeErr := cluster.OffsetAt(ctx, partition, time.Now().Add(-since))
	if load.Since, err = cluster.Committed(ctx, group, partition); err != nil || timeErr != nil {
		return nil, errors.Join(err, timeErr)
	}
	if since > 0 && recent >= 0 {
		load.Since = min(load.Since, recent)
	}
	record := processor.CacheRecord(topic, load, data)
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

func treeOf(env processor.Env, handle string) (tables.Tree, error) {
	tree := tables.Tree{Handle: handle, Epoch: env.Subscriptions.DataSync([]byte(handle))}
	if tree.Epoch == 0 {
		return tree, ErrOff
	}
	return tree, nil
}

// Query names a cached node.
type Query struct {
	Handle, Path string
	Descendants  bool
}

// Copy is a copy of the cache table, which its view fills while it runs.
type Copy struct {
	Table *tables.Cache
	View  *goka.View
	env   processor.Env
	keys  path.ListKeys
}

// NewCopy prepares to read the table into a file in dir: all of it, or one cm-handle's rows.
func NewCopy(env processor.Env, keys path.ListKeys, dir, handle string) (*Copy, error) {
	table := tables.NewCache(dir, handle)
	view, err := goka.NewView(nil, goka.Table(env.Names.CacheTable()), new(codec.Bytes),
		append(env.Cluster.ViewOptions(), goka.WithViewStorageBuilder(table.Storage))...)
	if err != nil {
		return nil, fmt.Errorf("read the cache table: %w", err)
	}
	return &Copy{Table: table, View: view, env: env, keys: keys}, nil
}

// Read gives a node in NCMP's shape, from the rows read so far. Its own errors are ErrOff, ErrInvalid and tree.ErrNotFound.
func (c *Copy) Read(q Query) (node []byte, err error) {
	steps, err := path.Parse(q.Path, c.keys)
	if err != nil {
		return nil, fmt.Errorf("the path is %w: %w", ErrInvalid, err)
	}
	cached, err := treeOf(c.env, q.Handle)
	if err != nil {
		return nil, err
	}
	err = c.Table.View(func(rows tree.Rows) (err error) {
		if node, err = cached.Read(rows, steps, q.Descendants, c.keys); err != nil && !errors.Is(err, tree.ErrNotFound) {
			return fmt.Errorf("the path is %w here: %w", ErrInvalid, err)
		}
		return err
	})
	return node, err
}
