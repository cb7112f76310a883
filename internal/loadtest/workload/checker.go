package workload

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/loadtest/checker"
)

// Common stands for the common topic where a client's index is asked for.
const Common = -1

// Tally counts copies. All but Delivered are faults.
type Tally struct {
	Delivered int `json:"delivered"` // distinct copies that reached the right topic
	Lost      int `json:"lost"`      // expected and not seen, so far
	Repeated  int `json:"repeated"`
	Reordered int `json:"reordered"` // first seen after a later event of the same cm-handle
	Leaked    int `json:"leaked"`    // not for this client, or never sent
	Miscut    int `json:"miscut"`    // the wrong edits, or any other change to key, headers or value
}

func (t Tally) String() string {
	return fmt.Sprintf("%d copies delivered; %d lost, %d repeated, %d reordered, %d leaked, %d wrongly cut",
		t.Delivered, t.Lost, t.Repeated, t.Reordered, t.Leaked, t.Miscut)
}

// Err is nil if the tally keeps the guarantee of a mode. At-least-once may repeat.
func (t Tally) Err(exactlyOnce bool) error {
	if t.Lost+t.Reordered+t.Leaked+t.Miscut > 0 || exactlyOnce && t.Repeated > 0 {
		return fmt.Errorf("the deliveries are wrong: %s", t)
	}
	return nil
}

// Checker tells a checker for each topic what the workload must deliver there, and compares each copy with the
// bytes that it should have. Its events are numbered from 0. It is safe for concurrent use.
type Checker struct {
	workload *Workload

	mu       sync.Mutex
	inboxes  []inbox // the common topic's, then each client's
	sent     int
	sendings []sending
	tally    Tally // without Lost, which the topics count
	delays   Delays
	scratch  draft
}

// inbox is one topic that copies go to. Its keys are the cm-handles' indexes.
type inbox struct {
	*checker.Topic[int]
	ignored bool // its missing copies don't count as lost
}

// sending says when the events from first on were due. The zero time leaves them out of the delays.
type sending struct {
	first int
	due   time.Time
}

// NewChecker starts a run, with or without a common topic.
func (w *Workload) NewChecker(common bool) *Checker {
	c := &Checker{workload: w, inboxes: make([]inbox, 1+len(w.clients))}
	for i := range c.inboxes {
		c.inboxes[i].Topic = checker.NewTopic[int]()
	}
	c.inbox(Common).ignored = !common
	return c
}

func (c *Checker) inbox(client int) *inbox { return &c.inboxes[client-Common] }

// Expect announces the next count events before they are sent, and returns the number of the first.
// Their delay is counted from due, unless that is the zero time.
func (c *Checker) Expect(count int, due time.Time) (first int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first = c.sent
	c.sent += count
	c.sendings = append(c.sendings, sending{first, due})
	for number := first; number < c.sent; number++ {
		c.inbox(Common).Expect(number)
		for word, set := range c.workload.audiences[c.workload.handleOf(number)] {
			for ; set != 0; set &= set - 1 {
				c.inbox(word*64 + bits.TrailingZeros64(set)).Expect(number)
			}
		}
	}
	return first
}

// Excuse stops expecting copies for a client, whose topic is about to be taken away.
func (c *Checker) Excuse(client int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inbox(client).ignored = true
}

// Observe judges records that were read, in this order and at this time, from the topic of a client or Common.
func (c *Checker) Observe(client int, records []*kgo.Record, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		if !r.Attrs.IsControl() {
			c.judge(client, r, at)
		}
	}
}

func (c *Checker) judge(client int, r *kgo.Record, at time.Time) {
	number, ok := numberOf(r)
	if !ok || !c.inbox(client).Expects(number) {
		c.tally.Leaked++
		return
	}
	if !c.intact(client, number, r) {
		c.tally.Miscut++
	}
	switch c.inbox(client).Observe(c.workload.handleOf(number), checker.Event{ID: number, Offset: int64(number)}) {
	case checker.Repeated:
		c.tally.Repeated++
		return
	case checker.Reordered:
		c.tally.Reordered++
	}
	c.tally.Delivered++
	next := sort.Search(len(c.sendings), func(i int) bool { return c.sendings[i].first > number })
	if due := c.sendings[next-1].due; client != Common && !due.IsZero() {
		c.delays.add(at.Sub(due))
	}
}

func (c *Checker) intact(client, number int, got *kgo.Record) bool {
	keep := allBranches
	if client != Common {
		keep = c.workload.clients[client].branches
	}
	c.workload.write(&c.scratch, number, keep)
	want := &c.scratch.record
	return bytes.Equal(got.Key, want.Key) && bytes.Equal(got.Value, want.Value) &&
		slices.EqualFunc(got.Headers, want.Headers, func(a, b kgo.RecordHeader) bool {
			return a.Key == b.Key && bytes.Equal(a.Value, b.Value)
		})
}

// Tally counts the run so far. Copies still on their way count as lost.
func (c *Checker) Tally() Tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	tally := c.tally
	for _, in := range c.inboxes {
		if !in.ignored {
			tally.Lost += in.LostCount()
		}
	}
	return tally
}

// TakeDelays returns the delays of the clients' copies since the last call.
func (c *Checker) TakeDelays() Delays {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.delays
	c.delays = Delays{}
	return taken
}
