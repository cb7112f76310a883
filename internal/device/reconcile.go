package device

import (
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/tables"
)

// plainTries is how many snapshots a plain client gets for one request, while its own copies overtake them.
const plainTries = 3

// reconcile brings what a device's clients were sent in line with the tables, as far as that can be done now.
func (p *partition) reconcile(item queued) error {
	v := visit{partition: p, device: p.open(item.handle), item: item}
	d := v.device
	if v.status = p.statusOf(d); d.Epoch < 0 {
		on, _ := versioned.Marshal(tables.RouteChange{DataSync: new(true)}) // It is one boolean.
		p.outgoing = append(p.outgoing, &kafka.Record{Topic: p.Names.RoutesInput(), Key: []byte(item.handle), Value: on})
	}
	for client, work := range p.clients { // The device may have left one before that was sent anything.
		if d.sent[client] == nil && d.Recipient(client) == nil {
			work.forget(item.handle)
		}
	}
	for _, client := range slices.Collect(maps.Keys(d.sent)) {
		if d.Recipient(client) == nil {
			if err := v.reconcile(p.streams.Recipient(item.handle, client)); err != nil {
				return err
			}
		}
	}
	for _, r := range d.Recipients {
		if err := v.reconcile(r); err != nil {
			return err
		}
	}
	return nil
}

// visit is a sweep's work on one device.
type visit struct {
	*partition
	device *device
	status Status
	item   queued
	// snapshots has the edits that were cut, since clients with the same part share them.
	snapshots map[cutKey][][]byte
}

// due is what one client is owed of a device.
type due struct {
	// left lists the subscriptions that are to be told that the device has left them.
	left []string
	// unsynced is set if the client has become plain.
	unsynced, snapshot bool
	// barrier is set if copies of the forwarder's must land first.
	barrier bool
}

// leaves reports whether a device has left any of a client's subscriptions with notices.
func leaves(s *sent, r *routing.Recipient) bool {
	return slices.ContainsFunc(s.Notified, func(id string) bool { return !slices.Contains(r.Notified, id) })
}

func (v *visit) due(r *routing.Recipient, s *sent, out output, works bool) (owed due) {
	d := v.device
	if leaves(s, r) && v.streams.Notices(r.Client) { // Otherwise "ended" says it all.
		owed.left = slices.DeleteFunc(slices.Clone(s.Notified), func(id string) bool { return slices.Contains(r.Subscriptions, id) })
	}
	if r.Synced {
		owed.snapshot = !s.Synced || s.Part != d.fingerprint(r) || works && s.Topic != topicFingerprint(out.topic) || len(owed.left) > 0 || d.requested(r, s)
		owed.barrier = !s.Synced
		return owed
	}
	owed.unsynced = s.Synced && r.Subscriptions != nil
	owed.snapshot = r.Subscriptions != nil && d.loaded() && (d.requested(r, s) || s.Overtaken)
	owed.barrier = owed.unsynced || owed.snapshot || s.Unconfirmed > 0 || !s.Synced && len(owed.left) > 0
	return owed
}

func (v *visit) reconcile(r *routing.Recipient) error {
	d, handle := v.device, v.item.handle
	s := d.sent[r.Client]
	if s == nil {
		if s = new(sent); r.Notified == nil && !d.requested(r, s) {
			v.clients[r.Client].forget(handle)
			return nil
		}
	}
	rests := s.TooLarge && d.requested(r, s) && !v.limits.reconsider(v.Names.ClientTopic(r.Client), d.latestRequest(r))
	out, works := v.output(r.Client)
	owed, work := v.due(r, s, out, works), v.work(r.Client)
	writes := owed.snapshot || owed.unsynced || len(owed.left) > 0 || r.Synced && (s.gap(v.status) != "" || s.repaired(v.status))
	if owed.barrier && !work.passed(v.item, v.partition) || writes && !works || rests {
		v.noteUnsure(r, s)
		work.wait(v.item)
		return nil
	}
	// Only now is the client's copy about to be as good as the tree.
	delete(work.waiting, handle)
	if delete(work.unsure, handle); r.Subscriptions == nil || !v.firstLoadUnderWay() {
		delete(work.loading, handle)
	}
	defer func() { v.noteUnsure(r, s) }()
	if !writes && !owed.barrier && slices.Equal(s.Notified, r.Notified) && r.Notified != nil {
		return nil
	}
	s = d.sentTo(r.Client)
	if len(owed.left) > 0 {
		out.send(d.name().Notice(stream.DeviceRemoved, "", owed.left)...)
		s.Holds = false
	}
	if owed.unsynced {
		s.sendGap(out, d.name().Gap(stream.NotSynced, false), r.Subscriptions)
	}
	var err error
	if r.Synced {
		d.tellGap(r, v.status, out)
		if s.Unconfirmed, s.Overtaken = 0, false; owed.snapshot {
			err = v.snapshot(r, s, out)
		}
		d.tellRepaired(r, v.status, out)
	} else {
		err = v.confirm(r, s, out, owed.snapshot)
		s.Gap, s.Stale = "", false
	}
	s.Notified, s.Synced = r.Notified, r.Synced
	if r.Notified == nil && s.Unconfirmed == 0 && !v.serves(r, s) {
		delete(d.sent, r.Client)
	}
	return err
}

// noteUnsure lists the device for the next "synced" and "current", if the client has no sure copy of it.
func (v *visit) noteUnsure(r *routing.Recipient, s *sent) {
	work, handle, state := v.work(r.Client), v.item.handle, v.status.State
	if s.TooLarge {
		state = Unloaded
	}
	if state == Synced || !r.Synced && v.device.latestRequest(r).UnixMicro() == 0 {
		return
	}
	if _, known := work.loading[handle]; !known && v.firstLoadUnderWay() {
		work.loading[handle] = v.item.round
	}
	work.unsure[handle] = state
}

func (v *visit) firstLoadUnderWay() bool {
	return v.Loads && v.device.Epoch != 0 && v.status.State == Unloaded && v.status.Failure == "" && !v.device.ModulesUnread
}

// serves reports whether a row is needed to know that a request has been served.
func (v *visit) serves(r *routing.Recipient, s *sent) bool {
	return slices.ContainsFunc(r.Subscriptions, func(id string) bool { return s.Requests[id] != 0 && s.Requests[id] == v.device.Requests[id] })
}

// confirm serves a plain client's request. Nothing holds its copies back, so one may land before a snapshot that lacks
// it. A snapshot therefore counts only if the device has had no event by the next barrier.
func (v *visit) confirm(r *routing.Recipient, s *sent, out output, snapshot bool) error {
	if s.Part = 0; v.device.requested(r, s) {
		s.Unconfirmed = 0
	}
	if snapshot && s.Unconfirmed >= plainTries {
		s.sendGap(out, v.device.name().Gap(stream.NotSynced, false), r.Subscriptions)
	}
	if s.Overtaken = false; !snapshot || s.Unconfirmed >= plainTries {
		s.Unconfirmed = 0
		return nil
	}
	s.Unconfirmed++
	// The barrier must begin after this batch is committed, and so is asked for in a later one.
	work := v.work(r.Client)
	work.nextBatch, v.busy = append(work.nextBatch, v.item), true
	return v.snapshot(r, s, out)
}

func (v *visit) snapshot(r *routing.Recipient, s *sent, out output) error {
	d := v.device
	records, empty, err := v.cut(r, out.limit)
	if err != nil {
		return err
	}
	d.noteServed(r, s)
	s.Topic, s.TooLarge = topicFingerprint(out.topic), false
	if r.Synced {
		s.Part = d.fingerprint(r)
	}
	if empty && !d.loaded() && !s.Holds {
		return nil
	}
	for _, record := range records {
		size := kafka.SizeOf(record)
		s.TooLarge = s.TooLarge || out.refused > 0 && size >= out.refused || size >= kafka.LargestRecordBytes/2
	}
	if s.TooLarge {
		v.Log.Error("a snapshot is too large for its topic, even in parts", "client", r.Client, "cm_handle", d.tree.Handle)
		s.sendGap(out, d.name().Gap(stream.TooLarge, false), r.Notified)
		return nil
	}
	out.send(records...)
	s.Holds, s.Stale = true, s.Stale || v.status.State == Stale
	v.counts.Snapshots++
	for _, record := range records {
		v.counts.SnapshotBytes += kafka.SizeOf(record)
	}
	return nil
}

// cut makes the records of a snapshot, each of about limit bytes at most.
func (v *visit) cut(r *routing.Recipient, limit int) (records []*kafka.Record, empty bool, err error) {
	d, key, stale := v.device, cutKey{digest: r.Digest, limit: limit}, v.status.Doubt()
	parts, found := v.snapshots[key]
	if !found {
		part, err := v.parts.of(r)
		if err != nil {
			return nil, false, err
		}
		room := limit - kafka.SizeOf(d.name().Snapshot(nil, 1e6, 1e6, stale))
		if parts, err = difference.Snapshot(v.pending, d.root(), d.Model, part, max(room, limit/4)); err != nil {
			return nil, false, err
		}
		if v.snapshots == nil {
			v.snapshots = map[cutKey][][]byte{}
		}
		v.snapshots[key] = parts
	}
	for i, edits := range parts {
		records = append(records, d.name().Snapshot(edits, i+1, len(parts), stale))
	}
	return records, difference.Empty(parts), nil
}
