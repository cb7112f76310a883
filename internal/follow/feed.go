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
	// feedRetry is how often that is asked for after giving up.
	feedRetry = 250 * time.Millisecond
)

// Stage is a consumer group, and the topic that it reads.
type Stage struct{ Group, Topic string }

// Feed is a topic of somebody else's that reaches a table in two stages. The first reads the topic, and the second
// reads the one partition that the first writes. Waiting for a feed is bounded, because nobody may be running its stages.
type Feed struct {
	First, Second Stage
	// Patience says how long to wait.
	Patience func() time.Duration
	// GaveUp is called when a wait was in vain. There is no other wait until the stages have got that far.
	GaveUp func()

	mu         sync.Mutex
	topicID    [16]byte
	partitions []kafka.Partition
	// applied is how far the topic is known to be in the replica's copy of the table.
	applied map[kafka.Partition]int64
	// waiting is when the present wait began. It can outlast a call.
	waiting time.Time
	// missed is set when a wait is given up. From retry on, the stages are asked whether they have passed it.
	missed *inputEnds
	retry  time.Time
}

// inputEnds is where each stage's topic ended.
type inputEnds struct{ first, second map[kafka.Partition]int64 }

// Use names the topic as it is now. One without partitions can't be read. Any difference forgets all offsets.
func (f *Feed) Use(topic kafka.Topic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if topic.ID != f.topicID || topic.Partitions() != len(f.partitions) {
		f.topicID, f.partitions, f.applied, f.missed = topic.ID, kafka.PartitionsOf(f.First.Topic, topic.Partitions()), nil, nil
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
		// The brokers answer again. Only a second failure shows that the fault is the topic's, and was not theirs.
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		defer cancel()
		var err error
		if asked.ends, err = cluster.EndOffsets(soon, asked.partitions...); err != nil {
			f.Use(kafka.Topic{})
			return ctx.Err()
		}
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
	if !f.worthWaiting(ctx, cluster) {
		return false, ctx.Err()
	}
	f.mu.Lock()
	if f.waiting.IsZero() {
		f.waiting = time.Now()
	}
	since := f.waiting
	f.mu.Unlock()
	bounded, cancel := context.WithDeadline(ctx, since.Add(f.Patience()))
	defer cancel()
	passed := f.First.await(bounded, cluster, ends) && f.Second.awaitEnd(bounded, cluster)
	if !passed && ctx.Err() != nil {
		return false, ctx.Err()
	}
	missed := inputEnds{first: ends}
	if !passed {
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		defer cancel()
		missed.second, _ = cluster.EndOffsets(soon, kafka.Partition{Topic: f.Second.Topic}) // Without it, the first stage decides.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting = (time.Time{}); !passed && f.missed == nil {
		f.missed, f.retry = &missed, time.Now().Add(feedRetry)
		f.GaveUp()
	}
	return passed, nil
}

// worthWaiting is false from a wait that was given up until the stages have got as far as it wanted.
func (f *Feed) worthWaiting(ctx context.Context, cluster *kafka.Cluster) bool {
	f.mu.Lock()
	missed, due := f.missed, !time.Now().Before(f.retry)
	f.mu.Unlock()
	if missed == nil || !due {
		return missed == nil
	}
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	back := f.First.passed(ctx, cluster, missed.first, f.First.starts(ctx, cluster, missed.first)) &&
		f.Second.passed(ctx, cluster, missed.second, f.Second.starts(ctx, cluster, missed.second))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retry = time.Now().Add(feedRetry); back {
		f.missed = nil
	}
	return back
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
	var starts map[kafka.Partition]int64
	for polls, empty := 1, 0; !s.passed(ctx, cluster, ends, starts); polls++ {
		if polls%pollsToLookCloser == 2 {
			if starts = s.starts(ctx, cluster, ends); s.running(ctx, cluster) {
				empty = 0
			} else if empty++; empty > 10 { // A replica that has just started needs a moment to join.
				return false
			}
		}
		if !kafka.Sleep(ctx, feedPoll) {
			return false
		}
	}
	return true
}

// passed reports whether the group has committed up to ends. What lies before starts is gone, and will never be committed.
func (s Stage) passed(ctx context.Context, cluster *kafka.Cluster, ends, starts map[kafka.Partition]int64) bool {
	committed, _ := cluster.CommittedOffsets(ctx, s.Group)
	offsets := map[kafka.Partition]int64{}
	for p := range ends {
		offset, _ := committed.Lookup(p.Topic, p.Number)
		offsets[p] = max(offset.At, starts[p])
	}
	return reaches(offsets, ends)
}

func (Stage) starts(ctx context.Context, cluster *kafka.Cluster, of map[kafka.Partition]int64) map[kafka.Partition]int64 {
	starts, _ := cluster.StartOffsets(ctx, slices.Collect(maps.Keys(of))...)
	return starts
}

// running is false only if the group is known to have no member.
func (s Stage) running(ctx context.Context, cluster *kafka.Cluster) bool {
	readers, err := cluster.Readers(ctx, s.Group, s.Topic)
	return err != nil || readers > 0
}
