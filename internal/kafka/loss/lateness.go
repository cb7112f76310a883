package loss

import (
	"cmp"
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
// second is when the inventory has caught up, because only a resync from then on mends a client for good. It is also
// written when a stretch first concerns the trees.
type Lateness struct {
	Cluster *kafka.Cluster
	Names   topics.Names
	// Subscribed reports whether there is a subscription or a tree. Any may depend on the inventory, which has the devices' alternate
	// ids and tags too.
	Subscribed func() bool

	// batches counts those of this stretch that went on without the inventory.
	batches atomic.Int64
	// overdue counts how often each stretch was still ongoing although the inventory had caught up.
	overdue map[time.Time]int

	mu sync.Mutex
	// trees is set once an event of this stretch may have missed a tree.
	trees bool
	noted Loss // zero until the stretch is noted
}

// Late is called for each batch that goes on without the inventory. trees is as a Loss's.
func (l *Lateness) Late(trees bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trees = l.trees || trees
	l.batches.Add(1)
}

// Matching is called before events are matched.
func (l *Lateness) Matching(ctx context.Context) error {
	if l == nil || l.batches.Load() == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.noted.Ongoing && l.noted.Trees == l.trees || l.batches.Load() == 0 || !l.Subscribed() {
		return nil
	}
	now := time.Now().UTC()
	note := Loss{Kind: LateInventory, At: now, Topic: l.Names.Lifecycle, Since: cmp.Or(l.noted.Since, now), Ongoing: true, Trees: l.trees}
	if err := l.Cluster.Write(ctx, note.Record(l.Names)); err != nil {
		return err
	}
	l.noted = note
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
	if l.noted.Ongoing {
		notes = append(notes, l.ending(l.noted))
	}
	overdue := map[time.Time]int{}
	for _, note := range ongoing {
		since := note.Since
		if overdue[since] = l.overdue[since] + 1; overdue[since] > looksForOwner && !since.Equal(l.noted.Since) {
			notes = append(notes, l.ending(note))
		}
	}
	if err := l.Cluster.Write(ctx, notes...); err != nil {
		return err
	}
	l.noted, l.trees, l.overdue = Loss{}, false, overdue
	l.batches.Add(-batches)
	return nil
}

func (l *Lateness) ending(note Loss) *kafka.Record {
	note.At, note.Ongoing = time.Now(), false
	return note.Record(l.Names)
}

// ongoing lists the notes of the stretches that have not ended.
func (l *Ledger) ongoing() (notes []Loss) {
	for _, note := range l.notes {
		if note.Kind == LateInventory && note.Ongoing {
			notes = append(notes, note)
		}
	}
	return notes
}
