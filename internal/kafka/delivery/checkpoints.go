package delivery

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// checkpointInterval is long, because a checkpoint trails only after a crash, and every start reads them all.
	checkpointInterval = 5 * time.Minute
	// checkpointTimeout keeps brokers that are away from holding up a rebalance or a recovery, after which another is saved.
	checkpointTimeout = time.Second
)

// Checkpoints remember where a group was in a place that a reset of its offsets doesn't touch.
type Checkpoints interface {
	// Check notes the events that the group's offsets skip. A worker calls it before it joins.
	Check(ctx context.Context) error
	// Save stores, by partition, the first offset whose output is not all written, or -1 before the first commit.
	// drained says that none of those partitions has any such record.
	Save(ctx context.Context, offsets map[int32]int64, drained bool) error
}

// checkpointer keeps a group's checkpoints in the order of its commits.
type checkpointer struct {
	mu      sync.Mutex
	saved   map[int32]int64
	at      time.Time // when all partitions were last looked at
	changes int64     // of the assignment, up to then
}

// saveDueCheckpoints saves them after a rebalance, when they go back, and from time to time as they advance.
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
	g.saveCheckpoints(ctx, func(number int32, offset int64) bool {
		saved, known := c.saved[number]
		return !known || offset < saved || due && offset > saved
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
	g.saveCheckpoints(ctx, func(number int32, _ int64) bool { return slices.Contains(numbers, number) })
}

// saveCheckpoints may fail. An old checkpoint makes a reset look larger than it was, and hides none.
func (g *Group) saveCheckpoints(ctx context.Context, wanted func(number int32, offset int64) bool) {
	if g.cfg.Checkpoints == nil {
		return
	}
	offsets, drained := g.unwritten()
	maps.DeleteFunc(offsets, func(number int32, offset int64) bool { return !wanted(number, offset) })
	if len(offsets) == 0 {
		return
	}
	if g.cfg.Checkpoints.Save(ctx, offsets, drained) == nil { // The workers report brokers that are away.
		maps.Copy(g.checkpointer.saved, offsets)
	}
}

// unwritten gives each partition's committed offset, or its first held one, because a reset drops the cursors too.
func (g *Group) unwritten() (offsets map[int32]int64, drained bool) {
	offsets, drained = map[int32]int64{}, true
	for number, p := range g.Progress() {
		offsets[number], drained = p.Committed, drained && p.Lag == 0
	}
	if g.cfg.Holding == nil { // A state's cursors hold nothing.
		return offsets, drained
	}
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	for number := range offsets {
		for _, h := range g.progress.cursors[number] {
			offsets[number], drained = min(offsets[number], h.Offset), false
		}
	}
	return offsets, drained
}

// metadata points at the partition's cursors, and in any case tells the commit from one that a tool made.
func (p *partition) metadata() *string {
	if p.saved.pointer == "" {
		return new(kafka.CommitMetadata)
	}
	return &p.saved.pointer
}
