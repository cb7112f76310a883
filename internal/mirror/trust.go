package mirror

import (
	"maps"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// checkDelay is how long the mirror is unsure which trees are stale before it asks. Repairs mostly come sooner.
const checkDelay = 30 * time.Second

// doubt says that cmrelay's own tree of a device is stale, which no resync would mend.
//
// A device's own records come in order, so after a doubt from those, "repaired" is sure to follow. The notices about no
// one device are written by another replica, and the repair may have overtaken them. A doubt from those is unsure until
// a later report confirms or ends it.
type doubt struct {
	// unsureSince is the time after which a report must be made to count. It is zero if the doubt is sure.
	unsureSince time.Time
}

func (d doubt) sure() bool { return d.unsureSince.IsZero() }

// report is a subscription's last "synced" or "current" on one partition.
type report struct {
	asOf                     time.Time
	stale                    map[string]bool
	missingCount, staleCount int
	heartbeat                bool
}

// clears reports whether the device's tree was good at some time after the doubt began.
func (r report) clears(handle string, d doubt) bool {
	return r.asOf.After(d.unsureSince) && len(r.stale) == r.staleCount && !r.stale[handle]
}

// doubtAll takes a gap for all devices. It is in order with the records of its own partition only.
func (s *state) doubtAll(gap *kafka.Record) {
	for handle, d := range s.devices {
		if known, has := s.doubts[handle]; d.partition == gap.Partition && !d.unloaded && (!has || !known.sure()) {
			s.doubts[handle] = doubt{unsureSince: gap.Timestamp}
		}
	}
}

// takeReport takes a "synced" or "current" for the devices of its partition. It never ends a sure doubt, which may be newer.
func (s *state) takeReport(p *progress, notice stream.Notice, partition int32) {
	r := report{
		asOf: notice.AsOf, stale: map[string]bool{}, heartbeat: notice.Notice == stream.Current,
		missingCount: notice.MissingCount, staleCount: max(notice.StaleCount, len(notice.Stale)),
	}
	for _, handle := range notice.Stale {
		r.stale[handle] = true
		if d := s.devices[handle]; d == nil || d.partition != partition {
			continue
		}
		if known, has := s.doubts[handle]; !has {
			s.doubts[handle] = doubt{unsureSince: r.asOf}
		} else if r.asOf.After(known.unsureSince) { // It was still stale, and no repair has come since.
			s.doubts[handle] = doubt{}
		}
	}
	p.reports[partition] = r
	maps.DeleteFunc(s.doubts, func(handle string, d doubt) bool {
		if d.sure() || s.devices[handle].partition != partition {
			return false
		}
		for _, other := range s.subscriptions { // Only cmrelay knows which of them takes the device.
			if !other.reports[partition].clears(handle, d) {
				return false
			}
		}
		return true
	})
}

// unsure reports whether only a new "synced" can tell which devices are stale or missing.
func (s *state) unsure() bool {
	for _, d := range s.doubts {
		if !d.sure() {
			return true
		}
	}
	for _, p := range s.subscriptions {
		r := p.reports[0]
		if r.heartbeat && (r.staleCount > len(s.doubts) || r.missingCount > len(s.missing) && r.missingCount > len(s.missingDevices())) {
			return true
		}
	}
	return false
}

// checkDue reports whether it is time to ask for a "synced".
func (s *state) checkDue(now time.Time) bool {
	switch {
	case !s.answered() || !s.unsure():
		s.checkAt = time.Time{}
	case s.checkAt.IsZero():
		s.checkAt = now.Add(checkDelay)
	case !now.Before(s.checkAt):
		s.checkAt = time.Time{}
		return true
	}
	return false
}

// advance moves asOf to the oldest of the last reports. They say nothing of a copy that still waits for its snapshots.
func (s *state) advance() {
	if !s.started || s.sweeping || !s.answered() {
		return
	}
	var oldest time.Time
	for _, p := range s.subscriptions {
		for partition := range int32(s.partitions) {
			asOf := p.reports[partition].asOf
			if !asOf.After(s.asOf) {
				return
			} else if oldest.IsZero() || asOf.Before(oldest) {
				oldest = asOf
			}
		}
	}
	if !oldest.IsZero() {
		s.asOf = oldest
	}
}
