package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
)

// Consumer is a consumer group that has committed offsets of a client's topic.
type Consumer struct {
	Group string
	Lag   int64
}

// Consumers lists those that this user may describe, the least behind first.
func Consumers(ctx context.Context, cluster *kafka.Cluster, topic string) (consumers []Consumer, err error) {
	groups, err := cluster.Admin().ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the consumer groups: %w", err)
	}
	span, err := records.SpanOf(ctx, cluster.Admin(), topic)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	for group, committed := range cluster.Admin().FetchManyOffsets(ctx, groups.Groups()...) {
		partitions := progressIn(span, committed.Fetched[topic])
		if !slices.ContainsFunc(partitions, func(p Partition) bool { return p.Committed != nil }) {
			continue
		}
		one := Consumer{Group: group}
		for _, p := range partitions {
			one.Lag += p.Lag
		}
		consumers = append(consumers, one)
	}
	slices.SortFunc(consumers, func(a, b Consumer) int { return cmp.Or(cmp.Compare(a.Lag, b.Lag), strings.Compare(a.Group, b.Group)) })
	return consumers, ctx.Err()
}
