package loss

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// stage is a consumer group that reads events, and its input.
type stage struct{ group, topic string }

// offsets reads the starts first, so that a commit in between can't look like a gap.
func (s stage) offsets(ctx context.Context, cluster *kafka.Cluster, input kafka.Topic) (starts map[kafka.Partition]int64, committed kadm.OffsetResponses, err error) {
	if starts, err = cluster.StartOffsets(ctx, kafka.PartitionsOf(s.topic, input.Partitions())...); err != nil {
		return nil, nil, err
	}
	committed, err = cluster.CommittedOffsets(ctx, s.group)
	return starts, committed, err
}

// lostInputs finds the partitions that start after their committed offset, and the offsets that were reset. A worker
// notes both, and none may be running.
func (l *Ledger) lostInputs(ctx context.Context, cluster *kafka.Cluster) ([]Loss, error) {
	names := l.names
	forwarder, split := names.Forwarder(true)
	found, err := cluster.Describe(ctx, names.Source, split, names.CacheInput())
	if err != nil {
		return nil, err
	}
	var lost []Loss
	for _, s := range []stage{{names.Group, names.Source}, {forwarder, split}, {names.CacheGroup(), names.CacheInput()}} {
		input := found[s.topic]
		if input.Partitions() == 0 {
			continue
		}
		starts, committed, err := s.offsets(ctx, cluster, input)
		if err != nil {
			return nil, err
		}
		for _, p := range kafka.PartitionsOf(s.topic, input.Partitions()) {
			if next, ok := committed.Lookup(p.Topic, p.Number); ok && next.At >= 0 && next.At < starts[p] {
				lost = append(lost, Loss{Kind: SourceExpired, Topic: p.Topic, Partition: p.Number, From: next.At, To: starts[p]})
			}
		}
		skipped, _, err := l.resets(ctx, cluster, s, input)
		if err != nil {
			return nil, err
		}
		lost = append(lost, skipped...)
	}
	return lost, nil
}
