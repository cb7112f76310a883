package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/datacache"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

// runningCache is one start of the cache, or the reason why there is none.
// It starts again by itself, so that no fault of its own reaches the forwarder.
type runningCache struct {
	problem   error
	processor processor.Processor
	copy      *datacache.Copy
	tableEnds tables.Offsets // at the start
}

func (c *runningCache) loaded() error {
	if c.problem != nil {
		return fmt.Errorf("the cache: %w", c.problem)
	}
	return loading("the cache table", c.copy.Table.Loaded(), c.tableEnds)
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
	if err := env.Cluster.Ensure(ctx, datacache.Topics(names)...); err != nil {
		return err
	}
	watched, err := env.Cluster.Describe(ctx, names.CacheInput(), names.CacheTable())
	if err != nil {
		return err
	}
	var c runningCache
	if c.tableEnds, err = env.CacheEnds(ctx); err != nil {
		return err
	}
	if c.copy, err = datacache.NewCopy(env, r.cfg.ListKeys, r.cfg.StateDir, ""); err != nil {
		return err
	}
	defer c.copy.Table.Close()
	if c.processor, err = processor.NewCache(env, c.copy.Table, r.cfg.ListKeys); err != nil {
		return err
	}
	now.cache.Store(&c)
	defer now.cache.Store(&runningCache{problem: errors.New("starting again")})

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.copy.View.Run(ctx) })
	group.Go(func() error { return watchTopics(ctx, env.Cluster, watched) })
	group.Go(func() error {
		// A replica that is still loading would take partitions from one that can work on them.
		if c.copy.Table.Await(ctx, c.tableEnds) != nil {
			return ctx.Err()
		}
		return c.processor.Goka.Run(ctx)
	})
	group.Go(func() error {
		for range every(ctx, tidyInterval) {
			if now.ready() == nil {
				now.askToTidy(ctx, c.untidy(env))
			}
		}
		return nil
	})
	return group.Wait()
}

// untidy asks to drop the trees whose data sync was turned off, and to write again the rows that a stale replica wrote over.
func (c *runningCache) untidy(env processor.Env) []*kafka.Record {
	const rowsPerRecord = 200
	stale := map[tables.Tree][]string{}
	for _, key := range env.Cluster.StaleRows(env.Names.CacheTable()) {
		if tree, ok := tables.TreeOf(key); ok {
			stale[tree] = append(stale[tree], key)
		}
	}
	var records []*kafka.Record
	ask := func(input tables.CacheInput) {
		records = append(records, processor.CacheRecord(env.Names.CacheInput(), input, nil))
	}
	for tree, keys := range stale {
		for rows := range slices.Chunk(keys, rowsPerRecord) {
			ask(tables.CacheInput{Tree: tree, Rewrite: rows})
		}
	}
	_ = c.copy.Table.View(func(rows tree.Rows) error { // the processor reports a file that fails
		for _, tree := range tables.Trees(rows) {
			if tree.Epoch != env.Subscriptions.DataSync([]byte(tree.Handle)) {
				ask(tables.CacheInput{Tree: tree})
			}
		}
		return nil
	})
	return records
}

// SetDataSync turns a cm-handle's data sync on or off.
func (r *Replica) SetDataSync(ctx context.Context, handle string, on bool) error {
	now := r.running.Load()
	if now == nil {
		return *r.problem.Load()
	}
	return datacache.Switch(ctx, now.env, handle, on)
}

// ReadCache gives a cached node, with all that was applied before the call if Kafka answers within a moment.
func (r *Replica) ReadCache(ctx context.Context, q datacache.Query) ([]byte, error) {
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
	_ = errors.Join(now.env.AwaitSubscriptions(ctx), now.env.AwaitCache(ctx, c.copy.Table)) // else what it has is the best there is
	return c.copy.Read(q)
}
