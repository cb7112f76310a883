// Package forward makes the clients' copies of an event. Live events, held events and replays all pass through it.
package forward

import (
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

// Copier makes the copies of one event at a time, and reuses its memory.
type Copier struct {
	subscriptions *routing.Subscriptions
	names         topics.Names
	rule          keyrule.Rule

	event   notification.Event
	matcher match.Matcher
	topics  map[string]string // by client
	copies  []Copy
	keys    [][]byte
	admit   func(topic string, size int) bool
	// These are of the event at hand. withOrigin is made when a client first needs it.
	source, withOrigin *kafka.Record
	resolved           routing.Resolved
	hash               int32
}

// NewCopier makes a Copier for one goroutine.
func NewCopier(subscriptions *routing.Subscriptions, names topics.Names, rule keyrule.Rule) *Copier {
	c := &Copier{subscriptions: subscriptions, names: names, rule: rule, topics: map[string]string{}}
	c.matcher.Wanted = c.wanted
	return c
}

// Copy is a record for one client.
type Copy struct {
	Topic string
	// Content has its key and headers, and Hash picks its partition.
	Content *kafka.Record
	Value   []byte
	Hash    int32
}

// Result is what comes of one event.
type Result struct {
	routing.Resolved
	// Hash picks the event's partition.
	Hash int32
	// Copies is valid until the next event, and the values in it until Release.
	Copies []Copy
	// Gaps are the notices of what clients miss of the event. They are yet to be admitted.
	Gaps []Copy
	// Subscribed is set if any client gets a copy, now or later.
	Subscribed bool
	// Unreadable says why no client gets an event whose device has subscribers.
	Unreadable error
}

// Copies finds an event's device, and gives each of its subscribers what it subscribed to.
// It makes only the copies that admit allows, given their topic and about their size.
func (c *Copier) Copies(event *kafka.Record, admit func(topic string, size int) bool) Result {
	key := c.rule.Find(event)
	resolved := c.subscriptions.Resolve(key)
	c.copies, c.admit = c.copies[:0], admit
	c.source, c.withOrigin, c.resolved, c.hash = event, nil, resolved, PartitionHash(event, key)
	withheld := undecided(c.matcher.Counts)
	matched, err := c.matcher.Copies(resolved.Device, &c.event, event.Value)
	made := 0
	for _, one := range matched {
		if one.Value != nil {
			c.copies[made].Value = one.Value
			made++
		}
	}
	result := Result{Resolved: resolved, Hash: c.hash, Copies: c.copies, Subscribed: len(matched) > 0, Unreadable: err}
	if c.subscriptions.Streams().Active() && !resolved.Unsubscribed() {
		result.Gaps = c.gaps(err != nil, undecided(c.matcher.Counts) > withheld)
	}
	return result
}

// wanted adds a copy without its value, if it is admitted. A synced client is left to the device's owner.
func (c *Copier) wanted(client string, size int) bool {
	if _, synced := slices.BinarySearch(c.resolved.Synced, client); synced {
		return false
	}
	one := Copy{Topic: c.topic(client), Content: c.source, Hash: c.hash}
	if !c.admit(one.Topic, size) {
		return false
	}
	// The copies of a client with notices must be in one partition with those about the device, whatever their key.
	if streams := c.subscriptions.Streams(); streams.Active() && streams.Notices(client) {
		if c.withOrigin == nil {
			c.withOrigin = stream.WithOrigin(c.source, c.resolved.Handle)
		}
		one.Content, one.Hash = c.withOrigin, PartitionHash(c.source, c.resolved.Handle)
	}
	c.copies = append(c.copies, one)
	return true
}

// Release lets the copier reuse the memory of all the values that it has returned.
func (c *Copier) Release() { c.matcher.Release() }

// TakeCounts returns what matching has counted since the last call.
func (c *Copier) TakeCounts() (counts match.Counts) {
	counts, c.matcher.Counts = c.matcher.Counts, match.Counts{}
	return counts
}

func (c *Copier) topic(client string) string {
	const remembered = 20_000 // clients come and go
	topic, ok := c.topics[client]
	if !ok {
		if len(c.topics) >= remembered {
			clear(c.topics)
		}
		topic = c.names.ClientTopic(client)
		c.topics[client] = topic
	}
	return topic
}

// PartitionHash places an event by its cm-handle id. Events without one have no order, and are spread in stretches
// of 64 offsets, which keeps the batches large.
func PartitionHash(event *kafka.Record, handle []byte) int32 {
	switch {
	case len(handle) > 0:
		return kafka.Hash(handle)
	case event.Key != nil:
		return kafka.Hash(event.Key)
	}
	return int32((event.Offset>>6 + int64(event.Partition)) & 0xffffff)
}

// Prefetch makes the Copies of some events quicker, if they follow soon.
func (c *Copier) Prefetch(events []*kafka.Record) {
	for _, event := range events {
		c.keys = append(c.keys, event.Key)
	}
	c.subscriptions.Prefetch(c.keys)
	clear(c.keys)
	c.keys = c.keys[:0]
}
