package replica

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lovoo/goka"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/gokaclient"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/processor"
)

// running is the processors and tables of one start. A goka processor can't be started twice.
type running struct {
	env        processor.Env
	processors []processor.Processor
	forwarder  *delivery.Group
	// views fill the tables when there is no forwarder, whose lookups do.
	views     []*goka.View
	cache     atomic.Pointer[runningCache]          // nil without that role
	lifecycle atomic.Pointer[processor.Processor]   // nil while its topic can't be read
	plugins   atomic.Pointer[[]processor.Processor] // nil while they are not told

	followed  follow.Tables
	tableEnds follow.Offsets // at the start
	stopping  atomic.Bool
	// servedEarlier has, by subscription, the requests that an earlier release has served.
	servedEarlier map[string]stream.Served
}

func (r *Replica) runUntilFault(ctx context.Context) error {
	cluster, err := kafka.Open(r.cfg.Connection)
	if err != nil {
		return err
	}
	defer cluster.Close()
	watched, err := r.prepareTopics(ctx, cluster)
	if err != nil {
		return err
	}
	if err := r.awaitEarlierRelease(ctx, cluster); err != nil {
		return err
	}
	checkpoints := loss.NewCheckpoints(cluster, r.cfg.Names, r.log)
	if err := r.inheritRequestOffsets(ctx, cluster, checkpoints); err != nil {
		return err
	}
	checkpoints.KeepEnds(ctx, true)
	defer checkpoints.KeepEnds(context.WithoutCancel(ctx), true)
	active, err := r.build(ctx, cluster, checkpoints)
	if err != nil {
		return err
	}
	r.started = true
	r.setProblem(errors.New("starting again"))
	r.running.Store(active)
	defer r.running.Store(nil)

	group, runCtx := errgroup.WithContext(ctx)
	context.AfterFunc(runCtx, func() { active.stopping.Store(true) })
	for _, p := range active.processors {
		group.Go(func() error { return p.Goka.Run(runCtx) })
	}
	for _, view := range active.views {
		group.Go(func() error { return view.Run(runCtx) })
	}
	group.Go(func() error { return watchTopics(runCtx, cluster, watched) })
	group.Go(func() error { r.watchMembers(runCtx, cluster); return nil })
	group.Go(func() error { r.watchLosses(runCtx, active); return nil })
	group.Go(func() error { active.logWhenReady(runCtx); return nil })
	if r.cfg.Roles.Subscriptions {
		group.Go(func() error { active.tidy(runCtx); return nil })
		group.Go(func() error { active.whileOwning(runCtx, r.cfg.Names.RegistryGroup(), active.reroute); return nil })
	}
	if len(active.servedEarlier) > 0 {
		group.Go(func() error { active.forgetServed(runCtx); return nil })
	}
	if r.cfg.Roles.Subscriptions && r.cfg.Names.ClientRequest != "" {
		group.Go(func() error {
			active.whileOwning(runCtx, r.cfg.Names.RegistryGroup(), func(ctx context.Context) { processor.ReadClientRequests(ctx, active.env) })
			return nil
		})
	}
	if active.env.Lifecycle != nil {
		group.Go(func() error { r.followLifecycle(runCtx, active); return nil })
		group.Go(func() error { active.env.Lifecycle.Advance(runCtx, active.followed, cluster); return nil })
	}
	if r.cfg.Roles.Subscriptions && r.ncmp != nil {
		group.Go(func() error { r.readNCMP(runCtx, active); return nil })
	}
	if r.cfg.Roles.Cache {
		group.Go(func() error { r.runCache(runCtx, active); return nil })
	}
	if r.cfg.TellsPlugins() {
		group.Go(func() error { r.tellPlugins(runCtx, active); return nil })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (r *Replica) build(ctx context.Context, cluster *kafka.Cluster, checkpoints *loss.Checkpoints) (*running, error) {
	cfg := r.cfg
	active := &running{env: processor.Env{
		Cluster: cluster, Goka: gokaclient.New(cluster, r.log), Names: cfg.Names, Subscriptions: routing.NewSubscriptions(cfg.ListKeys), Metrics: r.metrics, Log: r.log,
		SessionTimeout: cfg.SessionTimeout, InstanceID: cfg.InstanceID, RegisteredOnly: cfg.RegisteredOnly, Checkpoints: checkpoints,
	}}
	active.env.Goka.Truncated = checkpoints.NoteTruncation
	active.followed = active.env.Subscriptions.Tables(cfg.Names)
	if err := active.inheritServed(ctx); err != nil {
		return nil, err
	}
	active.env.Lateness = &loss.Lateness{Cluster: cluster, Names: cfg.Names, Subscribed: func() bool {
		return active.env.Subscriptions.NeedsCache() || len(active.env.Subscriptions.Clients()) > 0
	}}
	if cfg.Names.Lifecycle != "" {
		active.env.Lifecycle = r.lifecycleFeed(active.env)
		active.findLifecycle(ctx) // The forwarder's first batch must already wait for it.
	}
	var failures error
	add := func(p processor.Processor, err error) *delivery.Group {
		active.processors, failures = append(active.processors, p), errors.Join(failures, err)
		return p.Group
	}
	how := r.forwarding()
	if cfg.Forwards() {
		active.forwarder = add(processor.NewForwarder(active.env, how))
		if how.Split && cfg.Notifications {
			add(processor.NewSplitter(active.env, how))
		}
	} else {
		active.views, failures = active.env.Goka.NewViews(active.followed)
	}
	if cfg.TellsPlugins() {
		failures = errors.Join(failures, r.joinPlugins(active))
	}
	if cfg.Roles.Subscriptions {
		add(processor.NewRequests(active.env))
		add(processor.NewRegistry(active.env))
		add(processor.NewRoutes(active.env))
		add(processor.NewDevices(active.env))
		if cfg.Names.ClientRequest != "" {
			add(processor.NewReplies(active.env))
		}
	}
	if cfg.Roles.Cache {
		active.cache.Store(&runningCache{problem: errors.New("starting")})
	}
	if failures != nil {
		return nil, failures
	}
	var err error
	active.tableEnds, err = active.followed.Ends(ctx, cluster)
	return active, err
}

func (r *Replica) forwarding() processor.Forwarding {
	cfg := r.cfg
	return processor.Forwarding{
		ExactlyOnce: cfg.ExactlyOnce, Concurrency: cfg.Concurrency, MaxPollRecords: cfg.MaxPollRecords, BatchInterval: cfg.BatchInterval,
		TransactionIDPrefix: cfg.TransactionIDPrefix, Compression: cfg.Compression, KeyRule: cfg.KeyRule, Split: cfg.SplitPartitions > 0,
	}
}

func (active *running) deployment() admin.Deployment {
	return admin.Deployment{Cluster: active.env.Cluster, Names: active.env.Names, Subscriptions: active.env.Subscriptions, Source: "a replica"}
}

func (active *running) catchUp(ctx context.Context) error {
	return active.followed.CatchUp(ctx, active.env.Cluster)
}

func (active *running) ready() error {
	problems := active.working()
	if c := active.cache.Load(); c != nil && problems == nil {
		return c.ready(active.env)
	}
	return problems
}

// working is like ready, and leaves the cache out.
func (active *running) working() error {
	if active.stopping.Load() {
		return errors.New("stopping")
	}
	problems := active.tablesRead()
	if problems != nil {
		return problems
	}
	for _, p := range active.processors {
		problems = errors.Join(problems, p.Group.Ready())
	}
	return problems
}

func (active *running) tablesRead() error {
	if behind := active.followed.Reached().Behind(active.tableEnds); behind > 0 {
		return fmt.Errorf("loading the subscription tables: %d of %d offsets are left", behind, make(follow.Offsets, len(active.tableEnds)).Behind(active.tableEnds))
	}
	return nil
}

// all lists the processors and the views, including those that come and go.
func (active *running) all() ([]processor.Processor, []*goka.View) {
	processors, views := slices.Clip(active.processors), slices.Clip(active.views)
	if c := active.cache.Load(); c != nil && c.problem == nil {
		processors = append(processors, c.processor)
	}
	if p := active.lifecycle.Load(); p != nil {
		processors = append(processors, *p)
	}
	if p := active.plugins.Load(); p != nil {
		processors = append(processors, *p...)
	}
	return processors, views
}

func (active *running) logWhenReady(ctx context.Context) {
	start := time.Now()
	for range every(ctx, 50*time.Millisecond) {
		if active.ready() == nil {
			active.env.Log.Info("ready", "after", time.Since(start).Round(time.Millisecond).String(),
				"subscriptions", active.env.Subscriptions.Count(), "cm_handles", active.env.Subscriptions.Handles())
			return
		}
	}
}

// whileOwning runs work whenever this replica has the one partition of a group's input. So the brokers choose who does.
func (active *running) whileOwning(ctx context.Context, group string, work func(context.Context)) {
	const lookInterval = 250 * time.Millisecond
	owns := func() bool {
		return slices.ContainsFunc(active.processors, func(p processor.Processor) bool { return p.Group.Name() == group && len(p.Group.Partitions()) > 0 })
	}
	for range every(ctx, lookInterval) {
		if active.tablesRead() != nil || !owns() {
			continue
		}
		turn, end := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { work(turn) })
		for kafka.Sleep(ctx, lookInterval) && owns() { //nolint:revive // It only waits.
		}
		end()
		working.Wait()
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
