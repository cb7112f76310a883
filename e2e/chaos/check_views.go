package main

import (
	"slices"
	"time"
)

// view is all that a client held at a moment when it was synced.
type view struct {
	name  string
	terms []terms
	grant part
	// It must have every event that was in the source before asked.
	asked, taken time.Time
	// final is set once nothing changes any more.
	final    bool
	contents [handleCount]content
}

func (res *result) checkView(h *history, t *truth, v view) {
	res.views++
	for handle, states := range t {
		first := len(states) - 1
		for first > 0 && (!states[first].due || !h.events[states[first].event].read.Before(v.asked)) {
			first--
		}
		parts, held := h.partsIn(v, handle), v.contents[handle]
		if !slices.ContainsFunc(states[first:], func(s state) bool {
			return s.since.Before(v.taken) && slices.ContainsFunc(parts, func(p part) bool { return s.matches(p, held) })
		}) {
			res.note(wrongView, "%s at %s, CH-%d, as of event %d or later: %s", v.name, clock(v.taken), handle, states[first].event, held.against(states[first].cut(parts[0])))
		}
	}
}

// partsIn lists what a view may have of a device. That is one part, unless the device may be moving.
func (h *history) partsIn(v view, handle int) []part {
	parts, placements := []part{{}}, h.placements[handle]
	for _, t := range v.terms {
		taken := t.part().within(v.grant)
		switch settled := v.final || handle < fixedDevices; {
		case t.handles.has(handle), settled && len(placements) > 0 && t.takes(placements[len(placements)-1]):
			parts = unions(parts, []part{taken})
		case !settled && slices.ContainsFunc(placements, t.takes):
			parts = unions(parts, []part{taken, {}})
		}
	}
	return parts
}
