package delivery

import (
	"context"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Passed says that a group has committed its input up to some ends, and which topics still lack copies from before them.
type Passed struct {
	// behind has the topics for which such copies are held.
	behind map[string]bool
	// replays has the replays that each partition has started.
	replays []replays
}

// Delivered reports whether a topic has got all its copies from before the ends, and those of some replays.
func (p *Passed) Delivered(topic string, asked []Replay) bool {
	for _, started := range p.replays {
		for _, r := range asked {
			if started[r.Name] != r.Number {
				return false
			}
		}
	}
	return !p.behind[topic]
}

// AwaitEnd returns when a group has committed all that its input has now, and has delivered it to the topic needed,
// unless that is empty. heldTopic stores the group's cursors, and is empty if it has none.
func AwaitEnd(ctx context.Context, c *kafka.Cluster, group, input, heldTopic, needed string) (passed *Passed, err error) {
	found, err := c.Describe(ctx, input)
	if err == nil {
		err = found[input].Err
	}
	var ends map[kafka.Partition]int64
	if err == nil {
		ends, err = c.EndOffsets(ctx, kafka.PartitionsOf(input, found[input].Partitions())...)
	}
	if err == nil {
		err = kafka.Poll(ctx, func() (_ bool, err error) {
			passed, err = reached(ctx, c, group, heldTopic, ends)
			return passed != nil && !passed.behind[needed], err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("wait for the group %s to read %s: %w", group, input, err)
	}
	return passed, nil
}

// reached gives nil while the group's commits are short of the ends.
func reached(ctx context.Context, c *kafka.Cluster, group, heldTopic string, ends map[kafka.Partition]int64) (*Passed, error) {
	committed, err := c.CommittedOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	passed := &Passed{behind: map[string]bool{}}
	for p, end := range ends {
		offset, found := committed.Lookup(p.Topic, p.Number)
		if end == 0 && !found {
			continue
		}
		if !found || offset.At < 0 { // A partition whose records all expired unread has no commit.
			if starts, err := c.StartOffsets(ctx, p); err != nil || starts[p] < end {
				return nil, err
			}
			continue
		}
		if offset.At < end {
			return nil, nil
		}
		if heldTopic == "" {
			continue
		}
		saved, err := readCursors(ctx, c, heldTopic, offset.Metadata)
		if err != nil {
			return nil, err
		}
		for topic, h := range saved.cursors {
			passed.behind[topic] = passed.behind[topic] || h.Offset < end
		}
		passed.replays = append(passed.replays, saved.replays)
	}
	return passed, nil
}
