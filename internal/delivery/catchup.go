package delivery

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// resumable picks the cursors whose topics work again. A failed read of the input pauses them.
func (w *worker) resumable(p *partition) cursors {
	if len(p.cursors) == 0 || time.Now().Before(p.readAfter) {
		return nil
	}
	var resumable cursors
	faulty := w.group.faults.current()
	for topic, h := range p.cursors {
		if _, broken := faulty[topic]; !broken && !w.group.cfg.Holding.paused(topic) {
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
	for _, p := range w.partitions { // in a random order, so that all get on
		if resumed := w.resumable(p); len(resumed) > 0 && w.preparedFor(p) {
			err := w.catchUp(p, resumed)
			w.catchUpAfter = time.Now().Add(time.Since(start))
			return err
		}
	}
	return nil
}

func (w *worker) catchUp(p *partition, resumed cursors) error {
	var offsets []int64
	for _, h := range resumed {
		offsets, h.Reason = append(offsets, h.Offset), reasonCatchingUp
	}
	// Half of the fetches are for the cursor that is furthest behind, which takes the others along when it
	// meets them. The rest are for any cursor, so that a short backlog doesn't wait for a long one.
	offset := slices.Min(offsets)
	if rand.IntN(2) == 0 {
		offset = offsets[rand.IntN(len(offsets))]
	}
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
	ctx, cancel := context.WithTimeout(w.ctx, w.group.cfg.SessionTimeout/5)
	defer cancel()
	got, err := p.reader.Read(ctx, offset, 0)
	records := slices.DeleteFunc(got.Records, func(r *kafka.Record) bool { return r.Offset >= p.next })
	return records, min(got.Next, p.next), err
}
