package mirror

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// nowhere is the next offset of a partition that has lost its place, or has yet to get one.
const nowhere = -1

// partition is all that a mirror knows of one partition of its topic. A device's records are on one partition, and the
// other notices on each. So it needs nothing of the others, and can be stored, or given up, by itself.
type partition struct {
	trees
	number int32
	log    *slog.Logger
	// subscriptions is the state's.
	subscriptions map[string]*progress

	// next is the offset to read. Below history are the records that were there when the mirror took the partition.
	// Below applied are those that it had before a restart, and reads again only for a snapshot that was under way.
	next, history, applied int64
	// last identifies the last record that was applied. It is zero if there was none.
	last  kafka.Bookmark
	marks map[string]marks
	// heard has, by subscription, what the notices about no one device have said here.
	heard map[string]*heard
	// asOf is the time before which the trees have every change.
	asOf time.Time

	resyncs resyncs
	// asking is set while a request for it awaits its reply, and askingAll if that is for all its devices.
	asking, askingAll bool
	// reloading is set from a gap of all its devices until their snapshots have come. Those without one are then removed.
	reloading bool

	// unproven is set while it is read from its start, in place of a reload.
	unproven bool

	// unsaved has each device that differs from the store, with the rows of its new changes. It is nil without a store.
	unsaved map[string][][]byte
	// savedPosition is the row that the store has.
	savedPosition []byte
}

// marks says why a device's copy can't be trusted. It is stored as it is.
type marks struct {
	// Missing is set if cmrelay had no snapshot of it, and Stale if it needs a new one.
	Missing bool `json:"missing,omitempty"`
	Stale   bool `json:"stale,omitempty"`
	// Plain is set if the client is no longer synced on it. A resync still brings its snapshot, but no changes follow
	// that, so it stays stale until a change shows otherwise.
	Plain bool  `json:"plain,omitempty"`
	Doubt doubt `json:"doubt,omitzero"`
}

func (p *partition) mark(handle string, change func(*marks)) {
	m := p.marks[handle]
	if change(&m); m == p.marks[handle] {
		return
	}
	if p.marks[handle] = m; m == (marks{}) {
		delete(p.marks, handle)
	}
	p.touch(handle)
}

func (p *partition) heardOf(subscription string) *heard {
	if p.heard[subscription] == nil {
		p.heard[subscription] = &heard{}
	}
	return p.heard[subscription]
}

func (p *partition) behind() bool { return p.next < p.history }

// repeats reports whether the trees have a record already.
func (p *partition) repeats(record *kafka.Record) bool {
	if record.Offset >= p.applied {
		return false
	}
	unfinished := p.partial[string(record.Key)]
	n, _ := stream.ReadSnapshot(record)
	return n == 0 || unfinished == nil || record.Offset < unfinished.first
}

// takeRecord takes one that is no notice, and gives the change that it makes, if any.
func (p *partition) takeRecord(record *kafka.Record) *Change {
	handle := string(record.Key)
	old, trusted := p.devices[handle], p.marks[handle] == marks{}
	change, fault := p.take(handle, record)
	if change != nil {
		p.keep(*change)
	}
	switch {
	case fault != nil:
		if p.gap(handle); !p.behind() { // In the history, a later snapshot has mostly mended it.
			p.log.Warn("a record can't be applied", "cm_handle", handle, "partition", record.Partition, "offset", record.Offset, "error", fault)
		}
	case change != nil && change.Edits == nil:
		d := p.devices[handle]
		if p.settle(handle); stream.Header(record, stream.StaleHeader) != "" && !d.unloaded {
			p.doubt(handle, time.Time{})
		} else if trusted && old != nil && !p.unconfirmed(old) && old.same(d) { // Somebody else has asked for it.
			return nil
		}
	case change != nil:
		p.mark(handle, func(m *marks) { m.Plain = false })
	}
	return change
}

// takeDeviceNotice gives the change that a notice about one device makes, if any.
func (p *partition) takeDeviceNotice(notice stream.Notice, record *kafka.Record) *Change {
	switch handle := notice.Handle; {
	case notice.Notice == stream.Gap && notice.StaleGap:
		p.doubt(handle, time.Time{})
	case notice.Notice == stream.Gap && notice.Reason == stream.NotSynced:
		p.mark(handle, func(m *marks) { m.Stale, m.Plain = true, true })
		p.resyncs.cancel(handle)
	case notice.Notice == stream.Gap:
		p.gap(handle)
	case notice.Notice == stream.Repaired:
		p.mark(handle, func(m *marks) { m.Doubt = doubt{} })
	case notice.Notice == stream.DeviceRemoved:
		p.settle(handle)
		delete(p.partial, handle)
		return p.remove(handle, timeOf(record))
	}
	return nil
}

// takeBroadcast takes a notice about no one device. It may name the devices of other partitions too.
func (p *partition) takeBroadcast(notice stream.Notice, record *kafka.Record, partitions int) {
	ours := p.subscriptions[notice.Subscription] != nil
	switch notice.Notice {
	case stream.Gap:
		if notice.StaleGap {
			p.doubtAll(record.Timestamp)
		} else {
			p.reload()
		}
	case stream.Ended:
		// The notice may be about an earlier subscription with this id. The reply to a resync tells, and its
		// snapshots leave only what the other subscriptions take. One that ended long ago may have left trees too.
		if ours || record.Offset < p.history {
			p.reload()
		}
	case stream.Synced, stream.Current:
		if notice.Partitions != 0 && notice.Partitions != partitions { // It vouches for other devices than are here now.
			if ours && notice.Notice == stream.Synced {
				p.resyncs.want(check)
			}
			return
		}
		for _, handle := range notice.Missing {
			if d := p.devices[handle]; stream.PartitionOf([]byte(handle), partitions) == p.number && (d == nil || p.unconfirmed(d)) {
				p.mark(handle, func(m *marks) { m.Missing = true })
			}
		}
		if ours {
			p.takeReport(notice, record.Offset >= p.history)
		}
	}
}

func (p *partition) gap(handle string) {
	p.resyncs.want(handle)
	p.mark(handle, func(m *marks) { m.Stale = true })
}

// settle notes that nothing more is owed for a device.
func (p *partition) settle(handle string) {
	p.mark(handle, func(m *marks) { *m = marks{Plain: m.Plain} })
	p.resyncs.cancel(handle)
}

// remove gives nil if the device had no tree.
func (p *partition) remove(handle string, at time.Time) *Change {
	p.mark(handle, func(m *marks) { m.Plain, m.Doubt = false, doubt{} })
	d := p.devices[handle]
	if d == nil {
		return nil
	}
	delete(p.devices, handle)
	p.touch(handle)
	return &Change{Handle: handle, AlternateID: d.alternateID, Time: at, Removed: true}
}

// reload wants new snapshots of all the devices.
func (p *partition) reload() {
	p.round++
	p.reloading = true
	p.resyncs.want(everything)
	for handle := range p.marks {
		p.mark(handle, func(m *marks) { m.Missing = false })
	}
}

// skipTo says that the records to come don't join up with those before.
func (p *partition) skipTo(offset int64) {
	p.next, p.history, p.applied, p.last = offset, 0, 0, kafka.Bookmark{}
	clear(p.partial)
	clear(p.heard)
	p.reload()
}

// prove reloads a partition whose whole history has no "synced". Its topic may be a new one, which cmrelay has yet to notice.
func (p *partition) prove() {
	for id := range p.subscriptions {
		if p.unproven && !p.reloading && p.heardOf(id).synced.asOf.IsZero() {
			p.reload()
		}
	}
	p.unproven = false
}

// chase wants another "synced" if the last names a request whose reply doesn't come, and so may have answered ours. It
// may have had no ce_id, or be an operator's, whose replies a tenant can't read.
func (p *partition) chase(now time.Time) {
	for id, requests := range p.subscriptions {
		switch h := p.heardOf(id); {
		case !h.live || h.answers(requests) || requests.numbers[h.requestID] > 0:
			h.unknownSince = time.Time{}
		case h.unknownSince.IsZero():
			h.unknownSince = now
		case now.Sub(h.unknownSince) >= patience:
			h.live = false
			p.resyncs.want(check)
		}
	}
}

// answered reports whether all that was asked for has come, and nothing is wanted but some devices' snapshots.
func (p *partition) answered() bool {
	for id, requests := range p.subscriptions {
		if !p.heardOf(id).answers(requests) {
			return false
		}
	}
	return !p.behind() && !p.asking && !p.resyncs.wanted(everything) && !p.resyncs.wanted(check)
}

// sweep ends a reload once it is answered. A device that it didn't bring has left during the gap.
func (p *partition) sweep(now time.Time) (changes []Change) {
	if !p.reloading || !p.answered() {
		return nil
	}
	p.reloading = false
	for handle := range p.marks {
		d := p.devices[handle]
		p.mark(handle, func(m *marks) {
			if m.Stale = m.Stale && (p.resyncs.wanted(handle) || d != nil && !p.unconfirmed(d)); d == nil {
				m.Doubt = doubt{}
			}
		})
	}
	for _, handle := range slices.Sorted(maps.Keys(p.devices)) {
		if p.unconfirmed(p.devices[handle]) {
			changes = append(changes, *p.remove(handle, now))
		}
	}
	return changes
}

// missing lists the devices whose data cmrelay has yet to load.
func (p *partition) missing() []string {
	return p.handles(func(d *device) bool { return d.unloaded }, func(m marks) bool { return m.Missing })
}

// stale lists the devices that may have missed a change.
func (p *partition) stale() []string {
	return p.handles(p.unconfirmed, func(m marks) bool { return m.Stale || m.Plain || m.Doubt.Raised })
}

// handles lists the devices that either test takes. It may have one twice.
func (p *partition) handles(byTree func(*device) bool, byMarks func(marks) bool) (handles []string) {
	for handle, d := range p.devices {
		if byTree(d) {
			handles = append(handles, handle)
		}
	}
	for handle, m := range p.marks {
		if byMarks(m) {
			handles = append(handles, handle)
		}
	}
	return handles
}
