package replica

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

// running is the processors and tables of one start. A goka processor can't be started twice.
type running struct {
	env        processor.Env
	processors []processor.Processor
	forwarder  *kafka.Group
	// views fill the tables when there is no forwarder, whose lookups do.
	views []*goka.View
	cache atomic.Pointer[runningCache] // nil without that role

	tableEnds tables.Offsets // at the start
	stopping  atomic.Bool
}

func (r *Replica) runOnce(ctx context.Context) error {
	cluster, err := kafka.Open(r.cfg.Connection, r.log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	watched, err := r.prepareTopics(ctx, cluster)
	if err != nil {
		return err
	}
	now, err := r.build(ctx, cluster)
	if err != nil {
		return err
	}
	r.started = true
	r.setProblem(errors.New("starting again"))
	r.running.Store(now)
	defer r.running.Store(nil)

	group, runCtx := errgroup.WithContext(ctx)
	context.AfterFunc(runCtx, func() { now.stopping.Store(true) })
	for _, p := range now.processors {
		group.Go(func() error { return p.Goka.Run(runCtx) })
	}
	for _, view := range now.views {
		group.Go(func() error { return view.Run(runCtx) })
	}
	group.Go(func() error { return watchTopics(runCtx, cluster, watched) })
	group.Go(func() error { now.logWhenReady(runCtx); return nil })
	if r.cfg.Roles.Subscriptions {
		group.Go(func() error { now.tidy(runCtx); return nil })
	}
	if r.cfg.Roles.Cache {
		group.Go(func() error { r.runCache(runCtx, now); return nil })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (r *Replica) build(ctx context.Context, cluster *kafka.Cluster) (*running, error) {
	cfg := r.cfg
	now := &running{env: processor.Env{
		Cluster: cluster, Names: cfg.Names, Subscriptions: tables.NewSubscriptions(cfg.ListKeys), Metrics: r.metrics, Log: r.log,
		SessionTimeout: cfg.SessionTimeout, InstanceID: cfg.InstanceID,
	}}
	var failures error
	add := func(p processor.Processor, err error) *kafka.Group {
		now.processors, failures = append(now.processors, p), errors.Join(failures, err)
		return p.Group
	}
	how := processor.Forwarding{
		ExactlyOnce: cfg.ExactlyOnce, Concurrency: cfg.Concurrency, MaxPollRecords: cfg.MaxPollRecords,
		TransactionIDPrefix: cfg.TransactionIDPrefix, Compression: cfg.Compression, KeyRule: cfg.KeyRule, Split: cfg.SplitPartitions > 0,
	}
	if cfg.Forwards() {
		now.forwarder = add(processor.NewForwarder(now.env, how))
		if how.Split && cfg.Notifications {
			add(processor.NewSplitter(now.env, how))
		}
	} else {
		now.views, failures = tableViews(now.env)
	}
	if cfg.Roles.Subscriptions {
		add(processor.NewRequests(now.env))
		add(processor.NewRegistry(now.env))
		add(processor.NewRoutes(now.env))
	}
	if cfg.Roles.Cache {
		now.cache.Store(&runningCache{problem: errors.New("starting")})
	}
	if failures != nil {
		return nil, failures
	}
	var err error
	now.tableEnds, err = now.env.SubscriptionEnds(ctx)
	return now, err
}

func tableViews(env processor.Env) ([]*goka.View, error) {
	var views []*goka.View
	opts := append(env.Cluster.ViewOptions(), goka.WithViewStorageBuilder(env.Subscriptions.Storage(env.Names.RegistryTable())))
	for _, topic := range []string{env.Names.RegistryTable(), env.Names.RoutesTable()} {
		view, err := goka.NewView(nil, goka.Table(topic), new(codec.Bytes), opts...)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", topic, err)
		}
		views = append(views, view)
	}
	return views, nil
}

func (now *running) ready() error {
	problems := now.working()
	if cache := now.cache.Load(); cache != nil && problems == nil {
		return cache.ready()
	}
	return problems
}

// working is ready, but for the cache.
func (now *running) working() error {
	if now.stopping.Load() {
		return errors.New("stopping")
	}
	problems := now.loaded()
	if problems != nil {
		return problems
	}
	for _, p := range now.processors {
		problems = errors.Join(problems, p.Group.Ready())
	}
	return problems
}

func (now *running) loaded() error {
	return loading("the subscription tables", now.env.Subscriptions.Loaded(), now.tableEnds)
}

func loading(what string, loaded, ends tables.Offsets) error {
	if behind := loaded.Behind(ends); behind > 0 {
		return fmt.Errorf("loading %s: %d of %d offsets are left", what, behind, make(tables.Offsets, len(ends)).Behind(ends))
	}
	return nil
}

// all lists the processors and the views, the cache's included.
func (now *running) all() ([]processor.Processor, []*goka.View) {
	if cache := now.cache.Load(); cache != nil && cache.problem == nil {
		return append(slices.Clip(now.processors), cache.processor), append(slices.Clip(now.views), cache.copy.View)
	}
	return now.processors, now.views
}

func (now *running) logWhenReady(ctx context.Context) {
	start := time.Now()
	for range every(ctx, 50*time.Millisecond) {
		if now.ready() == nil {
			now.env.Log.Info("ready", "after", time.Since(start).Round(time.Millisecond).String(),
				"subscriptions", len(now.env.Subscriptions.List()), "cm_handles", now.env.Subscriptions.Handles())
			return
		}
	}
}

// every yields at an interval until ctx ends.
func every(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for kafka.Sleep(ctx, interval) {
			if !yield(time.Now()) {
				return
			}
		}
	}
}
