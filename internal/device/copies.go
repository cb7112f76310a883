package device

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

// What a client is owed is known only to the worker. So a summary of its copy has the worker take a look after a commit,
// and does the counting elsewhere.

// looksAtOnce bounds the looks that wait for the worker. The asker of one more repeats its request.
const looksAtOnce = 16

// Copy is what the owners know of a synced client's copy, beside the devices that it lacks.
type Copy struct {
	// AsOf is a time before which every change has been written to the client's topic. It is zero if none is known.
	AsOf time.Time `json:"asOf,omitzero"`
	// Owed counts the devices that are yet to be brought up to date for any of the client's subscriptions, and Loading
	// those whose first load is under way.
	Owed    int `json:"owed,omitempty"`
	Loading int `json:"loading,omitempty"`
	// Gap is the last one that the client was told.
	Gap Gap `json:"gap,omitzero"`
}

// Gap is a notice of that kind. Handle is empty if it concerns all devices.
type Gap struct {
	At     time.Time     `json:"at"`
	Reason stream.Reason `json:"reason"`
	Handle string        `json:"cmHandle,omitempty"`
}

func (c *Copy) add(part Copy, first bool) {
	if first || part.AsOf.Before(c.AsOf) {
		c.AsOf = part.AsOf
	}
	c.Owed, c.Loading = c.Owed+part.Owed, c.Loading+part.Loading
	c.noteGap(part.Gap)
}

func (c *Copy) noteGap(gap Gap) {
	if gap.At.After(c.Gap.At) {
		c.Gap = gap
	}
}

// told is what a partition remembers of its clients, for summaries alone.
type told struct {
	gaps map[string]Gap       // by subscription, of single devices
	asOf map[string]time.Time // by client
}

func newTold() told { return told{map[string]Gap{}, map[string]time.Time{}} }

// keepGaps takes them from the devices of a batch that is committed. A new owner's first sweep brings every device by.
func (p *partition) keepGaps() {
	known := len(p.told.gaps)
	for handle, d := range p.devices {
		for _, s := range d.sent {
			for _, id := range s.Notified {
				if at := timeOf(s.LastGap.Since); !at.IsZero() && at.After(p.told.gaps[id].At) {
					p.told.gaps[id] = Gap{at, s.LastGap.Reason, handle}
				}
			}
		}
	}
	if len(p.told.gaps) > known {
		maps.DeleteFunc(p.told.gaps, func(id string, _ Gap) bool { return p.streams.Serial(id) == "" })
	}
}

// look asks the worker for what each of its partitions knows of some subscriptions of a client.
type look struct {
	client        string
	subscriptions []stream.Subscription
	answer        chan map[*partition]seen
}

type seen struct {
	Copy
	unsure map[string]State
}

// answerLooks must follow a commit, when nothing is in hand.
func (o *Owner) answerLooks() {
	for len(o.reads.looks) > 0 {
		one, parts := <-o.reads.looks, map[*partition]seen{}
		for _, p := range o.partitions {
			if !p.unswept && len(p.everything.items) == 0 {
				parts[p] = p.see(one)
			}
		}
		one.answer <- parts
		o.barriers.want(o.barriers.next()) // With that, the next look finds a later AsOf.
	}
}

func (p *partition) see(one look) (found seen) {
	if work := p.clients[one.client]; work != nil {
		found.Owed, found.Loading = len(work.queue.items)+len(work.waiting)+len(work.nextBatch), len(work.loading)
		found.unsure = maps.Clone(work.unsure)
	}
	maps.DeleteFunc(p.told.asOf, func(client string, _ time.Time) bool { return !p.streams.Notices(client) })
	if found.Owed == 0 && len(p.changed.items) == 0 && p.passedFor(one.client, replaysOf(p.streams.Of(one.client))...) != 0 {
		p.told.asOf[one.client] = p.passed.began.UTC()
	}
	found.AsOf = p.told.asOf[one.client]
	for _, s := range one.subscriptions {
		if gap := p.told.gaps[s.ID]; gap.At.After(s.Created) {
			found.noteGap(gap)
		}
		if p.number == 0 {
			if row := p.announcer.rows[one.client].Subscriptions[s.ID]; row.Serial == s.Serial {
				found.noteGap(Gap{At: timeOf(row.LastGap.Since), Reason: row.LastGap.Reason})
			}
		}
	}
	return found
}

// copySummaries has one for each partition that is swept, if the worker answers in time.
func (o *Owner) copySummaries(ctx context.Context, scope Scope) map[int32]Summary {
	parts := map[int32]Summary{}
	if len(o.owned()) == 0 {
		return parts
	}
	one := look{scope.Client, scope.Subscriptions(o.streams), make(chan map[*partition]seen, 1)}
	select {
	case o.reads.looks <- one:
	default:
		return parts
	}
	select {
	case answer := <-one.answer:
		for p, found := range answer {
			parts[p.number] = p.summaryOf(found, scope, one.subscriptions)
		}
	case <-time.After(ownerPatience):
	case <-ctx.Done():
	}
	return parts
}

// summaryOf counts the devices as "synced" and "current" do. Any goroutine may call it.
func (p *partition) summaryOf(found seen, scope Scope, subscriptions []stream.Subscription) Summary {
	s := newSummary()
	s.Copy = found.Copy
	for handle, state := range found.unsure {
		r := p.streams.Device(handle).Recipient(scope.Client)
		if r == nil || !slices.ContainsFunc(subscriptions, func(one stream.Subscription) bool { return slices.Contains(r.Notified, one.ID) }) {
			continue
		}
		if s.Devices[state]++; handle > scope.After {
			s.noteExample(handle, p.list.statusOf(handle), scope)
		}
	}
	return s
}

// statusOf gives no times for a synced tree.
func (l *list) statusOf(handle string) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch one, found := l.trees[handle]; {
	case !found:
		return Status{State: Unloaded}
	case one.status != nil:
		return *one.status
	}
	return Status{State: Synced}
}
