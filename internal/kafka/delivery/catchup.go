package delivery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// resumable picks the cursors whose topics work again. A failed read of the input pauses them.
func (w *worker) resumable(p *partition) cursors {
	if len(p.cursors) == 0 || w.group.cfg.Holding == nil || time.Now().Before(p.readAfter) {
		return nil
	}
	var resumable cursors
	faulty := w.group.faults.current()
	for topic, h := range p.cursors {
		if _, broken := faulty[topic]; !broken {
			if resumable == nil {
				resumable = cursors{}
			}
			resumable[topic] = h
		}
	}
	return resumable
}

// serveCursors delivers one fetch of held events. Taking only one for each batch keeps the live events flowing.
func (w *worker) serveCursors() error {
	if w.reviewDue() {
		w.reviewed = time.Now()
		w.review()
	}
	start := time.Now()
	if start.Before(w.catchUpAfter) && w.liveBacklog() {
		return nil
	}
	p, resumed := w.longestUnread()
	if p == nil {
		return nil
	}
	p.readAfter = start
	err := w.catchUp(p, resumed)
	w.catchUpAfter = time.Now().Add(time.Since(start))
	return err
}

// longestUnread picks the partition whose held events have waited longest for a fetch, so that all get on.
func (w *worker) longestUnread() (first *partition, resumed cursors) {
	for _, p := range w.partitions {
		if first != nil && !p.readAfter.Before(first.readAfter) {
			continue
		}
		if its := w.resumable(p); len(its) > 0 && w.preparedFor(p) {
			first, resumed = p, its
		}
	}
	return first, resumed
}

// nextFetch picks the offset to read again from. Every other fetch is for the cursor that is furthest behind, which
// takes the others along when it meets them. The rest go round the cursors, so that a short backlog doesn't wait for a long one.
func (p *partition) nextFetch(resumed cursors) int64 {
	p.fetches++
	chosen := slices.MinFunc(slices.Collect(maps.Values(resumed)), func(a, b *cursor) int {
		if p.fetches%2 == 0 {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return cmp.Or(cmp.Compare(a.lastFetch, b.lastFetch), cmp.Compare(b.Offset, a.Offset))
	})
	for _, h := range resumed {
		if h.Offset == chosen.Offset {
			h.lastFetch = p.fetches
		}
	}
	return chosen.Offset
}

func (w *worker) catchUp(p *partition, resumed cursors) error {
	for _, h := range resumed {
		h.Reason = reasonCatchingUp
	}
	offset := p.nextFetch(resumed)
	maps.DeleteFunc(resumed, func(_ string, h *cursor) bool { return h.Offset < offset })
	records, next, err := w.readAgain(p, offset)
	if err != nil || next == offset && offset < p.next {
		p.readAfter = time.Now().Add(time.Second) // by then review has moved a cursor that expired
		if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			w.group.log.Warn("held events can't be read now", "error", err)
		}
		return nil
	}
	for len(records) > 0 && len(resumed) > 0 && !w.outbox.full() {
		taken, err := w.hand(p, records, resumed)
		if err != nil {
			return err
		}
		records = records[taken:]
	}
	if len(records) > 0 {
		next = records[0].Offset
	}
	for _, h := range resumed {
		h.Offset = max(h.Offset, next)
	}
	if err := w.flush(); err != nil { // a copy that fails moves its cursor back
		return err
	}
	for topic, h := range resumed {
		if h.Offset >= p.next || h.end > 0 && h.Offset >= h.end {
			delete(p.cursors, topic)
		}
	}
	return nil
}

// readAgain fetches records from offset, short of the live offset, and tells where they end.
func (w *worker) readAgain(p *partition, offset int64) ([]*kafka.Record, int64, error) {
	if offset >= p.next {
		return nil, offset, nil
	}
	if p.reader == nil {
		p.reader = w.group.cluster.Reader(kafka.Partition{Topic: w.group.topic, Number: p.number})
	}
	timeout := w.group.cfg.SessionTimeout / 5
	ctx, cancel := context.WithTimeout(w.ctx, timeout)
	defer cancel()
	got, err := p.reader.Read(ctx, offset, min(kafka.StorageWait, timeout/2))
	records := slices.DeleteFunc(got.Records, func(r *kafka.Record) bool { return r.Offset >= p.next })
	return records, min(got.Next, p.next), err
}
