package delivery

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Suspension describes a topic whose events are held.
type Suspension struct {
	Topic  string
	Reason string
	Since  time.Time
	Held   int64
}

// suspensions adds up the cursors of many partitions, by topic.
type suspensions map[string]Suspension

func (s suspensions) add(topic string, h cursor) {
	sum, seen := s[topic]
	if !seen || sum.Reason == reasonCatchingUp {
		sum.Topic, sum.Reason = topic, h.Reason
	}
	if !seen || h.Since.Before(sum.Since) {
		sum.Since = h.Since
	}
	sum.Held += h.Events
	s[topic] = sum
}

func (s suspensions) sorted() []Suspension {
	return slices.SortedFunc(maps.Values(s), func(a, b Suspension) int { return strings.Compare(a.Topic, b.Topic) })
}

// Suspensions lists the topics that some groups on this replica know to be broken, with what their own partitions hold.
func Suspensions(groups ...*Group) []Suspension {
	all := suspensions{}
	for _, g := range groups {
		for topic, f := range g.faults.current() {
			all.add(topic, cursor{Reason: f.reason, Since: f.since})
		}
		g.progress.mu.Lock()
		for _, partition := range g.progress.cursors {
			for topic, h := range partition {
				all.add(topic, *h)
			}
		}
		g.progress.mu.Unlock()
	}
	return all.sorted()
}

// ReadSuspensions lists what some groups' last commits hold, on all replicas together.
func ReadSuspensions(ctx context.Context, c *kafka.Cluster, heldTopic string, groups ...string) ([]Suspension, error) {
	all := suspensions{}
	for _, group := range groups {
		committed, err := c.CommittedOffsets(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, offset := range committed.Sorted() {
			saved, err := readCursors(ctx, c, heldTopic, offset.Metadata)
			if err != nil {
				return nil, err
			}
			for topic, h := range saved.cursors {
				all.add(topic, *h)
			}
		}
	}
	return all.sorted(), nil
}
