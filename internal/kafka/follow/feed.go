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
	// feedRetryUnreachable is longer, because asking about a partition without a leader may cost a batch feedTimeout.
	feedRetryUnreachable = 10 * time.Second
)

type offsets = map[kafka.Partition]int64

// Stage is a consumer group, and the topic that it reads.
type Stage struct{ Group, Topic string }

// Feed is a topic of somebody else's that reaches a table in two stages. The first reads the topic, and the second
// reads the one partition that the first writes. Waiting for a feed is bounded, because nobody may be running its stages.
type Feed struct {
	First, Second Stage
	// Names gives the key of the row that a record of the topic changes, and the other name that it gives that row.
	// Either may be empty.
	Names func(*kafka.Record) (key, alias string)
	// Patience says how long to wait.
	Patience func() time.Duration
	// GaveUp is called when a wait was in vain. There is no other wait until the stages have got that far, and
	// Resumed is called then.
	GaveUp, Resumed func()

	mu         sync.Mutex
	topicID    [16]byte
	partitions []kafka.Partition
	// applied is how far the topic is known to be in the replica's copy of the table.
	applied offsets
	// seen is where the topic ended for the Look that began last, at seenAt. It is nil if that is unknown.
	seen     offsets
	seenAt   time.Time
	horizons map[int32]horizon
	pending  *Pending
	// waited is how long the present wait took in calls that their callers cut short.
	waited time.Duration
	// missed is set when a wait is given up. From retry on, the stages are asked whether they have passed it.
	missed *inputEnds
	retry  time.Time
}

// inputEnds is where each stage's topic ended.
type inputEnds struct{ first, second offsets }

// Use names the topic as it is now. One without partitions can't be read. Any difference forgets all offsets.
func (f *Feed) Use(topic kafka.Topic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if topic.ID != f.topicID || topic.Partitions() != len(f.partitions) {
		f.topicID, f.partitions = topic.ID, kafka.PartitionsOf(f.First.Topic, topic.Partitions())
		f.forget()
	}
}

// Truncated is told that some topic was, so that the offsets which the feed remembers may be used again.
func (f *Feed) Truncated() {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.forget()
	}
}

func (f *Feed) forget() {
	f.applied, f.missed, f.pending = nil, nil, newPending()
	f.seen, f.seenAt, f.horizons = nil, time.Now(), map[int32]horizon{}
}

// withFeed adds the feed's partitions to the tables' request, so that a quiet feed costs no round trip.
type withFeed struct {
	cluster    *kafka.Cluster
	partitions []kafka.Partition
	ends       offsets // nil if they are unknown
}

func (w *withFeed) EndOffsets(ctx context.Context, partitions ...kafka.Partition) (map[kafka.Partition]int64, error) {
	if len(w.partitions) > 0 {
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		defer cancel()
		if ends, err := w.cluster.EndOffsets(soon, slices.Concat(partitions, w.partitions)...); err == nil {
			w.ends = offsets{}
			for _, p := range w.partitions {
				w.ends[p] = ends[p]
			}
			return ends, nil
		}
	}
	return w.cluster.EndOffsets(ctx, partitions...)
}

// CatchUp is Tables.CatchUp, and also waits for the rows that come of all that the feed's topic had before the call.
// late is set if it has gone on without those.
func (f *Feed) CatchUp(ctx context.Context, tables Tables, cluster *kafka.Cluster) (late bool, err error) {
	if f == nil {
		return false, tables.CatchUp(ctx, cluster)
	}
	f.mu.Lock()
	asked, topicID, applied, missed := withFeed{cluster: cluster, partitions: f.partitions}, f.topicID, f.applied, f.missed
	resting := missed != nil && time.Now().Before(f.retry)
	f.mu.Unlock()
	if resting || len(asked.partitions) == 0 {
		return resting, tables.CatchUp(ctx, cluster)
	}
	if err := tables.CatchUp(ctx, &asked); err != nil {
		return false, err
	}
	if missed != nil && !f.resume(ctx, cluster, missed, asked.ends != nil) {
		return true, ctx.Err()
	}
	if asked.ends != nil && reaches(applied, asked.ends) {
		return false, ctx.Err()
	}
	ends, err := f.await(ctx, cluster, asked.ends)
	if ends == nil {
		return err == nil, err
	}
	if err = tables.CatchUp(ctx, cluster); err == nil {
		f.noteApplied(topicID, ends)
	}
	return false, err
}

// noteApplied never goes back, because the pending changes before applied are forgotten.
func (f *Feed) noteApplied(topicID [16]byte, ends offsets) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if topicID == f.topicID && !reaches(f.applied, ends) {
		f.applied = ends
	}
}

// pass reports whether both stages have got through the topic up to ends, before ctx ended.
func (f *Feed) pass(ctx context.Context, cluster *kafka.Cluster, ends offsets) bool {
	return len(ends) == 0 || f.First.await(ctx, cluster, ends) && f.Second.awaitEnd(ctx, cluster)
}

func reaches(reached, ends offsets) bool {
	for p, end := range ends {
		if reached[p] < end {
			return false
		}
	}
	return true
}

// await returns the topic's ends once both stages have passed them, and nil if they haven't. It asks for ends that are nil.
func (f *Feed) await(ctx context.Context, cluster *kafka.Cluster, ends offsets) (offsets, error) {
	f.mu.Lock()
	since := time.Now().Add(-f.waited)
	f.mu.Unlock()
	bounded, cancel := context.WithDeadline(ctx, since.Add(f.Patience()))
	defer cancel()
	if ends == nil { // A partition that is getting a new leader may hold a new device's event.
		ends = f.awaitEnds(bounded, cluster)
	}
	passed := ends != nil && f.pass(bounded, cluster, ends)
	missed := inputEnds{first: ends}
	if !passed {
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		defer cancel()
		missed.second, _ = cluster.EndOffsets(soon, kafka.Partition{Topic: f.Second.Topic}) // Without it, the first stage decides.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !passed && ctx.Err() != nil {
		f.waited = max(f.waited, time.Since(since))
		return nil, ctx.Err()
	}
	if f.waited = 0; passed {
		return ends, nil
	}
	if f.missed == nil {
		f.missed, f.retry = &missed, time.Now().Add(feedRetry)
		f.GaveUp()
	}
	return nil, nil
}

// awaitEnds gives nil if ctx ends first, and no partitions once Use has said that the topic can't be read.
func (f *Feed) awaitEnds(ctx context.Context, cluster *kafka.Cluster) offsets {
	for {
		f.mu.Lock()
		partitions := f.partitions
		f.mu.Unlock()
		soon, cancel := context.WithTimeout(ctx, feedTimeout)
		ends, err := cluster.EndOffsets(soon, partitions...)
		if cancel(); err == nil || !kafka.Sleep(ctx, 10*feedPoll) {
			return ends
		}
	}
}

// resume reports whether waiting is worth it again: the topic is reachable, and the stages have got as far as the wait
// that was given up wanted.
func (f *Feed) resume(ctx context.Context, cluster *kafka.Cluster, missed *inputEnds, reachable bool) bool {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	back := reachable && f.First.passed(ctx, cluster, missed.first, f.First.starts(ctx, cluster, missed.first)) &&
		f.Second.passed(ctx, cluster, missed.second, f.Second.starts(ctx, cluster, missed.second))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retry = time.Now().Add(feedRetry); !reachable {
		f.retry = time.Now().Add(feedRetryUnreachable)
	}
	if back && f.missed != nil {
		f.missed = nil
		f.Resumed()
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
func (s Stage) await(ctx context.Context, cluster *kafka.Cluster, ends offsets) bool {
	const pollsToLookCloser = 20
	var starts offsets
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
func (s Stage) passed(ctx context.Context, cluster *kafka.Cluster, ends, starts offsets) bool {
	committed, _ := cluster.CommittedOffsets(ctx, s.Group)
	reached := offsets{}
	for p := range ends {
		offset, _ := committed.Lookup(p.Topic, p.Number)
		reached[p] = max(offset.At, starts[p])
	}
	return reaches(reached, ends)
}

func (Stage) starts(ctx context.Context, cluster *kafka.Cluster, of offsets) offsets {
	starts, _ := cluster.StartOffsets(ctx, slices.Collect(maps.Keys(of))...)
	return starts
}

// running is false only if the group is known to have no member.
func (s Stage) running(ctx context.Context, cluster *kafka.Cluster) bool {
	readers, err := cluster.Readers(ctx, s.Group, s.Topic)
	return err != nil || readers > 0
}
