// Package checker finds the events that a topic lost, repeated or got out of order.
//
// The load test, the benchmark, the e2e tests and the fault run all use it. Each works out for itself which events
// a topic must get. The package imports nothing of cmrelay, so that a bug in the product can't hide itself.
package checker

import (
	"math/bits"
	"slices"
)

// Event identifies the source record that a copy was made from.
type Event struct {
	ID int
	// Offset orders the events of one key as the source does. It need not be Kafka's own offset.
	Offset int64
}

// Arrival says how a copy relates to those that were read before it.
type Arrival int

const (
	// InOrder is the first copy of an event, read before any later event of its key.
	InOrder Arrival = iota
	// Reordered is the first copy of an event, read after a later event of its key.
	Reordered
	// Repeated is any further copy. It never counts as reordered, as at-least-once delivery resends whole batches.
	Repeated
)

// Topic checks the copies in one topic, whose record keys are of type K. It is not safe for concurrent use.
type Topic[K comparable] struct {
	blocks map[int]block // by id>>6
	newest map[K]Event
	lost   int
}

// block has a bit for each of 64 consecutive ids, so that millions of events take little memory.
type block struct{ expected, seen uint64 }

func locate(id int) (index int, bit uint64) { return id >> 6, 1 << (id & 63) }

// NewTopic starts the check of an empty topic.
func NewTopic[K comparable]() *Topic[K] {
	return &Topic[K]{blocks: map[int]block{}, newest: map[K]Event{}}
}

// Expect notes that the topic must get an event, which counts as lost until a copy is observed.
func (t *Topic[K]) Expect(id int) {
	index, bit := locate(id)
	b := t.blocks[index]
	if (b.expected|b.seen)&bit == 0 {
		t.lost++
	}
	t.blocks[index] = block{b.expected | bit, b.seen}
}

// Expects reports whether Expect was called for an event.
func (t *Topic[K]) Expects(id int) bool {
	index, bit := locate(id)
	return t.blocks[index].expected&bit != 0
}

// Observe checks the next copy that was read, whether it was expected or not.
func (t *Topic[K]) Observe(key K, e Event) Arrival {
	index, bit := locate(e.ID)
	b := t.blocks[index]
	if b.seen&bit != 0 {
		return Repeated
	}
	t.blocks[index] = block{b.expected, b.seen | bit}
	if b.expected&bit != 0 {
		t.lost--
	}
	if e.Offset < t.newest[key].Offset {
		return Reordered
	}
	t.newest[key] = e
	return InOrder
}

// Newest is the observed event of a key that has the highest offset.
func (t *Topic[K]) Newest(key K) Event { return t.newest[key] }

// LostCount is the length of Lost. It takes constant time, so it can be polled under load.
func (t *Topic[K]) LostCount() int { return t.lost }

// Lost lists, in ascending order, the ids of the expected events that were not observed.
func (t *Topic[K]) Lost() []int {
	var ids []int
	for index, b := range t.blocks {
		for missing := b.expected &^ b.seen; missing != 0; missing &= missing - 1 {
			ids = append(ids, index<<6+bits.TrailingZeros64(missing))
		}
	}
	slices.Sort(ids)
	return ids
}
