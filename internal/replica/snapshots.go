package replica

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/snapshots"
)

// writeSnapshots runs the snapshotter while this replica has the first partition of the cache's input. So one replica
// does, and it is one that has the cache's rows.
func (r *Replica) writeSnapshots(ctx context.Context, now *running, c *runningCache) {
	group := c.processor.Group
	owns := func() bool { return slices.Contains(group.Partitions(), kafka.Partition{Topic: group.Topic()}) }
	cfg := snapshots.Config{
		Cluster: now.env.Cluster, Names: r.cfg.Names, Subscriptions: now.env.Subscriptions, Store: c.store, Metrics: r.metrics, Log: r.log,
		Split: r.cfg.SplitPartitions > 0, Compression: r.cfg.Compression,
	}
	if r.cfg.ExactlyOnce {
		cfg.TransactionID = r.cfg.TransactionIDPrefix + r.cfg.Names.Group + "-snapshots"
	}
	for range every(ctx, snapshots.Tick) {
		if !owns() || now.loaded() != nil {
			continue
		}
		leading, resign := context.WithCancel(ctx)
		// A replica that was frozen takes a moment to learn that it has lost the partition, so it goes by the clock too.
		var awake atomic.Pointer[time.Time]
		awake.Store(new(time.Now()))
		cfg.Leading = func() bool { return owns() && time.Since(*awake.Load()) < r.cfg.SessionTimeout/2 }
		go func(still func() bool) {
			for at := range every(leading, snapshots.Tick) {
				if !still() {
					resign()
					return
				}
				awake.Store(&at)
			}
		}(cfg.Leading)
		err := snapshots.Run(leading, cfg)
		if err != nil && leading.Err() == nil {
			r.log.Warn("snapshots and notices wait", "error", err)
		}
		resign()
		kafka.Sleep(ctx, 2*time.Second) // By then a heartbeat has told whether the partition is still this replica's.
	}
}
