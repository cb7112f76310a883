package delivery

import (
	"context"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Passed says that a group has committed its input up to some ends, and which topics still lack copies from before them.
type Passed struct {
	// Foreign is set if a commit is gone or is not a worker's, and so records may have been skipped.
	Foreign bool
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

// AwaitDelivery returns when a group has committed all that its input has now, and holds none of it back from the topic
// needed. heldTopic stores the group's cursors.
func AwaitDelivery(ctx context.Context, c *kafka.Cluster, group, input, heldTopic, needed string) (passed *Passed, err error) {
	ends, err := c.TopicEnds(ctx, input)
	if err != nil {
		return nil, err
	}
	err = kafka.Poll(ctx, func() (bool, error) {
		committed, err := c.AwaitOffsets(ctx, group, ends)
		if err != nil {
			return false, err
		}
		passed = &Passed{behind: map[string]bool{}}
		for p, end := range ends {
			commit := kafka.CommitOf(committed, p)
			passed.Foreign = passed.Foreign || end > 0 && !strings.HasPrefix(commit.Metadata, kafka.CommitMetadata)
			if commit.Next < 0 {
				continue
			}
			saved, err := readCursors(ctx, c, heldTopic, commit.Metadata)
			if err != nil {
				return false, err
			}
			for topic, h := range saved.cursors {
				passed.behind[topic] = passed.behind[topic] || h.Offset < end
			}
			passed.replays = append(passed.replays, saved.replays)
		}
		return !passed.behind[needed], nil
	})
	return passed, err
}
