package loss

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// looksForOwner is how many calls of End leave a note to the replica that made it. After those, that one is taken to be dead.
const looksForOwner = 2

// Lateness keeps one note for each stretch in which a replica matches events against a late inventory.
//
// The note is written twice. The first time is before any such event is committed, so that no crash hides the loss. The
// second is when the inventory has caught up, because only a resync from then on mends a client for good.
type Lateness struct {
	Cluster *kafka.Cluster
	Names   topics.Names
	// Subscribed reports whether there is a subscription. Any may depend on the inventory, which has the devices' alternate
	// ids and tags too.
	Subscribed func() bool

	// batches counts those of this stretch that went on without the inventory.
	batches atomic.Int64
	// overdue counts how often each stretch was still ongoing although the inventory had caught up.
	overdue map[time.Time]int

	mu    sync.Mutex
	since time.Time // when the stretch was noted
}

// Late is called for each batch that goes on without the inventory.
func (l *Lateness) Late() { l.batches.Add(1) }

// Matching is called before events are matched.
func (l *Lateness) Matching(ctx context.Context) error {
	if l == nil || l.batches.Load() == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.since.IsZero() || l.batches.Load() == 0 || !l.Subscribed() {
		return nil
	}
	now := time.Now()
	if err := l.Cluster.Write(ctx, l.note(now, true)); err != nil {
		return err
	}
	l.since = now
	return nil
}

// End ends the stretch if caughtUp says that the inventory has all lifecycle events from before the call. It also ends
// those that other replicas have left in the ledger. One goroutine calls it, from time to time.
func (l *Lateness) End(ctx context.Context, ledger *Ledger, caughtUp func() bool) error {
	ongoing, batches := ledger.ongoing(), l.batches.Load()
	if batches == 0 && len(ongoing) == 0 || !caughtUp() {
		l.overdue = nil
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.batches.Load() != batches { // A later batch may need more than the inventory was seen to have.
		return nil
	}
	var notes []*kafka.Record
	if !l.since.IsZero() {
		notes = append(notes, l.note(l.since, false))
	}
	overdue := map[time.Time]int{}
	for _, since := range ongoing {
		if overdue[since] = l.overdue[since] + 1; overdue[since] > looksForOwner && !since.Equal(l.since) {
			notes = append(notes, l.note(since, false))
		}
	}
	if err := l.Cluster.Write(ctx, notes...); err != nil {
		return err
	}
	l.since, l.overdue = time.Time{}, overdue
	l.batches.Add(-batches)
	return nil
}

func (l *Lateness) note(since time.Time, ongoing bool) *kafka.Record {
	return Loss{Kind: LateInventory, At: time.Now(), Topic: l.Names.Lifecycle, Since: since.UTC(), Ongoing: ongoing}.Record(l.Names)
}

// ongoing lists when each stretch began that has not ended.
func (l *Ledger) ongoing() (since []time.Time) {
	for _, note := range l.notes {
		if note.Ongoing {
			since = append(since, note.Since)
		}
	}
	return since
}
