package main

import (
	"slices"
	"time"
)

// expectation says what one client must and may get, from the replies and the lifecycle events alone.
type expectation struct {
	spans     [handleCount][]span
	deletions []topicDeletion
	late      []lateRouting
	// unfiltered is set for the common topic, which alone gets corrupt events.
	unfiltered bool
	// beforeRetention is how far the client had got before each deletion of source records.
	beforeRetention []*readOffsets
}

// span is a period in which a subscription took one device.
type span struct {
	period
	branches set
	// byInventory is set if a region or a property took the device. The subscription itself may have ended later.
	byInventory  bool
	unsubscribed time.Time
	// reached is how far the client had got when the period was ending; nil if it never was.
	// An end cancels the events that are not yet delivered. A key's events arrive in order,
	// so an event stays owed if a later one of its key had arrived by then.
	reached *readOffsets
}

func (sp span) owes(e event) bool {
	return sp.branches&e.branches != 0 && sp.begun.Before(e.sent) && (sp.reached == nil || sp.reached.passed(e))
}

// lateRouting bounds the events that a replica may have routed by an old inventory.
type lateRouting struct {
	lateInventory
	reached *readOffsets // at its start
}

// topicDeletion bounds the copies that a topic's deletion may have removed unread.
type topicDeletion struct {
	at      time.Time
	reached *readOffsets
}

// readOffsets has, for each cm-handle, the source offset after the newest event that a client got.
type readOffsets [handleCount]int64

func (offsets *readOffsets) passed(e event) bool { return e.offset < offsets[e.handle] }

func (h *history) expectation(c *client) expectation {
	p := expectation{unfiltered: c.name == commonClient}
	reached := map[time.Time]*readOffsets{never(): nil}
	for _, s := range c.subscriptions {
		if s.create.refused() {
			continue
		}
		for handle := range handleCount {
			for _, taken := range h.periods(s, handle) {
				if _, known := reached[taken.ending]; !known {
					reached[taken.ending] = h.readOffsets(c.arrivals, taken.ending)
				}
				p.spans[handle] = append(p.spans[handle], span{taken, s.branches, !s.handles.has(handle), s.delete.confirmed(), reached[taken.ending]})
			}
		}
	}
	for _, o := range c.outages {
		if !o.deletedAt.IsZero() {
			p.deletions = append(p.deletions, topicDeletion{at: o.deletedAt, reached: h.readOffsets(c.arrivals[:o.read], o.to)})
		}
	}
	for _, l := range h.late {
		p.late = append(p.late, lateRouting{l, h.readOffsets(c.arrivals, l.from)})
	}
	for _, r := range h.retentions {
		p.beforeRetention = append(p.beforeRetention, h.readOffsets(c.arrivals, r.at))
	}
	return p
}

func (h *history) readOffsets(arrivals []arrival, before time.Time) *readOffsets {
	var offsets readOffsets
	for _, a := range arrivals {
		if !a.seen.Before(before) {
			break
		}
		if e, ok := h.event(a.event); ok && e.committed {
			offsets[e.handle] = max(offsets[e.handle], e.offset+1)
		}
	}
	return &offsets
}

func (h *history) event(id int) (event, bool) {
	if id < 0 || id >= len(h.events) {
		return event{}, false
	}
	return h.events[id], true
}

// routedLate reports whether the event may have been matched while a replica's inventory was late.
func (p expectation) routedLate(e event) bool {
	return slices.ContainsFunc(p.late, func(l lateRouting) bool { return e.sent.Before(l.to) && !l.reached.passed(e) })
}

// owed gives the branches of a committed event that the client must get.
func (p expectation) owed(e event) set {
	if e.corrupt && !p.unfiltered {
		return 0
	}
	late := p.routedLate(e)
	var owed set
	for _, sp := range p.spans[e.handle] {
		if sp.owes(e) && (!late || !sp.byInventory) {
			owed |= sp.branches
		}
	}
	return owed & e.branches
}

// allowed gives the branches that a copy may have if it is read at this time.
func (p expectation) allowed(e event, seen time.Time) set {
	late := slices.ContainsFunc(p.late, func(l lateRouting) bool { return e.sent.Before(l.to) && l.from.Before(seen) })
	var allowed set
	for _, sp := range p.spans[e.handle] {
		if late {
			sp.ended = sp.unsubscribed
		}
		if sp.beginning.Before(seen) && !sp.ended.Before(e.sent) {
			allowed |= sp.branches
		}
	}
	return allowed & e.branches
}

// maybeDeleted reports whether the event's first copy may have been deleted, unread, with its topic.
func (p expectation) maybeDeleted(e event) bool {
	for _, r := range p.deletions {
		if !r.reached.passed(e) && e.sent.Before(r.at) {
			return true
		}
	}
	return false
}
