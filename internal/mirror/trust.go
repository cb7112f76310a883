package mirror

import (
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

// checkDelay is how long the mirror is unsure which trees are stale before it asks. Repairs mostly come sooner.
const checkDelay = 30 * time.Second

// doubt says that cmrelay's own tree of a device is stale, which no resync would mend.
//
// A device's own records come in order, so after a doubt from those, "repaired" is sure to follow. The notices about no
// one device are written by another replica, and the repair may have overtaken them. A doubt from those is unsure until
// a later report confirms or ends it.
type doubt struct {
	Raised bool `json:"raised"`
	// UnsureSince is the time after which a report must be made to count. It is zero if the doubt is sure.
	UnsureSince time.Time `json:"unsureSince,omitzero"`
}

func (d doubt) unsure() bool { return !d.UnsureSince.IsZero() }

func (p *partition) doubt(handle string, unsureSince time.Time) {
	p.mark(handle, func(m *marks) { m.Doubt = doubt{true, unsureSince} })
}

// report is a subscription's "synced" or "current". It is about the devices of all partitions.
type report struct {
	asOf                     time.Time
	stale                    map[string]bool
	missingCount, staleCount int
}

// clears reports whether the device's tree was good at some time after the doubt began.
func (r report) clears(handle string, d doubt) bool {
	return r.asOf.After(d.UnsureSince) && len(r.stale) == r.staleCount && !r.stale[handle]
}

// doubtAll takes a gap for all devices.
func (p *partition) doubtAll(at time.Time) {
	for handle, d := range p.devices {
		if known := p.marks[handle].Doubt; !d.unloaded && (!known.Raised || known.unsure()) {
			p.doubt(handle, at)
		}
	}
}

// takeReport takes a "synced" or "current". It never ends a sure doubt, which may be newer.
func (p *partition) takeReport(notice stream.Notice, live bool) {
	r := report{
		asOf: notice.AsOf, stale: map[string]bool{},
		missingCount: max(notice.MissingCount, len(notice.Missing)), staleCount: max(notice.StaleCount, len(notice.Stale)),
	}
	for _, handle := range notice.Stale {
		if r.stale[handle] = true; p.devices[handle] == nil {
			continue
		}
		if known := p.marks[handle].Doubt; !known.Raised {
			p.doubt(handle, r.asOf)
		} else if r.asOf.After(known.UnsureSince) { // It was still stale, and no repair has come since.
			p.doubt(handle, time.Time{})
		}
	}
	h := p.heardOf(notice.Subscription)
	if h.last, h.heartbeat = r, notice.Notice == stream.Current; !h.heartbeat {
		h.synced, h.requestID, h.live, h.unknownSince = r, notice.RequestID, live, time.Time{}
	}
	for handle, m := range p.marks {
		if m.Doubt.unsure() && p.cleared(handle, m.Doubt) {
			p.mark(handle, func(m *marks) { m.Doubt = doubt{} })
		}
	}
}

// cleared needs each subscription's word, since only cmrelay knows which of them takes the device.
func (p *partition) cleared(handle string, d doubt) bool {
	for id := range p.subscriptions {
		if !p.heardOf(id).last.clears(handle, d) {
			return false
		}
	}
	return true
}

// unsure reports whether only a new "synced" can tell which devices are stale or missing.
func (s *state) unsure() bool {
	var doubted, missing int
	for _, p := range s.held {
		for _, m := range p.marks {
			if m.Doubt.unsure() {
				return true
			} else if m.Doubt.Raised {
				doubted++
			}
			if m.Missing {
				missing++
			}
		}
	}
	if len(s.held) == 0 {
		return false
	}
	for _, h := range s.partitions()[0].heard {
		switch last := h.last; {
		case !h.heartbeat:
		case len(s.held) < s.topic.Partitions: // The counts have other instances' devices too, so only a change tells something.
			if last.staleCount != h.synced.staleCount && last.staleCount > doubted || last.missingCount != h.synced.missingCount && last.missingCount > missing {
				return true
			}
		case last.staleCount > doubted, last.missingCount > missing && last.missingCount > len(s.list((*partition).missing)):
			return true
		}
	}
	return false
}

// checkIfUnsure wants a "synced" once the mirror has been unsure for a while.
func (s *state) checkIfUnsure(now time.Time) {
	switch {
	case !s.all((*partition).answered) || !s.unsure():
		s.checkAt = time.Time{}
	case s.checkAt.IsZero():
		s.checkAt = now.Add(checkDelay)
	case !now.Before(s.checkAt):
		s.checkAt = time.Time{}
		first := s.partitions()[0]   // The answer comes on all of them.
		delete(first.resyncs, check) // It has waited already.
		first.resyncs.want(check)
	}
}

// advance moves asOf to the oldest of the last reports. They say nothing of a copy that still waits for its snapshots.
func (p *partition) advance() {
	if p.reloading || len(p.subscriptions) == 0 || !p.answered() {
		return
	}
	var times []time.Time
	for id := range p.subscriptions {
		times = append(times, p.heardOf(id).last.asOf)
	}
	if least := slices.MinFunc(times, time.Time.Compare); least.After(p.asOf) {
		p.asOf = least
	}
}

// oldest is the time before which some partitions all have every change. It is zero for none.
func oldest(partitions []*partition) time.Time {
	if len(partitions) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(partitions, func(a, b *partition) int { return a.asOf.Compare(b.asOf) }).asOf
}
