package main

import "time"

// promise says what one client must and may get, from the replies alone.
type promise struct {
	terms []term
	razed []razing
}

// term is a subscription that was not refused.
type term struct {
	*subscription
	// reached is how far the client had got when the delete was sent; nil without a delete.
	// A delete cancels what is not yet delivered, but a key's events arrive in order, so it
	// can't excuse the absence of one that a later event had passed.
	reached *frontier
}

// razing bounds the copies that a topic's deletion may have destroyed unread.
type razing struct {
	at      time.Time
	reached *frontier
}

// frontier has, for each cm-handle, the source offset after the newest event that a client got.
type frontier [handleCount]int64

func (f *frontier) passed(e event) bool { return e.offset < f[e.handle] }

func (h *history) promise(c *client) promise {
	var p promise
	for _, s := range c.subscriptions {
		if s.create.refused() {
			continue
		}
		t := term{subscription: s}
		if !s.delete.sent.IsZero() {
			t.reached = h.frontier(c.arrivals, s.delete.sent)
		}
		p.terms = append(p.terms, t)
	}
	for _, o := range c.outages {
		if !o.razed.IsZero() {
			p.razed = append(p.razed, razing{at: o.razed, reached: h.frontier(c.arrivals[:o.read], o.to)})
		}
	}
	return p
}

func (h *history) frontier(arrivals []arrival, before time.Time) *frontier {
	var f frontier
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
func (p promise) owed(e event) set {
	var owed set
	for _, t := range p.terms {
		if t.handles.has(e.handle) && t.create.accepted() && (t.reached == nil || t.reached.passed(e)) &&
			t.create.replies[0].seen.Before(e.sent) {
			owed |= t.branches
		}
	}
	return owed & e.branches
}

// allowed gives the branches that a copy may have if it is read at this time.
func (p promise) allowed(e event, seen time.Time) set {
	var allowed set
	for _, t := range p.terms {
		ended := t.delete.accepted() && t.delete.replies[0].seen.Before(e.sent)
		if !ended && t.handles.has(e.handle) && t.create.sent.Before(seen) {
			allowed |= t.branches
		}
	}
	return allowed & e.branches
}

// destroyed reports whether the event's first copy may have gone, unread, with its topic.
func (p promise) destroyed(e event) bool {
	for _, r := range p.razed {
		if !r.reached.passed(e) && e.sent.Before(r.at) {
			return true
		}
	}
	return false
}
