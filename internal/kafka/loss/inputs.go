package loss

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// stage is a consumer group that reads events, and its input.
type stage struct{ group, topic string }

func stages(names topics.Names) []stage {
	forwarder, split := names.Forwarder(true)
	return []stage{{names.Group, names.Source}, {forwarder, split}, {names.CacheGroup(), names.CacheInput()}}
}

// offsets gives where a stage would go on. It reads the starts first, so that a commit in between can't look like a gap.
func (l *Ledger) offsets(ctx context.Context, cluster *kafka.Cluster, s stage, input kafka.Topic) (map[kafka.Partition]int64, map[kafka.Partition]kafka.Commit, error) {
	starts, err := cluster.StartOffsets(ctx, kafka.PartitionsOf(s.topic, input.Partitions())...)
	if err != nil {
		return nil, nil, err
	}
	committed, err := cluster.CommittedOffsets(ctx, s.group)
	commits := map[kafka.Partition]kafka.Commit{}
	for p := range starts {
		commits[p] = l.complete(p, input, kafka.CommitOf(committed, p))
	}
	return starts, commits, err
}

// eachStage visits those whose input exists.
func (l *Ledger) eachStage(ctx context.Context, cluster *kafka.Cluster, visit func(s stage, input kafka.Topic) error) error {
	found, err := cluster.Describe(ctx, l.names.Source, l.names.Split(), l.names.CacheInput())
	for _, s := range stages(l.names) {
		if err == nil && found[s.topic].Partitions() > 0 {
			err = visit(s, found[s.topic])
		}
	}
	return err
}

// lostInputs finds the partitions that start after their committed offset, and the offsets that were reset. A worker
// notes both, and none may be running.
func (l *Ledger) lostInputs(ctx context.Context, cluster *kafka.Cluster) (lost []Loss, err error) {
	err = l.eachStage(ctx, cluster, func(s stage, input kafka.Topic) error {
		starts, commits, err := l.offsets(ctx, cluster, s, input)
		if err != nil {
			return err
		}
		for _, p := range kafka.PartitionsOf(s.topic, input.Partitions()) {
			if next := commits[p].Next; next >= 0 && next < starts[p] {
				lost = append(lost, Loss{Kind: SourceExpired, Topic: p.Topic, Partition: p.Number, From: next, To: starts[p]})
			}
		}
		skipped, _, err := l.resets(ctx, cluster, s, input)
		lost = append(lost, skipped...)
		return err
	})
	return lost, err
}
