package main

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// input is an event or a load, as the run read it from the cache's input. The run's own records leave three things open,
// and only the input tells them: whether an event that expired reached the cache after all, which of a cm-handle's trees
// got an event that was under way during a delete, and between which events a load fell.
type input struct {
	epoch int64
	// Events from the offset since on go on top of a load.
	offset, since int64
	event         int
	load          *tree // nil for an event
	seen          time.Time
}

// state is a device's cached tree after an event or a load, or at its start.
type state struct {
	tree
	epoch int64
	event int // or noEvent
	load  bool
	// since is when the tree's latest event was sent. Whoever has this state knows of all replies from before that.
	since time.Time
	// due is set if a sync that is asked for after the event is in the source must bring it.
	due bool
}

const noEvent = -1

// truth has each device's states, in order.
type truth [handleCount][]state

// truth works the states out, and reports what the cache's input has wrong.
func (res *result) truth(h *history) *truth {
	var all truth
	var committed [handleCount][]event
	for _, e := range h.events {
		if e.committed {
			committed[e.handle] = append(committed[e.handle], e)
		}
	}
	for handle := range handleCount {
		byEpoch := map[int64][]input{}
		for _, in := range h.inputs[handle] {
			byEpoch[in.epoch] = append(byEpoch[in.epoch], in)
		}
		applied := map[int]time.Time{}
		for _, epoch := range slices.Sorted(maps.Keys(byEpoch)) {
			all[handle] = append(all[handle], res.statesOf(h, handle, byEpoch[epoch], applied)...)
		}
		if len(byEpoch) == 0 || h.deletedAtEnd(handle) {
			all[handle] = append(all[handle], state{event: noEvent})
		}
		slices.SortFunc(committed[handle], func(a, b event) int { return cmp.Compare(a.offset, b.offset) })
		passed := never()
		for _, e := range slices.Backward(committed[handle]) {
			if seen, found := applied[e.id]; found {
				passed = seen
			} else if !h.mayMissCache(e, passed) {
				res.note(wrongInput, "it lacks %s, or has it only after a later one", e)
			}
		}
	}
	return &all
}

// statesOf goes through the inputs of one tree. It notes in applied when each event was first read.
func (res *result) statesOf(h *history, handle int, inputs []input, applied map[int]time.Time) []state {
	now := state{epoch: inputs[0].epoch, event: noEvent}
	states, next := []state{now}, int64(0)
	// A later tree's epoch is the first one's plus the time of the delete before it, in milliseconds.
	deleted := now.epoch - h.inputs[handle][0].epoch
	if deleted != 0 && !slices.ContainsFunc(h.deletions(handle), func(gone period) bool {
		return gone.beginning.UnixMilli() <= deleted && deleted <= gone.begun.UnixMilli()
	}) {
		res.note(wrongInput, "CH-%d has a tree that follows a delete at %s, when there was none", handle, clock(time.UnixMilli(deleted)))
	}
	for i, in := range inputs {
		switch e, known := h.event(in.event); {
		case in.load != nil:
			now = state{tree: h.loaded(in, inputs[:i], deleted), epoch: in.epoch, event: noEvent, load: true, since: now.since}
		case !known || !e.committed || e.handle != handle:
			res.note(wrongInput, "it has event %d for CH-%d, which the source doesn't", in.event, handle)
			continue
		case e.sent.UnixMilli() < deleted && deleted != 0: // It is the earlier device's.
			res.setAside[e.id] = true
			continue
		case e.offset < next:
			if h.exactlyOnce {
				res.note(wrongInput, "it has %s twice, or out of order", e)
			}
			continue
		default:
			_, again := applied[e.id]
			if !again {
				applied[e.id] = in.seen
			}
			now, next = state{tree: now.cached(e), epoch: in.epoch, event: e.id, since: e.sent, due: !again && !h.mayMissCache(e, in.seen)}, e.offset+1
			if !h.lateBetween(e.sent, in.seen) && slices.ContainsFunc(h.deletions(handle), func(gone period) bool {
				return inputs[0].seen.Before(gone.beginning) && gone.begun.Before(e.sent)
			}) {
				res.note(wrongInput, "%s went to a tree from before its device was deleted", e)
			}
		}
		states = append(states, now)
	}
	return states
}

// cached is the tree once the cache has had an event.
func (t tree) cached(e event) tree {
	if e.corrupt {
		return t
	}
	return t.after(e)
}

// loaded is a load's data, with the events on top that came while its device was read.
func (h *history) loaded(load input, earlier []input, deleted int64) tree {
	t, next := *load.load, int64(0)
	for _, in := range earlier {
		if e, known := h.event(in.event); known && in.offset >= load.since && e.offset >= next && e.sent.UnixMilli() >= deleted {
			t, next = t.cached(e), e.offset+1
		}
	}
	return t
}

// mayMissCache reports whether an event that was forwarded by some time has expired, or may have met a deleted device.
func (h *history) mayMissCache(e event, by time.Time) bool {
	return h.reportedAsExpired(e) ||
		slices.ContainsFunc(h.heldExpiries, func(x expiry) bool { return x.Topic == h.cacheInput && x.covers(e) }) ||
		h.mayMeetDeleted(e.handle, e.sent, by)
}

// mayMeetDeleted reports whether cmrelay may have taken a device for deleted, between an event's sending and some time.
func (h *history) mayMeetDeleted(handle int, sent, by time.Time) bool {
	return slices.ContainsFunc(h.deletions(handle), func(gone period) bool {
		return gone.beginning.Before(by) && (sent.Before(gone.ended) || h.lateBetween(sent, by))
	})
}

// deletions lists when a device was deleted.
func (h *history) deletions(handle int) []period {
	return h.periodsWhile(handle, func(p placement) bool { return p.deleted })
}

func (h *history) deletedAtEnd(handle int) bool {
	placements := h.placements[handle]
	return len(placements) > 0 && placements[len(placements)-1].deleted
}

// lateBetween reports whether an event may have been routed by an old inventory, between its sending and some time.
func (h *history) lateBetween(sent, by time.Time) bool {
	return slices.ContainsFunc(h.late, func(l lateInventory) bool { return sent.Before(l.to) && l.from.Before(by) })
}
