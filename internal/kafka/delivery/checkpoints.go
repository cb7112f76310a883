package delivery

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// checkpointInterval is how far the checkpoint of a busy partition trails, which matters only after a crash.
	// Every start reads all that compaction has left.
	checkpointInterval = 10 * time.Second
	// checkpointTimeout keeps brokers that are away from holding up a rebalance or a recovery, after which another is saved.
	checkpointTimeout = time.Second
)

// checkpointer keeps a group's checkpoints in the order of its commits.
type checkpointer struct {
	mu sync.Mutex
	// saved has the last that were saved, and seen those of the last look.
	saved, seen map[kafka.Partition]kafka.Checkpoint
	at          time.Time // when all partitions were last due
	changes     int64     // of the assignment, up to the last look
}

// saveDueCheckpoints saves them after a rebalance, when they go back or come to rest, and from time to time as they advance.
func (g *Group) saveDueCheckpoints() {
	ctx, cancel := context.WithTimeout(context.Background(), checkpointTimeout)
	defer cancel()
	c := &g.checkpointer
	c.mu.Lock()
	defer c.mu.Unlock()
	if changes := g.Changes(); changes != c.changes { // Another replica may have had a partition meanwhile.
		c.changes = changes
		clear(c.saved)
	}
	due := time.Since(c.at) >= checkpointInterval
	if due {
		c.at = time.Now()
	}
	seen := c.seen
	c.seen = g.checkpoints()
	g.saveCheckpoints(ctx, c.seen, func(p kafka.Partition, now kafka.Checkpoint) bool {
		saved, known := c.saved[p]
		return !known || now != saved && (due || now == seen[p] || now.Unwritten < saved.Unwritten)
	})
}

// saveLastCheckpoints is for partitions that a worker is about to give up.
func (g *Group) saveLastCheckpoints(numbers []int32, stopping bool) {
	timeout := checkpointTimeout
	if stopping { // No other may follow before a reset, so this one waits for a slow broker.
		timeout = kafka.RequestTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c := &g.checkpointer
	c.mu.Lock()
	defer c.mu.Unlock()
	g.saveCheckpoints(ctx, g.checkpoints(), func(p kafka.Partition, now kafka.Checkpoint) bool {
		return slices.Contains(numbers, p.Number) && (now != c.saved[p] || g.Changes() != c.changes)
	})
}

// saveCheckpoints may fail. An old checkpoint makes a reset look larger than it was, or events repeat. It hides no loss.
func (g *Group) saveCheckpoints(ctx context.Context, all map[kafka.Partition]kafka.Checkpoint, wanted func(kafka.Partition, kafka.Checkpoint) bool) {
	checkpoints := maps.Clone(all)
	maps.DeleteFunc(checkpoints, func(p kafka.Partition, now kafka.Checkpoint) bool { return !wanted(p, now) })
	if g.cfg.Checkpoints != nil && g.cfg.Checkpoints.Save(ctx, checkpoints) == nil { // The workers report brokers that are away.
		maps.Copy(g.checkpointer.saved, checkpoints)
	}
}

// checkpoints counts held events as unwritten, because a reset drops the cursors too.
func (g *Group) checkpoints() map[kafka.Partition]kafka.Checkpoint {
	all, progress := map[kafka.Partition]kafka.Checkpoint{}, g.Progress()
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	for number, commit := range g.progress.commits {
		one := kafka.Checkpoint{Commit: commit, Unwritten: commit.Next, Drained: progress[number].Lag == 0}
		if g.cfg.Holding != nil { // A state's cursors hold nothing.
			for _, h := range g.progress.cursors[number] {
				one.Unwritten, one.Drained = min(one.Unwritten, h.Offset), false
			}
		}
		all[kafka.Partition{Topic: g.topic, Number: number}] = one
	}
	return all
}

// commitOf is what a state is committed as. Its metadata points at the cursors, and in any case tells it from a tool's commit.
func (p *partition) commitOf(s state) kafka.Commit {
	return kafka.Commit{
		Bookmark: kafka.Bookmark{Next: s.next, Epoch: s.epoch, Time: s.time},
		Shift:    p.shift, Metadata: cmp.Or(p.saved.pointer, kafka.CommitMetadata), TopicID: p.topicID,
	}
}
