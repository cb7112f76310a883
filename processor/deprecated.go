package processor

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// The names in this file were released, and their code has moved to internal packages since.

// CachePartition is a cm-handle's partition in the cache's topics, if they have the default number.
//
// Deprecated: the cache is internal.
func CachePartition(handle string) int32 { return cache.PartitionOf(handle, cache.DefaultPartitions) }

// CacheRecord makes a record for the cache's input.
//
// Deprecated: the cache is internal.
func CacheRecord(topic string, input cache.Input, value []byte) *kafka.Record {
	return cache.Encode(topic, cache.DefaultPartitions, input, value)
}

// AwaitSubscriptions returns when this replica has every change that was replied to before the call.
//
// Deprecated: use Subscriptions.Tables.
func (e Env) AwaitSubscriptions(ctx context.Context) error {
	return e.Subscriptions.Tables(e.Names).CatchUp(ctx, e.Cluster)
}

// SubscriptionEnds asks the brokers where the subscription tables end.
//
// Deprecated: use Subscriptions.Tables.
func (e Env) SubscriptionEnds(ctx context.Context) (follow.Offsets, error) {
	return e.Subscriptions.Tables(e.Names)[:2].Ends(ctx, e.Cluster)
}

// AwaitCache returns when a copy of the cache table has every row that was written before the call.
//
// Deprecated: the cache is internal.
func (e Env) AwaitCache(ctx context.Context, table *cache.Store) error {
	return follow.Tables{table.Table(e.Names)}.CatchUp(ctx, e.Cluster)
}

// CacheEnds asks the brokers where the cache table ends.
//
// Deprecated: the cache is internal.
func (e Env) CacheEnds(ctx context.Context) (follow.Offsets, error) {
	return follow.Tables{cache.NewStore("", "", cache.DefaultPartitions).Table(e.Names)}.Ends(ctx, e.Cluster)
}
