package kafka

import (
	"context"
	"errors"
	"fmt"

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

func (c *Cluster) reached(ctx context.Context, committed kadm.OffsetResponses, ends map[Partition]int64) (_ bool, err error) {
	for p, end := range ends {
		offset, found := committed.Lookup(p.Topic, p.Number)
		if (!found || offset.At < 0) && end > 0 { // A partition whose records all expired unread has no commit.
			var starts map[Partition]int64
			starts, err = c.StartOffsets(ctx, p)
			offset.At = starts[p]
		}
		if max(0, offset.At) < end {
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
