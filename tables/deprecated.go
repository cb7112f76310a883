package tables

import (
	"context"

	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The names in this file were released, and their code has moved to internal packages since.

// CachePartitions is the default number of partitions of the cache's topics.
//
// Deprecated: the cache is internal.
const CachePartitions = cache.DefaultPartitions

// Cache is a replica's copy of the cache table.
//
// Deprecated: the cache is internal.
type Cache = cache.Store

// CacheBatch is a batch of changes to the cache.
//
// Deprecated: the cache is internal.
type CacheBatch = cache.Batch

// CacheInput says what a record of the cache's input is for.
//
// Deprecated: the cache is internal.
type CacheInput = cache.Input

// CacheRecord is a record of the cache's input.
//
// Deprecated: the cache is internal.
type CacheRecord = cache.Record

// CacheStep is what one edit does to the cache.
//
// Deprecated: the cache is internal.
type CacheStep = cache.Step

// Origin is an event's place in the source.
//
// Deprecated: the cache is internal.
type Origin = cache.Origin

// Tree names a device's tree in one epoch.
//
// Deprecated: the cache is internal.
type Tree = cache.Tree

// Offsets has a next offset for each of some partitions.
//
// Deprecated: following tables is internal.
type Offsets = follow.Offsets

// NewCache makes an empty copy of the cache table.
//
// Deprecated: the cache is internal.
func NewCache(dir, handle string) *Cache { return cache.NewStore(dir, handle, CachePartitions) }

// NewCacheBatch begins a batch of changes to the cache.
//
// Deprecated: the cache is internal.
func NewCacheBatch(rows tree.Rows, keys path.ListKeys) *CacheBatch { return cache.NewBatch(rows, keys) }

// CheckLoad says why data can't be a device's whole tree.
//
// Deprecated: the cache is internal.
func CheckLoad(data []byte, keys path.ListKeys) error { return cache.CheckLoad(data, keys) }

// TreeOf names the tree that a row of the cache table belongs to.
//
// Deprecated: the cache is internal.
func TreeOf(key string) (Tree, bool) { return cache.TreeOf(key) }

// Trees lists the trees that have rows.
//
// Deprecated: the cache is internal.
func Trees(rows tree.Rows) []Tree { return cache.Trees(rows) }

// Memory builds a group table's storage.
//
// Deprecated: following tables is internal.
func Memory(topic string, partition int32) (storage.Storage, error) {
	return follow.Memory(topic, partition)
}

// Storage builds the storage for views of the registry and the routes table.
//
// Deprecated: use Tables.
func (s *Subscriptions) Storage(registryTopic string) storage.Builder {
	return func(topic string, partition int32) (storage.Storage, error) {
		if topic == registryTopic {
			return s.registryCopy.Storage(topic, partition)
		}
		return s.routesCopy.Storage(topic, partition)
	}
}

// Loaded is how far the registry and the routes table have been read.
//
// Deprecated: use Tables.
func (s *Subscriptions) Loaded() Offsets { return s.Tables(topics.Names{})[:2].Loaded() }

// Await returns when the registry and the routes table have been read up to ends.
//
// Deprecated: use Tables.
func (s *Subscriptions) Await(ctx context.Context, ends Offsets) error {
	return s.Tables(topics.Names{})[:2].Await(ctx, ends)
}
