package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/processor"
)

// runningCache is one start of the cache, or the reason why there is none.
// It starts again by itself, so that no fault of its own reaches the forwarder.
type runningCache struct {
	problem   error
	processor processor.Processor
	owner     *device.Owner
}

// ready does without transactions while the cache has no work, as in a deployment that only forwards.
func (c *runningCache) ready(env processor.Env) error {
	if c.problem != nil {
		return fmt.Errorf("the cache: %w", c.problem)
	}
	if left := c.owner.Restoring(); left > 0 {
		return fmt.Errorf("loading the cache table: %d offsets of a partition are left", left)
	}
	if err := c.processor.Group.Ready(); !errors.Is(err, delivery.ErrNoTransactions) || env.Subscriptions.NeedsCache() {
		return err
	}
	return nil
}

func (r *Replica) runCache(ctx context.Context, active *running) {
	_ = kafka.Retry(ctx, func() error { return r.runCacheUntilFault(ctx, active) }, func(err error, wait time.Duration) {
		active.cache.Store(&runningCache{problem: err})
		r.log.Error("the cache is not running", "error", err, "retry_in", wait.String())
	})
}

func (r *Replica) runCacheUntilFault(ctx context.Context, active *running) (err error) {
	env := active.env
	watched, err := r.prepareCacheTopics(ctx, env.Cluster)
	if err != nil {
		return err
	}
	table := watched[env.Names.CacheTable()]
	rows, err := r.openStore(ctx, env.Cluster, table)
	if err != nil {
		return err
	}
	var c runningCache
	c.owner = device.NewOwner(device.Config{
		Cluster: env.Cluster, Names: env.Names, Subscriptions: env.Subscriptions, Store: rows, Checkpoints: env.Checkpoints, Log: r.log,
		Partitions: int32(table.Partitions()), Split: r.cfg.SplitPartitions > 0,
		Loads: r.ncmp != nil, VerifyInterval: r.cfg.NCMP.VerifyInterval,
		Working: func() bool { return c.processor.Group.Ready() == nil },
		Committed: func(done device.Counts) {
			r.metrics.CacheEdits(done.Applied, done.SetAside)
			r.metrics.Snapshots(done.Snapshots, done.SnapshotBytes)
		},
	})
	defer rows.Close()
	if c.processor, err = processor.NewCache(env, r.forwarding(), r.cfg.StandbyReplicas, c.owner); err != nil {
		return err
	}
	active.cache.Store(&c)
	defer active.cache.Store(&runningCache{problem: errors.New("starting again")})

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return watchTopics(ctx, env.Cluster, watched) })
	group.Go(func() error { return c.owner.Serve(ctx) })
	group.Go(func() error {
		// A replica that is still loading would take partitions from one that can work on them.
		if active.followed.Await(ctx, active.tableEnds) != nil {
			return ctx.Err()
		}
		return c.processor.Goka.Run(ctx)
	})
	if r.ncmp != nil {
		group.Go(func() error { r.loadFromNCMP(ctx, c.owner); return nil })
	}
	return group.Wait()
}

// prepareCacheTopics makes those that are missing, and describes them all.
func (r *Replica) prepareCacheTopics(ctx context.Context, cluster *kafka.Cluster) (map[string]kafka.Topic, error) {
	names, chosen := r.cfg.Names, r.cfg.CachePartitions
	partitions, err := device.Partitions(ctx, cluster, names, chosen)
	if err != nil {
		return nil, err
	}
	if chosen > 0 && chosen != int(partitions) {
		detail, remedy := device.OtherPartitions(names, partitions, chosen)
		r.log.Warn(detail + ": " + remedy)
	}
	if err := cluster.Ensure(ctx, names.Source, device.Topics(names, partitions)...); err != nil {
		return nil, err
	}
	// A broker that doesn't know a new topic yet gives no id, and the topic would later seem to be made anew.
	all := []string{names.CacheInput(), names.CacheTable(), names.CacheReads(), names.CacheAnswers()}
	found, err := cluster.Describe(ctx, all...)
	if err != nil {
		return nil, err
	}
	return found, faultsOf(found, all...)
}

func (r *Replica) openStore(ctx context.Context, cluster *kafka.Cluster, topic kafka.Topic) (_ *store.Store, err error) {
	table := store.Table{Topic: r.cfg.Names.CacheTable()}
	if topic.ID != [16]byte{} {
		table.ID = topic.HexID()
	}
	if table.Tombstones, err = cluster.TombstoneRetention(ctx, table.Topic); err != nil {
		return nil, err
	}
	return store.Open(r.cfg.StateDir, table, r.log)
}
