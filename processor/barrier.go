package processor

import (
	"context"
	"errors"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/tables"
)

// AwaitSubscriptions returns when this replica has every change that was replied to before the call.
// Called between fetching a batch and matching it, it is what makes a reply a promise.
func (e Env) AwaitSubscriptions(ctx context.Context) error {
	return await(ctx, "the subscription tables", e.Subscriptions, e.SubscriptionEnds)
}

// AwaitCache returns when a copy of the cache table has every row that was written before the call.
func (e Env) AwaitCache(ctx context.Context, table *tables.Cache) error {
	return await(ctx, "the cache table", table, e.CacheEnds)
}

type followed interface {
	Loaded() tables.Offsets
	Await(context.Context, tables.Offsets) error
}

func await(ctx context.Context, what string, table followed, endsOf func(context.Context) (tables.Offsets, error)) error {
	loaded := table.Loaded()
	ends, err := endsOf(ctx)
	switch {
	case err != nil:
		return err
	case ends.Behind(loaded) > 0:
		err = errors.New("the topic is shorter than what was read from it")
	default:
		err = table.Await(ctx, ends)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// SubscriptionEnds asks the brokers where the subscription tables end.
func (e Env) SubscriptionEnds(ctx context.Context) (tables.Offsets, error) {
	return e.ends(ctx, kafka.Partition{Topic: e.Names.RegistryTable()}, kafka.Partition{Topic: e.Names.RoutesTable()})
}

// CacheEnds asks the brokers where the cache table ends.
func (e Env) CacheEnds(ctx context.Context) (tables.Offsets, error) {
	partitions := make([]kafka.Partition, tables.CachePartitions)
	for i := range partitions {
		partitions[i] = kafka.Partition{Topic: e.Names.CacheTable(), Number: int32(i)}
	}
	return e.ends(ctx, partitions...)
}

func (e Env) ends(ctx context.Context, partitions ...kafka.Partition) (tables.Offsets, error) {
	found, err := e.Cluster.EndOffsets(ctx, partitions...)
	ends := make(tables.Offsets, len(partitions))
	for i, partition := range partitions {
		ends[i] = found[partition]
	}
	return ends, err
}
