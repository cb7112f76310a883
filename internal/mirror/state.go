package mirror

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// maxResyncTargets keeps a request small. Past it, all devices are asked for.
const maxResyncTargets = 5000

// state is all that a mirror knows and decides. It does no I/O, and takes no lock.
type state struct {
	trees
	log           *slog.Logger
	partitions    int
	subscriptions map[string]*progress
	broadcasts    broadcasts
	resyncs       resyncs
	// missing has the devices for which cmrelay had no snapshot, and stale those that need a new one.
	missing, stale map[string]bool
	doubts         map[string]doubt
	// left has the partitions of the devices that were removed while a notice had come on only some partitions.
	left map[string]int32
	// checkAt is when to ask which devices are stale, or zero while that is known.
	checkAt time.Time
	// asOf is the time before which the trees have every change.
	asOf time.Time
	// plain has the devices on which the client is no longer synced. A resync still brings their snapshots, but no changes
	// follow those, so they stay stale until a change shows otherwise.
	plain map[string]bool
	// started is set once the requests with which the mirror began are answered.
	started bool
	// sweeping is set while a resync of all devices is under way. Those that it doesn't bring are then removed.
	sweeping bool
	// history is set while records from before the mirror's start are applied.
	history bool
	// broken says why the mirror can't go on.
	broken error
}

func newState(ids []string, log *slog.Logger) *state {
	s := &state{
		trees: trees{devices: map[string]*device{}, partial: map[string]*snapshot{}}, log: log, subscriptions: map[string]*progress{},
		broadcasts: broadcasts{}, resyncs: resyncs{}, missing: map[string]bool{}, stale: map[string]bool{}, plain: map[string]bool{},
		doubts: map[string]doubt{}, left: map[string]int32{},
	}
	for _, id := range ids {
		s.subscriptions[id] = newProgress()
	}
	return s
}

// record takes the next record of a partition. It returns the change and the notice that this makes, if any.
func (s *state) record(record *kafka.Record) (*Change, *stream.Notice) {
	notice, is, err := stream.ReadNotice(record)
	if err != nil {
		s.log.Warn("a notice is unreadable, and may have told of a gap", "partition", record.Partition, "offset", record.Offset, "error", err)
		s.resyncs.want(everything)
		return nil, nil
	} else if is {
		return s.notice(notice, record)
	}
	handle := string(record.Key)
	change, fault := s.take(handle, record)
	switch {
	case fault != nil:
		if s.gap(handle); !s.history { // In the history, a later snapshot has mostly mended it.
			s.log.Warn("a record can't be applied", "cm_handle", handle, "partition", record.Partition, "offset", record.Offset, "error", fault)
		}
	case change != nil && change.Edits == nil:
		if s.settle(handle); stream.Header(record, stream.StaleHeader) != "" && !s.devices[handle].unloaded {
			s.doubts[handle] = doubt{}
		}
	case change != nil:
		delete(s.plain, handle)
	}
	return change, nil
}

func (s *state) notice(notice stream.Notice, record *kafka.Record) (*Change, *stream.Notice) {
	p, partition := s.subscriptions[notice.Subscription], record.Partition
	if p != nil && notice.Notice == stream.Synced {
		p.synced[partition] = notice.RequestID
	}
	s.takeMissing(notice, partition)
	if p != nil && (notice.Notice == stream.Synced || notice.Notice == stream.Current) {
		s.takeReport(p, notice, partition)
	} else if notice.StaleGap && notice.Handle == "" {
		s.doubtAll(record)
	}
	if notice.Handle == "" && !s.broadcasts.whole(notice, partition, s.partitions) {
		return nil, nil
	}
	switch notice.Notice {
	case stream.Gap:
		if !notice.StaleGap {
			s.gap(notice.Handle)
		} else if notice.Handle != "" {
			s.doubts[notice.Handle] = doubt{}
		}
		if notice.Reason == stream.NotSynced {
			s.plain[notice.Handle] = true
			s.resyncs.cancel(notice.Handle)
		}
	case stream.Repaired:
		delete(s.doubts, notice.Handle)
	case stream.DeviceRemoved:
		if s.settle(notice.Handle); s.remove(notice.Handle) {
			return &Change{Handle: notice.Handle, Removed: true}, &notice
		}
	case stream.Ended:
		// The notice may be about an earlier subscription with this id. The reply to a resync tells, and its
		// snapshots leave only what the other subscriptions take. One that ended long ago may have left trees too.
		if p != nil || s.history {
			s.resyncs.want(everything)
		}
	case stream.Synced:
		if p != nil && notice.RequestID == "" && !p.answered(s.partitions) { // There is no telling whether it answers ours.
			s.resyncs.want(everything)
		}
	}
	s.advance()
	return nil, &notice
}

// takeMissing notes the devices that a "synced" lists, unless a record on another partition has outdated it.
func (s *state) takeMissing(notice stream.Notice, partition int32) {
	if len(s.broadcasts) == 0 {
		clear(s.left)
	}
	if notice.Notice == stream.DeviceRemoved {
		s.left[notice.Handle] = partition
	}
	for _, handle := range notice.Missing {
		own, left := s.left[handle]
		if d := s.devices[handle]; (d == nil || d.unconfirmed) && (!left || own == partition) {
			s.missing[handle] = true
		}
	}
}

func (s *state) gap(handle string) {
	if s.resyncs.want(handle); handle != everything {
		s.stale[handle] = true
	}
}

// settle notes that nothing more is owed for a device.
func (s *state) settle(handle string) {
	delete(s.missing, handle)
	delete(s.stale, handle)
	delete(s.doubts, handle)
	s.resyncs.cancel(handle)
}

// remove reports whether the device had a tree.
func (s *state) remove(handle string) bool {
	_, had := s.devices[handle]
	delete(s.devices, handle)
	delete(s.plain, handle)
	delete(s.doubts, handle)
	return had
}

func (s *state) missingDevices() []string {
	return inOrder(slices.AppendSeq(s.handles(func(d *device) bool { return d.unloaded }), maps.Keys(s.missing)))
}

func (s *state) staleDevices() []string {
	return inOrder(slices.Concat(slices.Collect(maps.Keys(s.stale)), slices.Collect(maps.Keys(s.plain)), slices.Collect(maps.Keys(s.doubts))))
}

func inOrder(handles []string) []string {
	slices.Sort(handles)
	return slices.Compact(handles)
}

// interrupted says that the records to come don't join up with those before.
func (s *state) interrupted(partitions int) {
	s.partitions = partitions
	clear(s.broadcasts)
	for _, p := range s.subscriptions {
		clear(p.synced)
		clear(p.reports)
	}
	clear(s.partial)
	s.resyncs.want(everything)
}

// due gives the resync requests to send now, and what to want again if that fails.
func (s *state) due(now time.Time) (requests []subscription.Request, handles []string) {
	if handles = s.resyncs.take(now); handles == nil {
		return nil, nil
	}
	// If the request fails, everything must be wanted again. Otherwise sweep would take it to be answered.
	if len(handles) > maxResyncTargets && handles[0] != everything {
		handles = slices.Insert(handles, 0, everything)
	}
	terms := subscription.Terms{{Targets: handles}}
	if handles[0] == everything {
		terms, s.sweeping = nil, true
		for _, d := range s.devices {
			d.unconfirmed = true
		}
		clear(s.missing)
	}
	return s.resyncRequests(terms), handles
}

// checks gives resync requests for no device. Each brings only a "synced", which names all that are missing or stale.
func (s *state) checks() []subscription.Request { return s.resyncRequests(subscription.Terms{{}}) }

// resyncRequests gives one for each subscription, since only cmrelay knows which takes a device.
func (s *state) resyncRequests(terms subscription.Terms) (requests []subscription.Request) {
	for _, id := range slices.Sorted(maps.Keys(s.subscriptions)) {
		requests = append(requests, subscription.Request{Kind: subscription.Resync, ID: id, Terms: terms})
	}
	return requests
}

// answered reports whether all that was asked for has come, and no resync of all devices is wanted.
func (s *state) answered() bool {
	for _, p := range s.subscriptions {
		if !p.answered(s.partitions) {
			return false
		}
	}
	return !s.resyncs.wanted(everything)
}

// start forgets, once the first requests are answered, where the client was plain before them. Its subscriptions are synced now.
func (s *state) start() {
	if !s.started && s.answered() {
		s.started = true
		clear(s.plain)
	}
}

// sweep ends a resync of all devices once it is answered. A device that it didn't bring has left during the gap.
func (s *state) sweep() (changes []Change) {
	if !s.sweeping || !s.answered() {
		return nil
	}
	s.sweeping = false
	maps.DeleteFunc(s.stale, func(handle string, _ bool) bool {
		return !s.resyncs.wanted(handle) && (s.devices[handle] == nil || s.devices[handle].unconfirmed)
	})
	maps.DeleteFunc(s.doubts, func(handle string, _ doubt) bool { return s.devices[handle] == nil })
	for _, handle := range inOrder(s.handles(func(d *device) bool { return d.unconfirmed })) {
		s.remove(handle)
		changes = append(changes, Change{Handle: handle, Removed: true})
	}
	return changes
}
