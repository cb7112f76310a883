package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Message is one record of a client's topic: some changes, a part of a snapshot, or a notice.
type Message struct {
	// CmHandle is the device's id. For a client without notices it is the event's key, whatever that is.
	CmHandle string
	Edits    []Edit
	// Part and Parts number the records of a snapshot, from 1, and are 0 otherwise.
	// The first replaces the device's tree, and the others merge into it.
	Part, Parts int
	// Notice is set for a notice, which has no edits.
	Notice *Notice
	// Repeat is set for changes that are no newer than some that this Reader has had for the device, as after a crash
	// or in a replay. Only a client with notices can tell.
	Repeat bool
	// Err says why the record, or an edit's value, is unreadable.
	Err error

	Partition int32
	Offset    int64
	Time      time.Time
}

// Edit is one change in a YANG patch.
type Edit struct {
	// Operation and Target are as the device wrote them.
	Operation, Target string
	// Value is nil if there is none. JSON that came inside a string is taken out of it.
	Value json.RawMessage
	// Where and Point place an entry in a list that the user orders.
	Where, Point string
}

// NoticeKind is what a notice tells.
type NoticeKind string

// The kinds of notice.
const (
	Synced        NoticeKind = "synced"         // the snapshots or the replay that were asked for are written
	Gap           NoticeKind = "gap"            // the client may have missed something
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
	// RequestID is that of the latest request that a Synced notice answers. It answers the earlier ones too.
	RequestID string
	// Missing lists the devices without a snapshot. A long list is cut short, and MissingCount counts all.
	Missing      []string
	MissingCount int
}

// Reader reads the committed records of a client's topic, each device's in order. It joins no consumer group, and
// serves one goroutine.
type Reader struct {
	client   *Client
	follower *records.Follower
	buffer   []*kafka.Record
	event    notification.Event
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
	if notice, is, err := stream.ReadNotice(record); is {
		if m.CmHandle, m.Err = notice.Handle, err; err == nil {
			m.Notice = new(noticeOf(notice))
		}
		return m
	}
	if origin, handle, ok := stream.ReadOrigin(record); ok {
		if m.CmHandle, m.Repeat = handle, r.origins[handle].Has(origin); !m.Repeat {
			r.origins[handle] = r.origins[handle].With(origin)
		}
	}
	m.Part, m.Parts = stream.ReadSnapshot(record)
	if m.Err = r.event.Scan(record.Value); m.Err == nil {
		m.Edits, m.Err = editsOf(&r.event)
	}
	return m
}

func noticeOf(n stream.Notice) Notice {
	return Notice{
		Kind: NoticeKind(n.Notice), SubscriptionID: n.Subscription, CmHandle: n.Handle, Reason: string(n.Reason),
		RequestID: n.RequestID, Missing: n.Missing, MissingCount: max(n.MissingCount, len(n.Missing)),
	}
}

func editsOf(event *notification.Event) (edits []Edit, fault error) {
	var reader tree.EditReader
	for i := range event.Edits() {
		read, err := reader.Read(event, i)
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("edit %d: %w", i+1, err))
		}
		// The event's memory is used again for the next one.
		edit := Edit{Operation: strings.Clone(read.Operation), Target: strings.Clone(read.Target), Where: strings.Clone(read.Where), Point: strings.Clone(read.Point)}
		if read.Value != jsontree.None {
			edit.Value = json.RawMessage(read.Tree.Raw(read.Value))
		}
		edits = append(edits, edit)
	}
	return edits, fault
}
