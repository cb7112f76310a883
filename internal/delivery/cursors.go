package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Holding lets a group suspend topics. Nothing is copied for a suspended topic: each input
// partition keeps a cursor for it, and later reads its records again from there.
type Holding struct {
	// Topic stores the cursors.
	Topic string
	// Topics lists the topics that are wanted now. What is held for any other is dropped.
	Topics func() []string
	// Expired is told how many held events the input's retention has taken.
	Expired func(topic string, events int64)
}

// cursor is one suspended topic's place in one input partition. The topic has got all its copies
// of records before Offset, and gets no live copy while the cursor exists.
type cursor struct {
	Offset int64     `json:"offset"`
	Events int64     `json:"events"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// cursors are by topic.
type cursors map[string]*cursor

func (h cursors) clone() cursors {
	if len(h) == 0 {
		return nil
	}
	cloned := make(cursors, len(h))
	for topic, one := range h {
		cloned[topic] = new(*one)
	}
	return cloned
}

// hold keeps back a topic's copy of the record at offset.
func (p *partition) hold(topic string, offset int64, f fault) {
	h := p.cursors[topic]
	if h == nil {
		if p.cursors == nil {
			p.cursors = cursors{}
		}
		h = &cursor{Offset: offset, Reason: f.reason, Since: f.since.UTC().Truncate(time.Second)}
		p.cursors[topic] = h
	}
	h.Offset = min(h.Offset, offset)
	h.Events++
}

// held keeps back a live copy if its topic is broken or still catching up.
func (w *worker) held(p *partition, topic string, offset int64) bool {
	if len(w.faulty) == 0 && len(p.cursors) == 0 {
		return false
	}
	f, broken := w.faulty[topic]
	if !broken && p.cursors[topic] == nil {
		return false
	}
	p.hold(topic, offset, f)
	return true
}

// resumable picks the cursors whose topics work again. A failed read of the input pauses them.
func (w *worker) resumable(p *partition) cursors {
	if len(p.cursors) == 0 || time.Now().Before(p.readAfter) {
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

// preparedFor reports whether the BeforeBatch hook ran after a partition came. If not, its cursors may be newer than our tables.
func (w *worker) preparedFor(p *partition) bool { return p.loadedAt.Before(w.prepared) }

func (w *worker) reviewDue() bool { return time.Since(w.reviewed) >= time.Second }

// serveCursors delivers one fetch of held events. Taking only one for each batch keeps the live events flowing.
func (w *worker) serveCursors() error {
	if w.reviewDue() {
		w.reviewed = time.Now()
		w.review()
	}
	for _, p := range w.partitions { // in a random order, so that all get on
		if resumed := w.resumable(p); len(resumed) > 0 && w.preparedFor(p) {
			return w.catchUp(p, resumed)
		}
	}
	return nil
}

func (w *worker) catchUp(p *partition, resumed cursors) error {
	offset := p.next
	for _, h := range resumed {
		offset, h.Reason = min(offset, h.Offset), reasonCatchingUp
	}
	records, next, err := w.readAgain(p, offset)
	if err != nil || next == offset && offset < p.next {
		p.readAfter = time.Now().Add(time.Second) // by then review has moved a cursor that expired
		if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			w.group.log.Warn("held events can't be read now", "error", err)
		}
		return nil
	}
	for len(records) > 0 && !w.outbox.full() {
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
		if h.Offset >= p.next {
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

// review drops cursors that nobody wants any more, and moves cursors past what has expired.
func (w *worker) review() {
	var holding []kafka.Partition
	for _, p := range w.partitions {
		if len(p.cursors) > 0 && w.preparedFor(p) {
			holding = append(holding, kafka.Partition{Topic: w.group.topic, Number: p.number})
		}
	}
	if len(holding) == 0 {
		return
	}
	wanted := map[string]bool{}
	for _, topic := range w.group.cfg.Holding.Topics() {
		wanted[topic] = true
	}
	ctx, cancel := context.WithTimeout(w.ctx, w.group.cfg.SessionTimeout/5)
	defer cancel()
	starts, _ := w.group.cluster.StartOffsets(ctx, holding...) // without an answer, nothing has expired yet
	for _, at := range holding {
		p := w.partitions[at.Number]
		maps.DeleteFunc(p.cursors, func(topic string, _ *cursor) bool { return !wanted[topic] })
		for topic, h := range p.cursors {
			if f, broken := w.faulty[topic]; broken {
				h.Reason = f.reason
			}
			w.expire(p, topic, min(starts[at], p.next))
		}
	}
}

// expire moves a cursor up to start. Which of the lost records were for the topic can't be known
// any more, so the held events are taken to be evenly spread.
func (w *worker) expire(p *partition, topic string, start int64) {
	h := p.cursors[topic]
	if h.Offset >= start {
		return
	}
	from := h.Offset
	events := max(1, int64(float64(h.Events)*float64(start-from)/float64(p.next-from)))
	h.Offset, h.Events = start, max(0, h.Events-events)
	w.afterCommit = append(w.afterCommit, func() {
		w.group.log.Error("held events expired", "topic", topic, "events", events, "partition", p.number, "from", from, "to", start)
		w.group.cfg.Holding.Expired(topic, events)
	})
}
