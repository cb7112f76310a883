package follow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// feedTimeout bounds a request about the feed, so that a fault of its topic costs the tables little.
	feedTimeout = time.Second
	// feedPoll is how often the groups' progress is asked for while it is waited for.
	feedPoll = 5 * time.Millisecond
)

// Stage is a consumer group, and the topic that it reads.
type Stage struct{ Group, Topic string }

// Feed is a topic of somebody else's that reaches a table in two stages. The first reads the topic, and the second
// reads the one partition that the first writes. Waiting for a feed is bounded, because nobody may be running its stages.
type Feed struct {
	First, Second Stage
	// Patience says how long to wait.
	Patience func() time.Duration
	// GaveUp is called when a wait was in vain. There is no other wait until the stages have caught up.
	GaveUp func()

	mu         sync.Mutex
	partitions []kafka.Partition
	// applied is how far the topic is known to be in the replica's copy of the table.
	applied map[kafka.Partition]int64
	// waiting is when the present wait began. It can outlast a call.
	waiting time.Time
	// retry is set after giving up. The stages are asked again from then.
	retry time.Time
}

// Use says how many partitions the topic has, or with 0 that it can't be read. A new number forgets all offsets.
func (f *Feed) Use(partitions int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if partitions != len(f.partitions) {
		f.partitions, f.applied = kafka.PartitionsOf(f.First.Topic, partitions), nil
	}
}

// withFeed adds the feed's partitions to the tables' request, so that a quiet feed costs no round trip.
type withFeed struct {
	cluster    *kafka.Cluster
	partitions []kafka.Partition
	ends       map[kafka.Partition]int64 // nil if they are unknown
}

func (w *withFeed) EndOffsets(ctx context.Context, partitions ...kafka.Partition) (map[kafka.Partition]int64, error) {
	if len(w.partitions) > 0 {
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		defer cancel()
		if ends, err := w.cluster.EndOffsets(soon, slices.Concat(partitions, w.partitions)...); err == nil {
			w.ends = ends
			return ends, nil
		}
	}
	return w.cluster.EndOffsets(ctx, partitions...)
}

// CatchUp is Tables.CatchUp, and also waits for the rows that come of all that the feed's topic had before the call.
func (f *Feed) CatchUp(ctx context.Context, tables Tables, cluster *kafka.Cluster) error {
	if f == nil {
		return tables.CatchUp(ctx, cluster)
	}
	f.mu.Lock()
	asked, applied := withFeed{cluster: cluster, partitions: f.partitions}, f.applied
	f.mu.Unlock()
	if err := tables.CatchUp(ctx, &asked); err != nil {
		return err
	}
	if asked.ends == nil && len(asked.partitions) > 0 {
		f.Use(0) // The tables could be asked about, so the fault is the topic's.
	}
	ends := map[kafka.Partition]int64{}
	for _, p := range asked.partitions {
		ends[p] = asked.ends[p]
	}
	if reaches(applied, ends) {
		return nil
	}
	passed, err := f.await(ctx, cluster, ends)
	if !passed {
		return err
	}
	if err = tables.CatchUp(ctx, cluster); err == nil {
		f.mu.Lock()
		f.applied = ends
		f.mu.Unlock()
	}
	return err
}

func reaches(offsets, ends map[kafka.Partition]int64) bool {
	for p, end := range ends {
		if offsets[p] < end {
			return false
		}
	}
	return true
}

// await reports whether both stages have passed ends.
func (f *Feed) await(ctx context.Context, cluster *kafka.Cluster, ends map[kafka.Partition]int64) (bool, error) {
	f.mu.Lock()
	now, gaveUp := time.Now(), !f.retry.IsZero()
	due := !now.Before(f.retry)
	if gaveUp && due {
		f.retry = now.Add(time.Second)
	} else if !gaveUp && f.waiting.IsZero() {
		f.waiting = now
	}
	deadline := f.waiting.Add(f.Patience())
	f.mu.Unlock()
	if !due {
		return false, nil
	}
	if gaveUp {
		deadline = now.Add(20 * feedPoll)
	}
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	passed := f.First.await(bounded, cluster, ends) && f.Second.awaitEnd(bounded, cluster)
	if !passed && ctx.Err() != nil {
		return false, ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting = (time.Time{}); passed {
		f.retry = time.Time{}
	} else if f.retry.IsZero() {
		f.retry = time.Now().Add(time.Second)
		f.GaveUp()
	}
	return passed, nil
}

func (s Stage) awaitEnd(ctx context.Context, cluster *kafka.Cluster) bool {
	for {
		if ends, err := cluster.EndOffsets(ctx, kafka.Partition{Topic: s.Topic}); err == nil {
			return s.await(ctx, cluster, ends)
		}
		if !kafka.Sleep(ctx, feedPoll) {
			return false
		}
	}
}

// await reports whether the group has committed up to ends. It gives up early if the group has no member.
func (s Stage) await(ctx context.Context, cluster *kafka.Cluster, ends map[kafka.Partition]int64) bool {
	const pollsToLookCloser = 20
	// Records that retention has taken will never be committed.
	var starts map[kafka.Partition]int64
	for polls, empty := 1, 0; ; polls++ {
		committed, _ := cluster.CommittedOffsets(ctx, s.Group)
		offsets := map[kafka.Partition]int64{}
		for p := range ends {
			offset, _ := committed.Lookup(p.Topic, p.Number)
			offsets[p] = max(offset.At, starts[p])
		}
		if reaches(offsets, ends) {
			return true
		}
		if polls%pollsToLookCloser == 2 {
			starts, _ = cluster.StartOffsets(ctx, slices.Collect(maps.Keys(ends))...)
			if readers, err := cluster.Readers(ctx, s.Group, s.Topic); err != nil || readers > 0 {
				empty = 0
			} else if empty++; empty > 10 { // A replica that has just started needs a moment to join.
				return false
			}
		}
		if !kafka.Sleep(ctx, feedPoll) {
			return false
		}
	}
}
