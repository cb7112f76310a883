package loss

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// expiredInputs finds the partitions that start after their committed offset. A worker notes such a
// gap when it gets there, and none may be running.
func expiredInputs(ctx context.Context, cluster *kafka.Cluster, names topics.Names) ([]Loss, error) {
	forwarder, split := names.Forwarder(true)
	found, err := cluster.Describe(ctx, names.Source, split, names.CacheInput())
	if err != nil {
		return nil, err
	}
	var expired []Loss
	for _, input := range []struct{ group, topic string }{{names.Group, names.Source}, {forwarder, split}, {names.CacheGroup(), names.CacheInput()}} {
		partitions := kafka.PartitionsOf(input.topic, found[input.topic].Partitions())
		if len(partitions) == 0 {
			continue
		}
		// The starts are read first, so that a commit in between can't look like a gap.
		starts, err := cluster.StartOffsets(ctx, partitions...)
		if err != nil {
			return nil, err
		}
		committed, err := cluster.CommittedOffsets(ctx, input.group)
		if err != nil {
			return nil, err
		}
		for _, p := range partitions {
			if next, ok := committed.Lookup(p.Topic, p.Number); ok && next.At >= 0 && next.At < starts[p] {
				expired = append(expired, Loss{Kind: SourceExpired, Topic: p.Topic, Partition: p.Number, From: next.At, To: starts[p]})
			}
		}
	}
	return expired, nil
}
