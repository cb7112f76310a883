package delivery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// stateInterval is how often an idle worker asks whether its state has work.
	stateInterval = 25 * time.Millisecond
	// longestTransaction is the brokers' default for transaction.max.timeout.ms.
	longestTransaction = 15 * time.Minute
)

// State is what a group keeps of each partition beside its offset. It changes with the offsets and the output, in one
// transaction for each batch. Such a group has one worker, and holds no copy: its state knows what a topic has missed.
type State interface {
	// Restore reads a partition's state, once no earlier owner can commit any more. Batches of other partitions go on meanwhile.
	Restore(ctx context.Context, partition int32, committed int64) error
	// Assign starts the work on a partition that was restored, and Revoke ends it.
	Assign(partition int32)
	Revoke(partition int32)
	// StandBy names the partitions that this member would be given if their owners were lost. Any goroutine may call it.
	StandBy(partitions []int32)

	// Topics lists those that get copies, and so may be suspended. Any goroutine may call it.
	Topics() []string
	// Due reports whether there is work that no record brings.
	Due() bool
	// Finish ends a batch. It gets a run without records for each partition.
	Finish(runs []*Run) error
	// Refused is told of a copy that its topic will never take, and the batch is then done again. It reports whether
	// the copy will be different then. If not, the topic is suspended.
	Refused(Rejection) bool

	// Commit calls commit, and keeps the batch's changes if that succeeds. Abort forgets them.
	Commit(commit func() error) error
	Abort()
}

// restoring reports whether a partition is still without its state.
func (w *worker) restoring() bool {
	for _, p := range w.partitions {
		if !p.loaded() {
			return w.group.cfg.State != nil
		}
	}
	return false
}

// finish lets the state end a batch.
func (w *worker) finish() error {
	if w.group.cfg.State == nil {
		return nil
	}
	var runs []*Run
	for _, p := range w.partitions {
		if p.loaded() {
			source := &kafka.Record{Topic: p.topic, Partition: p.number, Offset: p.next}
			runs = append(runs, &Run{worker: w, partition: p, records: []*kafka.Record{source}, taken: 1})
		}
	}
	err := w.group.cfg.State.Finish(runs)
	for _, run := range runs {
		err = cmp.Or(run.err, err)
	}
	w.noteSuspensions()
	return err
}

// noteSuspensions has the first partition's commit tell commands of the broken topics, in cursors that hold nothing.
func (w *worker) noteSuspensions() {
	p := w.partitions[0]
	if p == nil || !p.loaded() || len(w.faulty)+len(p.cursors) == 0 {
		return
	}
	wanted := w.group.wanted()
	p.cursors = cursors{}
	for topic, f := range w.faulty {
		if wanted[topic] {
			p.cursors[topic] = &cursor{Reason: f.reason, Since: f.since.UTC().Truncate(time.Second)}
		}
	}
}

// Topic describes one of the state's topics as it was when the batch began, and reports whether it takes copies.
func (r *Run) Topic(name string) (topic kafka.Topic, works bool) {
	topic, known := r.worker.described[name]
	_, broken := r.worker.faulty[name]
	return topic, known && !broken && topic.Partitions() > 0
}

// Position is the offset after the records that the partition has handed over, or -1 before the first.
func (r *Run) Position() int64 { return r.partition.next }

// describeNewTopics spares a new client the wait for the next probe.
func (g *Group) describeNewTopics(ctx context.Context) error {
	described := g.faults.descriptions()
	if !slices.ContainsFunc(g.cfg.State.Topics(), func(name string) bool { _, known := described[name]; return !known }) {
		return nil
	}
	_, err := g.faults.update(ctx, nil, func(map[string]kafka.Topic) {})
	return err
}

// followTopics takes the latest descriptions. A producer learns of new partitions only in its own time, and would
// meanwhile write to another one than the state has chosen, so it is replaced.
func (w *worker) followTopics() error {
	described, grown := w.group.faults.descriptions(), false
	for name, topic := range described {
		if old, known := w.described[name]; known && (old.ID != topic.ID || old.Partitions() != topic.Partitions()) {
			grown = true
		}
	}
	if w.described = described; grown {
		return w.openProducer(w.ctx)
	}
	return nil
}

// transactionTimeout is the session timeout, unless one record's output has needed more than that.
func (w *worker) transactionTimeout() time.Duration {
	return max(w.group.cfg.SessionTimeout, w.past.transactionTimeout)
}

// allowLongerTransaction follows a transaction that failed and took long. A state can't split one record's output
// over several.
func (w *worker) allowLongerTransaction() {
	if w.age() > w.transactionTimeout()*3/4 {
		w.past.transactionTimeout = min(4*w.transactionTimeout(), longestTransaction)
	}
}
