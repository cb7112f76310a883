package delivery

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Holding lets a group suspend topics. Nothing is copied for a suspended topic: each input
// partition keeps a cursor for it, and later reads its records again from there.
type Holding struct {
	// Topics lists the topics that are wanted now. What is held for any other is dropped.
	Topics func() []string
	// Required is a topic that must miss no copy, so that one refused copy suspends it.
	Required string
	// Expired is told how many held events the input's retention has taken.
	Expired func(topic string, events int64)
	// Note, if set, names the record that notes held events that are lost. Without a topic, they may be those of any.
	Note func(topic string, lost Gap) *kafka.Record
	// Replays, if set, lists the replays that are not done.
	Replays func() []Replay
	// Notices, if set, names the records that tell a topic of a copy that it has refused.
	Notices func(Rejection) []*kafka.Record
}

// wanted has the topics that may be suspended.
func (g *Group) wanted() map[string]bool {
	wanted := map[string]bool{}
	for _, topic := range g.faults.topics() {
		wanted[topic] = true
	}
	return wanted
}

// noteLoss writes at once and outside the batch, so that the note is never later than the commit that gives the events up.
func (w *worker) noteLoss(ctx context.Context, topic string, lost Gap) error {
	if w.group.cfg.Holding.Note == nil {
		return nil
	}
	return w.group.cluster.Write(ctx, w.group.cfg.Holding.Note(topic, lost))
}

// cursor is one suspended topic's place in one input partition. The topic has got all its copies
// of records before Offset, and gets no live copy while the cursor exists.
type cursor struct {
	Offset int64     `json:"offset"`
	Events int64     `json:"events"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// end is after the last record that was held, or 0 if that is unknown because another worker made the cursor.
	end int64
	// lastFetch numbers the partition's last fetch that began at this cursor, or came before the cursor did.
	lastFetch int64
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
		h = &cursor{Offset: offset, Since: f.since.UTC().Truncate(time.Second), end: offset + 1, lastFetch: p.fetches}
		p.cursors[topic] = h
	}
	if h.end > 0 {
		h.end = max(h.end, offset+1)
	}
	h.Offset, h.Reason = min(h.Offset, offset), cmp.Or(f.reason, h.Reason)
	h.Events++
}

// held keeps back a live copy if its topic is broken or still catching up.
func (w *worker) held(p *partition, topic string, offset int64) bool {
	f, broken := w.faulty[topic]
	if !broken && p.cursors[topic] == nil {
		return false
	}
	p.hold(topic, offset, f)
	return true
}

// preparedFor reports whether the BeforeBatch hook ran after a partition came. If not, its cursors may be newer than our tables.
func (w *worker) preparedFor(p *partition) bool { return p.loadedAt.Before(w.prepared) }

func (w *worker) reviewDue() bool {
	return w.group.cfg.Holding != nil && time.Since(w.reviewed) >= time.Second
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
	wanted := w.group.wanted()
	ctx, cancel := context.WithTimeout(w.ctx, w.group.cfg.SessionTimeout/5)
	defer cancel()
	starts, _ := w.group.cluster.StartOffsets(ctx, holding...) // without an answer, nothing has expired yet
	// A worker that was replaced has old cursors, and its successor may have delivered their events in time.
	confirmMembership := sync.OnceValue(w.confirmMembership)
	for _, at := range holding {
		p := w.partitions[at.Number]
		maps.DeleteFunc(p.cursors, func(topic string, _ *cursor) bool { return !wanted[topic] })
		// Records past the last commit are still in memory, and a transaction that is done again may deliver them.
		start := min(starts[at], p.committed.next)
		for topic, h := range p.cursors {
			if f, broken := w.faulty[topic]; broken {
				h.Reason = f.reason
			}
			if h.Offset < start && confirmMembership() == nil {
				w.expire(ctx, p, topic, start)
			}
		}
	}
}

// expire moves a cursor up to start. Which of the lost records were for the topic can't be known
// any more, so the held events are taken to be evenly spread.
func (w *worker) expire(ctx context.Context, p *partition, topic string, start int64) {
	h := p.cursors[topic]
	if w.noteLoss(ctx, topic, Gap{p.topic, p.number, h.Offset, start}) != nil {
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
