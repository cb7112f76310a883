package device

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// sentRow has, by client, what it was sent of one device. It outlasts the device's trees.
type sentRow map[string]*sent

// Format gives the versions in which it is stored. A release that reads only version 1 would take it for a tree.
func (sentRow) Format() versioned.Format { return versioned.Format{Version: 2, Latest: 2} }

func sentKey(handle string) string { return handlePrefix(handle) + "sent/" }

type sent struct {
	// Notified lists the subscriptions that are to be told when the device leaves them.
	Notified []string `json:"notified,omitempty"`
	// Synced is set while the client's changes are the owner's to write, and no copy of the forwarder's is under way.
	Synced bool `json:"synced,omitempty"`
	// Part and Topic are fingerprints of what the client has, and of where it was sent. Part is 0 if it has missed a change.
	Part  uint64 `json:"part,omitempty"`
	Topic uint32 `json:"topic,omitempty"`
	// Holds is set once it has had a snapshot. TooLarge is set if it got a gap in place of the last.
	Holds    bool `json:"holds,omitempty"`
	TooLarge bool `json:"tooLarge,omitempty"`
	// Requests has, by subscription, the number of the last request that a snapshot has served.
	Requests map[string]int64 `json:"requests,omitempty"`
	// Unconfirmed counts a plain client's snapshots for one request, until one is known not to have been overtaken.
	Unconfirmed int  `json:"unconfirmed,omitempty"`
	Overtaken   bool `json:"overtaken,omitempty"`
	// Gap is the reason for a notice that the client's topic could not take yet.
	Gap stream.Reason `json:"gap,omitempty"`
	// LastGap is the last one that it was told of the device.
	LastGap mark `json:"lastGap,omitzero"`
	// Stale is set once it has been told that the tree is stale, until it is told of the repair.
	Stale bool `json:"stale,omitempty"`
}

// device is one device within a batch.
type device struct {
	routing.Device
	tree     Tree
	progress progress
	sent     sentRow
	// changed is set if sent is yet to be stored.
	changed bool
}

func (d *device) name() stream.Device {
	return stream.Device{Handle: d.tree.Handle, AlternateID: d.AlternateID}
}

func (d *device) root() string { return d.tree.root(d.Model) }

func (d *device) loaded() bool { return d.progress.Load != 0 }

// sentTo gives what a client was sent, to be changed.
func (d *device) sentTo(client string) *sent {
	if d.sent == nil {
		d.sent = sentRow{}
	}
	if d.changed = true; d.sent[client] == nil {
		d.sent[client] = &sent{}
	}
	return d.sent[client]
}

func (d *device) storeProgress(rows *tree.Draft) {
	row, _ := versioned.Marshal(d.progress) // of numbers and strings
	rows.Set(d.tree.key(), row)
}

// gap is the reason for the notice that a synced client is owed, if any. The announcer tells of a loss that concerns
// all, and a first snapshot speaks for itself.
func (s *sent) gap(now Status) stream.Reason {
	if s.Gap == "" && s.Synced && s.Holds && !s.Stale && !now.withAll {
		return now.Reason
	}
	return s.Gap
}

// repaired reports whether the client is owed that notice.
func (s *sent) repaired(now Status) bool { return s.Stale && !s.TooLarge && now.State == Synced }

func (s *sent) sendGap(out output, gap stream.Notice, subscriptions []string) {
	out.send(gap.Records(subscriptions)...)
	s.LastGap = mark{gap.Reason, time.Now().UnixMilli()}
}

func (d *device) tellGap(r *routing.Recipient, now Status, out output) {
	if reason := d.sent[r.Client].gap(now); reason != "" {
		s := d.sentTo(r.Client)
		s.sendGap(out, d.name().Gap(reason, true), r.Notified)
		s.Gap, s.Stale = "", true
	}
}

// tellRepaired must follow the records that bring the client's copy up to date.
func (d *device) tellRepaired(r *routing.Recipient, now Status, out output) {
	if d.sent[r.Client].repaired(now) {
		out.send(d.name().Notice(stream.Repaired, "", r.Notified)...)
		d.sentTo(r.Client).Stale = false
	}
}

func (d *device) storeSent(rows *tree.Draft) {
	if !d.changed {
		return
	}
	var row []byte
	if d.changed = false; len(d.sent) > 0 {
		row, _ = versioned.Marshal(d.sent) // Strings and numbers always encode.
	}
	rows.Set(sentKey(d.tree.Handle), row)
}

// fingerprint sums up all but the tree's data that decides what a new snapshot would give a client. It is never 0.
func (d *device) fingerprint(r *routing.Recipient) uint64 {
	sum := fnv.New64a()
	numbers := binary.AppendVarint(binary.AppendUvarint(make([]byte, 0, 96), r.Digest), d.Epoch)
	if d.loaded() {
		numbers = append(numbers, '+')
	}
	_, _ = sum.Write(append(numbers, d.Model.ID()...)) // A hash never fails.
	return sum.Sum64() | 1
}

// topicFingerprint changes when records that a client has been sent may be gone, or later ones may overtake them.
func topicFingerprint(topic kafka.Topic) uint32 {
	return binary.BigEndian.Uint32(topic.ID[12:]) + uint32(topic.Partitions())
}

// describe gives what the tables say of a device. Its Requests include those for the partition on which it lands.
func (p *partition) describe(handle string) routing.Device {
	d := p.streams.Device(handle)
	for _, request := range d.PartitionRequests {
		var number int64
		if out, _ := p.output(request.Client); out.topic.Partitions() > 0 {
			number = request.Numbers[stream.PartitionOf([]byte(handle), out.topic.Partitions())]
		} else { // Any of them may be the device's, so it waits for the topic.
			number = slices.Max(slices.Collect(maps.Values(request.Numbers)))
		}
		if d.Requests == nil {
			d.Requests = map[string]int64{}
		}
		d.Requests[request.Subscription] = max(d.Requests[request.Subscription], number)
	}
	return d
}

// requested reports whether a request for the device's snapshot is yet to be served.
func (d *device) requested(r *routing.Recipient, s *sent) bool {
	return len(d.Requests) > 0 && slices.ContainsFunc(r.Subscriptions, func(id string) bool {
		return d.Requests[id] != 0 && d.Requests[id] != s.Requests[id]
	})
}

// latestRequest is about when a client last asked for the device's snapshot.
func (d *device) latestRequest(r *routing.Recipient) time.Time {
	var number int64
	for _, id := range r.Subscriptions {
		number = max(number, d.Requests[id])
	}
	return time.UnixMicro(number)
}

func (d *device) noteServed(r *routing.Recipient, s *sent) {
	s.Requests = nil
	for _, id := range r.Subscriptions {
		if number := d.Requests[id]; number != 0 {
			if s.Requests == nil {
				s.Requests = map[string]int64{}
			}
			s.Requests[id] = number
		}
	}
}
