package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// reading is one explanation of what a follower holds: a state of the device, cut to a part.
type reading struct {
	state int
	part  part
}

func (res *result) checkSynced(h *history) {
	t := res.truth(h)
	for _, f := range h.followers {
		res.checkFollower(h, t, f)
	}
	final := h.finalTruth()
	for _, v := range h.views {
		if v.final {
			res.checkView(h, final, v)
		} else {
			res.checkView(h, t, v)
		}
	}
}

// checkFollower compares what a synced client held after each record with the truth. Its plain copies are checked as any client's.
func (res *result) checkFollower(h *history, t *truth, f *follower) {
	for _, line := range f.refused {
		res.note(notApplicable, "%s", line)
	}
	res.laterParts, res.repaired = res.laterParts+f.parts, res.repaired+f.repaired
	res.checkClaims(h, f)
	plain := *f.client
	plain.subscriptions = slices.DeleteFunc(slices.Clone(f.subscriptions), func(s *subscription) bool { return s.synced })
	res.checkCopies(h, &plain)
	res.copiesBetweenSyncs += len(plain.arrivals)
	for handle, steps := range f.steps {
		w := walk{history: h, follower: f, handle: handle, states: t[handle]}
		for _, s := range steps {
			res.steps[s.kind]++
			if found, detail := w.take(s); found != "" {
				res.note(found, "%s at %s, CH-%d, after a %s: %s", f.name, clock(s.seen), handle, s.kind, detail)
			}
		}
	}
}

// walk follows one client through one device's states.
type walk struct {
	*history
	follower *follower
	handle   int
	states   []state
	// readings has the earliest state for each part that explains all since the last snapshot. It is empty after a
	// finding, until the next snapshot.
	readings []reading
	// reached is the earliest state that the client can be at. It never goes back.
	reached int
}

func (w *walk) take(s step) (found finding, detail string) {
	if s.kind != snapshotStep && len(w.readings) == 0 {
		return "", ""
	}
	var next []reading
	switch s.kind {
	case lateCopyStep:
		return w.checkLateCopy(s)
	case snapshotStep:
		next, found, detail = w.afterSnapshot(s)
	default:
		next, found, detail = w.afterChange(s)
	}
	if w.readings = next; len(next) == 0 {
		return found, detail
	}
	w.reached = slices.MinFunc(next, func(a, b reading) int { return a.state - b.state }).state
	return "", ""
}

// afterSnapshot looks for any state that is no older than the last, since a snapshot doesn't say which it has.
func (w *walk) afterSnapshot(s step) (next []reading, found finding, detail string) {
	found, detail = wrongTree, fmt.Sprintf("no state from that of event %d on has it: %s", w.states[w.reached].event, s.after.against(content{}))
	for _, p := range w.parts(time.Time{}, s.seen) {
		for i := w.reached; i < len(w.states) && w.states[i].since.Before(s.seen); i++ {
			if !w.states[i].matches(p, s.after) {
				continue
			}
			if slices.Contains(w.parts(w.states[i].since, s.seen), p) {
				next = append(next, reading{i, p})
				break
			}
			found, detail = wrongPart, fmt.Sprintf("it has event %d, cut to %s", w.states[i].event, p.filters())
		}
	}
	return next, found, detail
}

// afterChange requires the step from the state before the record's event or load to the one after it.
func (w *walk) afterChange(s step) (next []reading, found finding, detail string) {
	found, detail = wrongTree, fmt.Sprintf("the client has had the origin %q or a later one, or the cache never did", s.origin)
	for _, r := range w.readings {
		for i := r.state + 1; i < len(w.states); i++ {
			now := w.states[i]
			if s.kind == repairStep && !now.load || s.kind == changeStep && !w.isOrigin(now.event, s) {
				continue
			}
			switch before := w.states[i-1].cut(r.part); {
			case before != s.before:
				detail = fmt.Sprintf("it has missed a change before event %d: %s", now.event, s.before.against(before))
			case !now.matches(r.part, s.after):
				detail = fmt.Sprintf("as of event %d, %s", now.event, s.after.against(now.cut(r.part)))
			case !slices.Contains(w.parts(now.since, s.seen), r.part):
				found, detail = wrongPart, fmt.Sprintf("it has event %d, cut to %s", now.event, r.part.filters())
			default:
				next, i = append(next, reading{i, r.part}), len(w.states)
			}
		}
	}
	return next, found, detail
}

func (w *walk) isOrigin(id int, s step) bool {
	e, known := w.event(id)
	return known && id == s.event && strings.HasPrefix(s.origin, fmt.Sprintf("%d/%d/", e.partition, e.offset))
}

// checkLateCopy allows a plain copy after a snapshot only if the client has asked to be plain since, and its tree lacks
// the event. Without transactions, a frozen forwarder may write one at any time.
func (w *walk) checkLateCopy(s step) (finding, string) {
	e, known := w.event(s.event)
	if !w.exactlyOnce || !known {
		return "", ""
	}
	if slices.ContainsFunc(w.states[:w.reached+1], func(old state) bool { return old.event == e.id }) {
		return copyAfterSnapshot, "its tree has had " + e.String()
	}
	var synced bool
	for _, sub := range w.follower.subscriptions {
		switch ended := sub.delete.confirmed(); {
		case sub.create.refused() || sub.create.sent.After(s.seen):
		case sub.synced:
			synced = synced || slices.ContainsFunc(w.readings, func(r reading) bool {
				return r.part == sub.part() && !ended.Before(w.states[r.state].since)
			})
		case synced && !ended.Before(e.sent):
			return "", ""
		}
	}
	return copyAfterSnapshot, e.String() + " is from before the client was synced"
}

// parts lists those that the client may have had at some moment between two times.
func (w *walk) parts(since, until time.Time) []part {
	late := w.handle >= fixedDevices && w.lateBetween(since, until)
	choices, sure := map[string][]part{}, map[string]bool{}
	for _, s := range w.follower.subscriptions {
		if !s.synced || s.create.refused() || s.create.sent.After(until) || s.delete.confirmed().Before(since) {
			continue
		}
		for _, p := range w.periods(s, w.handle) {
			unsure := late && !s.handles.has(w.handle)
			if p.beginning.Before(until) && (unsure || !p.ended.Before(since)) {
				choices[s.id] = append(choices[s.id], s.part().within(w.follower.grant))
				sure[s.id] = sure[s.id] || !unsure && p.begun.Before(since) && p.ending.After(until)
			}
		}
	}
	parts := []part{{}}
	for id, some := range choices {
		if !sure[id] {
			some = append(some, part{})
		}
		parts = unions(parts, some)
	}
	return parts
}

// unions joins each of some parts with each of some others.
func unions(some, others []part) (all []part) {
	for _, a := range some {
		for _, b := range others {
			if !slices.Contains(all, a.with(b)) {
				all = append(all, a.with(b))
			}
		}
	}
	return all
}

// matches is a comparison with cut that stops at the first difference.
func (t tree) matches(p part, c content) bool {
	for b, branch := range t {
		if branch.cut(b, p[b]) != c[b] {
			return false
		}
	}
	return true
}
