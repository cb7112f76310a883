package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Readers counts the members of a group that have subscribed to a topic.
func (c *Cluster) Readers(ctx context.Context, group, topic string) (int, error) {
	described, err := DescribeGroup(ctx, c.admin, group)
	if !described.Settled() {
		return len(described.Members), err // Any of them may read it.
	}
	return len(described.Readers(topic)), err
}

// Group asks who is in a consumer group.
func (c *Cluster) Group(ctx context.Context, name string) (Group, error) {
	return DescribeGroup(ctx, c.admin, name)
}

// ForbiddenTopics is Group.ForbiddenTopics for this cluster's user.
func (c *Cluster) ForbiddenTopics(ctx context.Context, group Group) ([]string, error) {
	return group.ForbiddenTopics(ctx, c.client)
}

// Commit sets a group's offsets from outside it. It reports false if the brokers refuse because the group has members.
func (c *Cluster) Commit(ctx context.Context, group string, offsets kadm.Offsets) (bool, error) {
	answers, err := c.admin.CommitOffsets(ctx, group, offsets)
	switch err = cmp.Or(err, answers.Error()); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("commit the offsets of group %s: %w", group, err)
	}
	return true, nil
}

// Committed is a group's next offset in a partition, or 0 before its first commit.
func (c *Cluster) Committed(ctx context.Context, group string, partition Partition) (int64, error) {
	offsets, err := c.CommittedOffsets(ctx, group)
	offset, _ := offsets.Lookup(partition.Topic, partition.Number)
	return max(0, offset.At), err
}

// CommitAll is Commit for a group that never has members. It leaves out those of topics that are gone or forbidden.
func (c *Cluster) CommitAll(ctx context.Context, group string, offsets kadm.Offsets) error {
	committed, err := c.admin.CommitOffsets(ctx, group, offsets)
	committed.Each(func(one kadm.OffsetResponse) {
		if ReasonFor(one.Err) == "" {
			err = cmp.Or(err, one.Err)
		}
	})
	if err != nil {
		return fmt.Errorf("commit for the group %s: %w", group, err)
	}
	return nil
}

// CommittedOffsets gives all that a group has committed. A group that doesn't exist has committed nothing.
func (c *Cluster) CommittedOffsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}
