package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Readers counts the members of a group that have subscribed to a topic.
func (c *Cluster) Readers(ctx context.Context, group, topic string) (int, error) {
	described, err := c.admin.DescribeGroups(ctx, group)
	if err = errors.Join(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, fmt.Errorf("describe the group %s: %w", group, err)
	}
	var readers int
	for _, member := range described[group].Members {
		// In a rebalance the broker doesn't tell what members read.
		if joined, ok := member.Join.AsConsumer(); !ok || len(joined.Topics) == 0 || slices.Contains(joined.Topics, topic) {
			readers++
		}
	}
	return readers, nil
}

// Committed is a group's next offset in a partition, or 0 before its first commit.
func (c *Cluster) Committed(ctx context.Context, group string, partition Partition) (int64, error) {
	offsets, err := c.CommittedOffsets(ctx, group)
	offset, _ := offsets.Lookup(partition.Topic, partition.Number)
	return max(0, offset.At), err
}

// AwaitCommitted returns when a group has committed a record that was written.
func (c *Cluster) AwaitCommitted(ctx context.Context, group string, record *Record) error {
	for {
		next, err := c.Committed(ctx, group, Partition{record.Topic, record.Partition})
		if next > record.Offset {
			return nil
		}
		if errors.Is(err, kerr.GroupAuthorizationFailed) || !Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("wait for the group %s: %w", group, cmp.Or(ctx.Err(), err))
		}
	}
}

// CommittedOffsets gives all that a group has committed. A group that doesn't exist has committed nothing.
func (c *Cluster) CommittedOffsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}
