package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// AwaitOffsets returns a group's commits once they have reached some offsets. It waits for brokers that are away.
func (c *Cluster) AwaitOffsets(ctx context.Context, group string, ends map[Partition]int64) (committed kadm.OffsetResponses, err error) {
	err = Poll(ctx, func() (done bool, err error) {
		if committed, err = c.CommittedOffsets(ctx, group); err == nil {
			done, err = c.reached(ctx, committed, ends)
		}
		if errors.Is(err, kerr.GroupAuthorizationFailed) || ReasonFor(err) != "" {
			return false, err
		}
		return done, nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the group %s: %w", group, err)
	}
	return committed, nil
}

func (c *Cluster) reached(ctx context.Context, committed kadm.OffsetResponses, ends map[Partition]int64) (bool, error) {
	next := map[Partition]int64{}
	for p, end := range ends {
		offset := max(0, CommitOf(committed, p).Next)
		if CommitOf(committed, p).Next < 0 && end > 0 { // A partition whose records all expired unread has no commit.
			starts, err := c.StartOffsets(ctx, p)
			if err != nil {
				return false, err
			}
			offset = starts[p]
		}
		if offset != end {
			next[p] = offset
		}
	}
	// After a truncation, an end may never be reached, and a commit past the end means that the group has yet to notice.
	now, err := c.EndOffsets(ctx, slices.Collect(maps.Keys(next))...)
	for p, offset := range next {
		if err != nil || offset < min(ends[p], now[p]) || offset > now[p] {
			return false, err
		}
	}
	return true, nil
}

// AwaitCommitted returns when a group has committed a record that was written.
func (c *Cluster) AwaitCommitted(ctx context.Context, group string, record *Record) error {
	_, err := c.AwaitOffsets(ctx, group, map[Partition]int64{{record.Topic, record.Partition}: record.Offset + 1})
	return err
}

// AwaitEnd returns when a group has committed all that a topic has now.
func (c *Cluster) AwaitEnd(ctx context.Context, group, topic string) error {
	ends, err := c.TopicEnds(ctx, topic)
	if err == nil {
		_, err = c.AwaitOffsets(ctx, group, ends)
	}
	return err
}
