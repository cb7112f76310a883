package follow

import (
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A wait for the feed takes two commits, so an event is spared it for either of two reasons. The table may have all that
// the feed's topic had when the event was known to exist, which settles a whole backlog at once. Or the records that
// the table lacks may be about other rows.

// advanceInterval is how often the stages' progress is asked for while events pass them.
const advanceInterval = 500 * time.Millisecond

// horizon is how far a partition of events is known to need no wait.
type horizon struct {
	settled int64
	// The events before end are settled too, once the table has the feed up to needs.
	end   int64
	needs offsets
}

// Look is Tables.CatchUp, and sees in the same request where the feed's topic ends. It must come between a fetch and Admit.
func (f *Feed) Look(ctx context.Context, tables Tables, cluster *kafka.Cluster) error {
	if f == nil {
		return tables.CatchUp(ctx, cluster)
	}
	f.mu.Lock()
	began, asked := time.Now(), withFeed{cluster: cluster, partitions: f.partitions}
	if f.missed != nil && f.seen == nil && began.Before(f.retry) { // Asking in vain may take feedTimeout.
		asked.partitions = nil
	}
	f.mu.Unlock()
	err := tables.CatchUp(ctx, &asked)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && began.After(f.seenAt) {
		f.seen, f.seenAt = asked.ends, began
	}
	return err
}

// Admit is CatchUp if the pending changes concern one of the fetched events. concerns is asked about each event that isn't
// settled. It gets nil if the changes are unknown.
func (f *Feed) Admit(ctx context.Context, tables Tables, cluster *kafka.Cluster, fetched []kafka.Fetched, concerns func(*kafka.Record, *Pending) bool) (late bool, err error) {
	if f == nil {
		return false, nil
	}
	f.mu.Lock()
	applied, seen, pending, unsettled := f.applied, f.seen, f.pending, f.unsettled(fetched)
	f.mu.Unlock()
	if len(unsettled) == 0 {
		return false, nil
	}
	known, concerned := pending, false
	if seen == nil || !pending.read(ctx, cluster, applied, seen, f.Names) {
		known = nil
	}
	pending.mu.RLock()
	for _, event := range slices.Concat(unsettled...) {
		concerned = !event.Attrs.IsControl() && concerns(event, known) || concerned
	}
	pending.mu.RUnlock()
	if !concerned {
		return false, nil
	}
	return f.CatchUp(ctx, tables, cluster)
}

// unsettled gives the events that may be younger than a record which the table lacks. f.mu is held.
func (f *Feed) unsettled(fetched []kafka.Fetched) (events [][]*kafka.Record) {
	if len(f.partitions) == 0 {
		return nil
	}
	for _, one := range fetched {
		h := f.horizons[one.Partition]
		if one.End < h.end { // The partition has lost its tail, so offsets are used again.
			h = horizon{}
		}
		if reaches(f.applied, h.needs) {
			h.settled = h.end
			if f.seen != nil {
				h.end, h.needs = one.End, f.seen
			}
		}
		if f.seen != nil && reaches(f.applied, f.seen) {
			h.settled = one.End
		}
		f.horizons[one.Partition] = h
		if one.Records[len(one.Records)-1].Offset >= h.settled {
			events = append(events, one.Records[slices.IndexFunc(one.Records, func(r *kafka.Record) bool { return r.Offset >= h.settled }):])
		}
	}
	return events
}

// Advance keeps track of the stages until ctx ends, since no event may wait for them for a long time.
func (f *Feed) Advance(ctx context.Context, tables Tables, cluster *kafka.Cluster) {
	for kafka.Sleep(ctx, advanceInterval) {
		f.mu.Lock()
		topicID, applied, seen := f.topicID, f.applied, f.seen
		f.mu.Unlock()
		if reaches(applied, seen) {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, f.Patience())
		if f.pass(bounded, cluster, seen) && tables.CatchUp(bounded, cluster) == nil {
			f.noteApplied(topicID, seen)
		}
		cancel()
	}
}
