package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/processor"
)

// runningCache is one start of the cache, or the reason why there is none.
// It starts again by itself, so that no fault of its own reaches the forwarder.
type runningCache struct {
	problem   error
	processor processor.Processor
	store     *cache.Store
	view      *goka.View
	tableEnds follow.Offsets // at the start
}

func (c *runningCache) loaded() error {
	if c.problem != nil {
		return fmt.Errorf("the cache: %w", c.problem)
	}
	return loading("the cache table", c.store.Loaded(), c.tableEnds)
}

func (c *runningCache) ready() error {
	if err := c.loaded(); err != nil {
		return err
	}
	return c.processor.Group.Ready()
}

func (r *Replica) runCache(ctx context.Context, now *running) {
	_ = kafka.Retry(ctx, func() error { return r.runCacheOnce(ctx, now) }, func(err error, wait time.Duration) {
		now.cache.Store(&runningCache{problem: err})
		r.log.Error("the cache is not running", "error", err, "retry_in", wait.String())
	})
}

func (r *Replica) runCacheOnce(ctx context.Context, now *running) (err error) {
	env, names := now.env, r.cfg.Names
	if err := env.Cluster.Ensure(ctx, cache.Topics(names)...); err != nil {
		return err
	}
	watched, err := env.Cluster.Describe(ctx, names.CacheInput(), names.CacheTable())
	if err != nil {
		return err
	}
	c := runningCache{store: cache.NewStore(r.cfg.StateDir, "")}
	defer c.store.Close()
	table := follow.Tables{c.store.Table(names)}
	if c.tableEnds, err = table.Ends(ctx, env.Cluster); err != nil {
		return err
	}
	views, err := env.Goka.NewViews(table)
	if err != nil {
		return err
	}
	c.view = views[0]
	if c.processor, err = processor.NewCache(env, c.store, r.cfg.ListKeys); err != nil {
		return err
	}
	now.cache.Store(&c)
	defer now.cache.Store(&runningCache{problem: errors.New("starting again")})

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.view.Run(ctx) })
	group.Go(func() error { return watchTopics(ctx, env.Cluster, watched) })
	group.Go(func() error {
		// A replica that is still loading would take partitions from one that can work on them.
		if c.store.Await(ctx, c.tableEnds) != nil {
			return ctx.Err()
		}
		return c.processor.Goka.Run(ctx)
	})
	group.Go(func() error {
		for range every(ctx, tidyInterval) {
			if now.ready() == nil {
				var records []*kafka.Record
				for _, input := range c.store.Untidy(env.Goka.StaleRows(names.CacheTable()), env.Subscriptions.DataSync, env.Subscriptions.Model) {
					records = append(records, cache.Encode(names.CacheInput(), input, nil))
				}
				now.askToTidy(ctx, records)
			}
		}
		return nil
	})
	return group.Wait()
}

// SetDataSync turns a cm-handle's data sync on or off.
func (r *Replica) SetDataSync(ctx context.Context, handle string, on bool) error {
	now := r.running.Load()
	if now == nil {
		return *r.problem.Load()
	}
	return admin.Deployment{Cluster: now.env.Cluster, Names: now.env.Names, Subscriptions: now.env.Subscriptions}.SetDataSync(ctx, handle, on)
}

// ReadCache gives a cached node, with all that was applied before the call if Kafka answers within a moment.
func (r *Replica) ReadCache(ctx context.Context, q cache.Query) ([]byte, error) {
	now := r.running.Load()
	switch {
	case !r.cfg.Roles.Cache:
		return nil, errors.New("this replica lacks the cache role: ask one that has it")
	case now == nil:
		return nil, *r.problem.Load()
	}
	c := now.cache.Load()
	if err := errors.Join(now.loaded(), c.loaded()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = append(slices.Clip(now.followed), c.store.Table(r.cfg.Names)).CatchUp(ctx, now.env.Cluster) // Without an answer, old rows are better than none.
	return c.store.Read(q, now.env.Subscriptions.DataSync([]byte(q.Handle)), now.env.Subscriptions.Model([]byte(q.Handle)))
}
