package main

import (
	"cmp"
	"slices"
	"time"
)

// period is a time in which something held. Its start and its end each took effect at an unknown instant,
// between the sending of a request or a lifecycle event and its confirmation.
type period struct{ beginning, begun, ending, ended time.Time }

// never is later than any time of a run.
func never() time.Time { return time.Unix(1<<40, 0) }

func (a period) intersect(b period) period {
	later := func(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
	earlier := func(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
	return period{later(a.beginning, b.beginning), later(a.begun, b.begun), earlier(a.ending, b.ending), earlier(a.ended, b.ended)}
}

func (r request) confirmed() time.Time {
	if !r.accepted() {
		return never()
	}
	return r.replies[0].seen
}

// periods lists when a subscription took a device. A move that keeps the device in the subscription ends no period.
func (h *history) periods(s *subscription, handle int) (periods []period) {
	live := period{s.create.sent, s.create.confirmed(), cmp.Or(s.delete.sent, never()), s.delete.confirmed()}
	if s.handles.has(handle) {
		return []period{live}
	}
	periods = h.periodsWhile(handle, s.takes)
	for i, p := range periods {
		periods[i] = p.intersect(live)
	}
	return periods
}

// periodsWhile lists when something held of a device's placement.
func (h *history) periodsWhile(handle int, holds func(placement) bool) (periods []period) {
	inside := false
	for _, p := range h.placements[handle] {
		if holds(p) == inside {
			continue
		}
		if inside = !inside; inside {
			periods = append(periods, period{p.sent, cmp.Or(p.written, never()), never(), never()})
		} else {
			last := &periods[len(periods)-1]
			last.ending, last.ended = p.sent, cmp.Or(p.written, never())
		}
	}
	return periods
}
