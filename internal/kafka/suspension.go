package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Suspension describes a topic whose events are held.
type Suspension struct {
	Topic  string
	Reason string
	Since  time.Time
	Held   int64
}

// suspensions adds up the holds of many partitions, by topic.
type suspensions map[string]Suspension

func (s suspensions) add(topic string, h hold) {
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

// Suspensions lists the topics that this replica knows to be broken, with what its own partitions hold.
func (g *Group) Suspensions() []Suspension {
	all := suspensions{}
	for topic, f := range g.faults.current() {
		all.add(topic, hold{Reason: f.reason, Since: f.since})
	}
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	for _, partition := range g.progress.holds {
		for topic, h := range partition {
			all.add(topic, *h)
		}
	}
	return all.sorted()
}

// Suspensions lists what a group's last commits hold, on all replicas together.
func (c *Cluster) Suspensions(ctx context.Context, group, heldTopic string) ([]Suspension, error) {
	committed, err := c.admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	all := suspensions{}
	for _, offset := range committed.Sorted() {
		saved, err := c.readHolds(ctx, heldTopic, offset.Metadata)
		if err != nil {
			return nil, err
		}
		for topic, h := range saved.holds {
			all.add(topic, *h)
		}
	}
	return all.sorted(), nil
}
