package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/mirror"
)

// Message is one record of a client's topic: some changes, a part of a snapshot, or a notice.
type Message struct {
	// CmHandle is the device's id. For a client without notices it is the event's key, whatever that is.
	CmHandle string
	// AlternateID is the device's, if it has one. A copy of the device's own event may lack it.
	AlternateID string
	Edits       []Edit
	// Part and Parts number the records of a snapshot, from 1, and are 0 otherwise.
	// The first replaces the device's tree, and the others add to it.
	Part, Parts int
	// Stale says why a snapshot may differ from its device: "unloaded" if cmrelay has yet to load the device's data, and
	// else the reason for which its tree is stale, such as "expired".
	Stale string
	// Repair is "load" for the changes that a new load of the device's data has brought.
	Repair string
	// Notice is set for a notice, which has no edits.
	Notice *Notice
	// Repeat is set for a device's own event that is no newer than one that this Reader has had, as after a crash or in a
	// replay. Only a client with notices can tell. Edits with a Path never repeat.
	Repeat bool
	// Err says why the record, or an edit's value, is unreadable.
	Err error

	Partition int32
	Offset    int64
	Time      time.Time
}

// Edit is one change in a YANG patch. With SyncOnStart it says how the client's part of the tree changed, and has a
// Path. Otherwise it is as the device wrote it.
type Edit struct {
	Operation, Target string
	// Path leads to the same node as Target. It is empty for the root, and nil for a device's own edit.
	Path []Step
	// Value is nil if there is none. JSON that came inside a string is taken out of it.
	Value json.RawMessage
	// OldValue is what the client held there, in the form of Value. It is nil for a create, and without OldValues.
	OldValue json.RawMessage
	// Where and Point are a device's own, and place an entry in a list that the user orders.
	Where, Point string
}

// Step is one step of a path into a device's tree.
type Step struct {
	// Member is the name of an object's member, as the snapshot spells it.
	Member string
	// Keys, if there are any, pick the entry of that array which has these leaves.
	Keys map[string]json.RawMessage
}

// NoticeKind is what a notice tells.
type NoticeKind string

// The kinds of notice.
const (
	Synced        NoticeKind = "synced"         // the snapshots or the replay that were asked for are written
	Current       NoticeKind = "current"        // a heartbeat: every change from before AsOf is written
	Gap           NoticeKind = "gap"            // the client may have missed something
	Repaired      NoticeKind = "repaired"       // a stale device has been loaded, and the difference is written
	DeviceRemoved NoticeKind = "device-removed" // a device has left the subscription
	Ended         NoticeKind = "ended"          // the subscription is over
)

// Notice tells a client about its subscription.
type Notice struct {
	Kind           NoticeKind
	SubscriptionID string
	// CmHandle is set if the notice is about one device. Any other comes once on every partition.
	CmHandle string
	// Reason is the cause of a gap or an end.
	Reason string
	// StaleGap is set for a gap that cmrelay's own tree shares. A resync won't help, and [Repaired] follows its next load.
	StaleGap bool
	// RequestID is that of the latest request that a Synced notice answers. It answers the earlier ones too.
	RequestID string
	// Missing lists the devices without a snapshot, and Stale those whose trees are stale. A long list is cut short, and
	// the counts have all. A Current notice has only the counts.
	Missing, Stale           []string
	MissingCount, StaleCount int
	// AsOf is the time before which every change has been written. Synced and Current notices have it.
	AsOf time.Time
}

// Reader reads the committed records of a client's topic, each device's in order. It joins no consumer group, and
// serves one goroutine.
type Reader struct {
	client   *Client
	follower *records.Follower
	buffer   []*kafka.Record
	origins  map[string]stream.Origins
}

// Read opens the topic of the client with a name, at its first record since a time. The zero time is its start.
func (c *Client) Read(ctx context.Context, name string, since time.Time) (*Reader, error) {
	follower, err := records.Follow(ctx, c.conn, c.names.ClientTopic(name), records.Range{Since: since})
	if err != nil {
		return nil, err
	}
	return &Reader{client: c, follower: follower, origins: map[string]stream.Origins{}}, nil
}

// Close ends the reader's connections.
func (r *Reader) Close() { r.follower.Close() }

// Next waits for a message, and fails only when ctx ends. It logs other faults and tries again. If the topic was made
// again, or records expired unread, it gives a [Gap] notice of its own, which has no subscription's id.
func (r *Reader) Next(ctx context.Context) (Message, error) {
	for len(r.buffer) == 0 {
		var err error
		switch r.buffer, err = r.follower.Poll(ctx); {
		case len(r.buffer) == 0 && ctx.Err() != nil && !records.Interrupted(err):
			return Message{}, ctx.Err()
		case errors.Is(err, records.ErrRecreated):
			return Message{Notice: &Notice{Kind: Gap, Reason: string(stream.TopicRecreated)}}, nil
		case errors.Is(err, records.ErrMissed):
			return Message{Notice: &Notice{Kind: Gap, Reason: string(stream.Expired)}}, nil
		case err != nil:
			r.client.log.Warn("the client's topic was not read", "error", err)
		}
	}
	record := r.buffer[0]
	r.buffer[0], r.buffer = nil, r.buffer[1:]
	return r.message(record), nil
}

func (r *Reader) message(record *kafka.Record) Message {
	m := Message{CmHandle: string(record.Key), Partition: record.Partition, Offset: record.Offset, Time: record.Timestamp}
	m.AlternateID = stream.Header(record, stream.AlternateIDHeader)
	if notice, is, err := stream.ReadNotice(record); is {
		if m.CmHandle, m.Err = notice.Handle, err; err == nil {
			m.Notice = new(noticeOf(notice))
		}
		return m
	}
	edits, err := mirror.ReadEdits(record.Value)
	m.Edits, m.Err = editsOf(edits), err
	if origin, handle, ok := stream.ReadOrigin(record); ok {
		seen := r.origins[handle].Has(origin)
		if m.CmHandle, m.Repeat = handle, seen && !mirror.Exact(edits); !seen {
			r.origins[handle] = r.origins[handle].With(origin)
		}
	} else { // A copy keeps its event's headers, which must not pass for cmrelay's.
		m.Part, m.Parts = stream.ReadSnapshot(record)
		m.Stale, m.Repair = stream.Header(record, stream.StaleHeader), stream.Header(record, stream.RepairHeader)
	}
	return m
}

func noticeOf(n stream.Notice) Notice {
	return Notice{
		Kind: NoticeKind(n.Notice), SubscriptionID: n.Subscription, CmHandle: n.Handle, Reason: string(n.Reason),
		RequestID: n.RequestID, Missing: n.Missing, MissingCount: max(n.MissingCount, len(n.Missing)),
		StaleGap: n.StaleGap, Stale: n.Stale, StaleCount: max(n.StaleCount, len(n.Stale)), AsOf: n.AsOf,
	}
}

func editsOf(inner []mirror.Edit) (edits []Edit) {
	for _, e := range inner {
		edits = append(edits, Edit{
			Operation: e.Operation, Target: e.Target, Path: pathOf(e.Path), Value: e.Value, OldValue: e.OldValue, Where: e.Where, Point: e.Point,
		})
	}
	return edits
}

func pathOf(inner []mirror.Step) []Step {
	if inner == nil {
		return nil
	}
	steps := make([]Step, len(inner))
	for i, step := range inner {
		if steps[i].Member = step.Member; step.Keys != nil {
			steps[i].Keys = map[string]json.RawMessage{}
		}
		for _, key := range step.Keys {
			steps[i].Keys[key.Name] = key.Value
		}
	}
	return steps
}
