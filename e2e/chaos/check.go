package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/loadtest/checker"
)

// finding is a kind of fault in the deliveries or replies.
type finding string

const (
	lost      finding = "lost"
	repeated  finding = "repeated"
	reordered finding = "reordered"
	// reorderedNotOwed is out of order too, but the client was not owed the event: it was produced
	// before its subscription was accepted, or cancelled by a delete. Without transactions that
	// happens when a batch is matched twice, against different subscriptions.
	reorderedNotOwed finding = "reordered, not owed"
	leaked           finding = "leaked"
	aborted          finding = "from aborted input"
	altered          finding = "altered"
	unanswered       finding = "requests unanswered"
	wrongReply       finding = "wrong replies"
	deletedUnread    finding = "deleted unread with its topic"

	deadLettered finding = "dead letters"
	wrongLetter  finding = "wrong dead letters"

	notApplicable     finding = "doesn't apply"
	wrongTree         finding = "wrong tree"
	wrongPart         finding = "cut to other terms"
	wrongView         finding = "wrong when synced"
	falseClaim        finding = "not current, though told so"
	copyAfterSnapshot finding = "plain copy after a snapshot"
	wrongInput        finding = "wrong in the cache's input"

	notAsked    finding = "plugin not asked"
	notStopped  finding = "plugin not told to stop"
	leftPending finding = "targets left pending"

	expired           finding = "expired"
	expiredHeld       finding = "expired while held"
	expiredUnreported finding = "expired, not reported"
	wrongExpiry       finding = "wrong expiry reports"
)

func findings() []finding {
	return []finding{
		lost, repeated, reordered, reorderedNotOwed, leaked, aborted, altered, unanswered, wrongReply, wrongLetter, expiredUnreported, wrongExpiry,
		notApplicable, wrongTree, wrongPart, wrongView, falseClaim, copyAfterSnapshot, wrongInput,
		notAsked, notStopped, leftPending,
		deletedUnread, deadLettered, expired, expiredHeld,
	}
}

// staleMetadata is how long after a topic is repaired a broker with old metadata may still report it as broken.
const staleMetadata = 10 * time.Second

// result is what the checker found in one history.
type result struct {
	exactlyOnce bool
	found       map[finding][]string
	// setAside has the events that reached the cache only after another device had taken their cm-handle.
	setAside map[int]bool

	committed, uncommitted                int // events
	owed, owedByInventory, arrived        int // copies
	reportedExpired, reportedButForwarded int // events
	requests, refusals                    int
	late, pluginRequests, flows           int
	views, laterParts, copiesBetweenSyncs int // of synced clients
	steps                                 map[stepKind]int
	claims                                map[string]int // by notice
	claimsAfterLoss                       int
	repaired                              int // notices
	slowestReply                          time.Duration
	delays                                []time.Duration // of first arrivals in topics that were never broken, ascending
}

func newResult(exactlyOnce bool) *result {
	return &result{
		exactlyOnce: exactlyOnce, found: map[finding][]string{}, steps: map[stepKind]int{}, setAside: map[int]bool{},
		claims: map[string]int{},
	}
}

// breaks reports whether a finding is against the mode's guarantee.
func (res *result) breaks(f finding) bool {
	if f == repeated || f == reorderedNotOwed {
		return res.exactlyOnce
	}
	return !slices.Contains([]finding{deletedUnread, deadLettered, expired, expiredHeld}, f)
}

func (res *result) failed() bool {
	return slices.ContainsFunc(findings(), func(f finding) bool { return res.breaks(f) && len(res.found[f]) > 0 })
}

func (res *result) note(f finding, format string, args ...any) {
	res.found[f] = append(res.found[f], fmt.Sprintf(format, args...))
}

func check(h *history) *result {
	res := newResult(h.exactlyOnce)
	for _, e := range h.events {
		if e.committed {
			res.committed++
		} else if !e.withheld {
			res.uncommitted++
		}
	}
	for _, c := range h.clients {
		res.checkCopies(h, c)
		for _, s := range c.subscriptions {
			res.checkRequest(c, "create "+s.id, s.create, true)
			res.checkRequest(c, "delete "+s.id, s.delete, false)
		}
	}
	if len(h.followers) > 0 {
		res.checkSynced(h)
	}
	res.checkStrayLetters(h)
	res.late = len(h.late)
	if h.plugin {
		res.checkPlugin(h)
	}
	res.checkExpiries(h)
	res.countExpired(h)
	slices.Sort(res.delays)
	return res
}

// checkCopies has the shared checker find what a client lost, got twice or got out of order.
// What the client is owed and allowed depends on its subscriptions at the time, and is decided here.
func (res *result) checkCopies(h *history, c *client) {
	p, topic := h.expectation(c), checker.NewTopic[int]()
	for _, e := range h.events {
		if e.committed && p.owed(e) != 0 {
			res.owed++
			topic.Expect(e.id)
			if !p.routedLate(e) && slices.ContainsFunc(p.spans[e.handle], func(sp span) bool { return sp.byInventory && sp.owes(e) }) {
				res.owedByInventory++
			}
		}
	}
	lettered := res.checkLetters(h, c, p)
	firstSeen := map[int]time.Time{}
	for _, a := range c.arrivals {
		res.arrived++
		e, known := h.event(a.event)
		if !known {
			res.note(altered, "%s got a record at %s that nobody sent", c.name, clock(a.seen))
			continue
		}
		note := func(f finding, detail string) { res.note(f, "%s got %s at %s%s", c.name, e, clock(a.seen), detail) }
		if !e.committed {
			note(aborted, "")
			continue
		}
		if allowed := p.allowed(e, a.seen); a.branches&^allowed != 0 || a.branches == 0 {
			note(leaked, fmt.Sprintf(" with branches %s, and may have %s", a.branches, allowed))
		} else if a.digest != digest(e.record(a.branches)) {
			note(altered, " with another key, header or value")
		}
		order := topic.Observe(e.handle, checker.Event{ID: e.id, Offset: e.offset})
		if order == checker.Repeated {
			note(repeated, ", and before at "+clock(firstSeen[e.id]))
			continue
		}
		firstSeen[e.id] = a.seen
		if len(c.outages) == 0 {
			res.delays = append(res.delays, a.seen.Sub(e.sent))
		}
		if missing := p.owed(e) &^ a.branches; missing != 0 {
			note(lost, " without branches "+missing.String())
		}
		switch later := h.events[topic.Newest(e.handle).ID]; {
		case lettered[e.id]: // the dead letter took its place in the order
			note(repeated, ", and has its dead letter too")
		case order == checker.InOrder:
		case !h.exactlyOnce && p.maybeDeleted(e):
			note(deletedUnread, ", which may be the repeat of a deleted copy")
		case !topic.Expects(e.id):
			note(reorderedNotOwed, ", after "+later.String())
		default:
			note(reordered, ", after "+later.String())
		}
	}
	for _, id := range topic.Lost() {
		if !lettered[id] {
			res.checkMissing(h, c, p, h.events[id])
		}
	}
}

// checkMissing looks for what explains an owed event that has neither a copy nor a dead letter.
func (res *result) checkMissing(h *history, c *client, p expectation, e event) {
	if f, explained := h.expiry(c, p, e); explained {
		res.note(f, "%s never got %s", c.name, e)
	} else if p.maybeDeleted(e) {
		res.note(deletedUnread, "%s never got %s", c.name, e)
	} else {
		res.note(lost, "%s never got branches %s of %s", c.name, p.owed(e), e)
	}
}

// checkRequest requires a reply, and that its repeats agree. The run sends only valid requests, so a broken topic is the one reason to refuse.
func (res *result) checkRequest(c *client, what string, r request, needsTopic bool) {
	if r.sent.IsZero() {
		return
	}
	res.requests++
	what += ", sent at " + clock(r.sent) + ","
	if len(r.replies) == 0 {
		res.note(unanswered, "%s got no reply", what)
		return
	}
	first := r.replies[0]
	res.slowestReply = max(res.slowestReply, first.seen.Sub(r.sent))
	for _, again := range r.replies[1:] {
		if (again.reason == "") != (first.reason == "") {
			res.note(wrongReply, "%s got the reason %q, then %q at %s", what, first.reason, again.reason, clock(again.seen))
		}
	}
	if !r.refused() {
		return
	}
	res.refusals++
	broken := slices.ContainsFunc(c.outages, func(o *outage) bool {
		return !o.refusing && o.from.Before(first.seen) && r.sent.Before(o.to.Add(staleMetadata))
	})
	if !needsTopic || !broken || (first.reason != "topic-missing" && first.reason != "topic-forbidden") {
		res.note(wrongReply, "%s was refused with %s at %s", what, first.reason, clock(first.seen))
	}
}

func (e event) String() string {
	return fmt.Sprintf("event %d (CH-%d, source %d/%d, sent at %s)", e.id, e.handle, e.partition, e.offset, clock(e.sent))
}

// clock writes a time so that it can be found in the replicas' logs.
func clock(t time.Time) string { return t.Format("15:04:05.000") }
