package replica

import (
	"context"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/processor"
)

// The lifecycle topic is optional. So its processor comes and goes with it, and a replica is ready without it.

// lifecycleFeed makes the forwarder's wait for lifecycle events.
func (r *Replica) lifecycleFeed(env processor.Env) *follow.Feed {
	names := r.cfg.Names
	return &follow.Feed{
		First:  follow.Stage{Group: names.LifecycleGroup(), Topic: names.Lifecycle},
		Second: follow.Stage{Group: names.DevicesGroup(), Topic: names.DevicesInput()},
		Names: func(record *kafka.Record) (handle, alternateID string) {
			handle, change, _ := inventory.DecodeLifecycle(record.Key, record.Value, record.Timestamp)
			if change.AlternateID != nil {
				alternateID = routing.Spelling(*change.AlternateID)
			}
			return handle, alternateID
		},
		Patience: func() time.Duration {
			if !env.Subscriptions.FollowsInventory() && !env.Subscriptions.NeedsCache() {
				return time.Second
			}
			// This is long enough for another replica to take over from one that died.
			return min(r.cfg.SessionTimeout, 10*time.Second) + 5*time.Second
		},
		GaveUp: func() {
			r.metrics.InventoryLate()
			r.log.Warn("lifecycle events are not in the inventory yet, and forwarding goes on without them", "topic", names.Lifecycle)
		},
		Resumed: func() { r.log.Info("the inventory has caught up, and forwarding waits for lifecycle events again") },
	}
}

// findLifecycle looks at the lifecycle topic, and tells the forwarder whether to wait for it.
// If the brokers are away, which the processors report, the topic has neither partitions nor an error.
func (active *running) findLifecycle(ctx context.Context) kafka.Topic {
	cluster, name := active.env.Cluster, active.env.Names.Lifecycle
	found, err := cluster.Describe(ctx, name)
	topic := found[name]
	if err != nil {
		return topic
	}
	if topic.Err == nil && topic.Unreadable() {
		topic.Err = errors.New("cmrelay may not read it")
	}
	if topic.Err != nil {
		active.env.Lifecycle.Use(kafka.Topic{})
	} else {
		active.env.Lifecycle.Use(topic)
	}
	return topic
}

// followLifecycle runs the lifecycle processor whenever its topic can be read.
func (r *Replica) followLifecycle(ctx context.Context, active *running) {
	stop, current := func() {}, kafka.Topic{}
	defer func() { stop() }()
	for {
		topic := active.findLifecycle(ctx)
		err := topic.Err
		if err != nil && !r.lifecycleWarned {
			r.log.Warn("the lifecycle topic can't be read, and is tried again later: create it and allow cmrelay to read it, or set --lifecycle-topic to empty",
				"topic", active.env.Names.Lifecycle, "error", err)
		}
		answered := err != nil || topic.Partitions() > 0
		if answered {
			r.lifecycleWarned = err != nil
			if err != nil || topic.ID != current.ID || active.lifecycle.Load() == nil && r.cfg.Roles.Subscriptions {
				stop()
				stop, current = r.startLifecycle(ctx, active, topic), topic
			}
		}
		if !kafka.Sleep(ctx, time.Second) {
			return
		}
	}
}

// startLifecycle starts the processor if this replica and the topic allow it, and returns what stops it.
func (r *Replica) startLifecycle(ctx context.Context, active *running, topic kafka.Topic) (stop func()) {
	if topic.Err != nil || !r.cfg.Roles.Subscriptions {
		return func() {}
	}
	p, err := processor.NewLifecycle(active.env)
	if err != nil {
		r.log.Error("lifecycle events are not read", "error", err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	active.lifecycle.Store(&p)
	go func() {
		defer close(done)
		defer active.lifecycle.Store(nil)
		if err := p.Goka.Run(ctx); ctx.Err() == nil {
			r.log.Error("lifecycle events are not read", "error", err)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
