package main

import "time"

// expectation says what one client must and may get, from the replies alone.
type expectation struct {
	spans     []span
	deletions []topicDeletion
	// beforeRetention is how far the client had got before each deletion of source records.
	beforeRetention []*readOffsets
}

// span is a subscription that was not refused, with the point where it ended.
type span struct {
	*subscription
	// reached is how far the client had got when the delete was sent; nil without a delete.
	// A delete cancels the events that are not yet delivered. A key's events arrive in order,
	// so an event stays owed if a later one of its key had arrived by then.
	reached *readOffsets
}

// topicDeletion bounds the copies that a topic's deletion may have removed unread.
type topicDeletion struct {
	at      time.Time
	reached *readOffsets
}

// readOffsets has, for each cm-handle, the source offset after the newest event that a client got.
type readOffsets [handleCount]int64

func (f *readOffsets) passed(e event) bool { return e.offset < f[e.handle] }

func (h *history) expectation(c *client) expectation {
	var p expectation
	for _, s := range c.subscriptions {
		if s.create.refused() {
			continue
		}
		sp := span{subscription: s}
		if !s.delete.sent.IsZero() {
			sp.reached = h.readOffsets(c.arrivals, s.delete.sent)
		}
		p.spans = append(p.spans, sp)
	}
	for _, o := range c.outages {
		if !o.deletedAt.IsZero() {
			p.deletions = append(p.deletions, topicDeletion{at: o.deletedAt, reached: h.readOffsets(c.arrivals[:o.read], o.to)})
		}
	}
	for _, r := range h.retentions {
		p.beforeRetention = append(p.beforeRetention, h.readOffsets(c.arrivals, r.at))
	}
	return p
}

func (h *history) readOffsets(arrivals []arrival, before time.Time) *readOffsets {
	var f readOffsets
	for _, a := range arrivals {
		if !a.seen.Before(before) {
			break
		}
		if e, ok := h.event(a.event); ok && e.committed {
			f[e.handle] = max(f[e.handle], e.offset+1)
		}
	}
	return &f
}

func (h *history) event(id int) (event, bool) {
	if id < 0 || id >= len(h.events) {
		return event{}, false
	}
	return h.events[id], true
}

// owed gives the branches of a committed event that the client must get.
func (p expectation) owed(e event) set {
	var owed set
	for _, sp := range p.spans {
		if sp.handles.has(e.handle) && sp.create.accepted() && (sp.reached == nil || sp.reached.passed(e)) &&
			sp.create.replies[0].seen.Before(e.sent) {
			owed |= sp.branches
		}
	}
	return owed & e.branches
}

// allowed gives the branches that a copy may have if it is read at this time.
func (p expectation) allowed(e event, seen time.Time) set {
	var allowed set
	for _, sp := range p.spans {
		ended := sp.delete.accepted() && sp.delete.replies[0].seen.Before(e.sent)
		if !ended && sp.handles.has(e.handle) && sp.create.sent.Before(seen) {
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
