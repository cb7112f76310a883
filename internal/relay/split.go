package relay

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// refused is an error that waiting won't mend: the settings would lose or reorder events.
type refused struct{ error }

func (r *Relay) prepareSplit(ctx context.Context, cluster *kafka.Cluster) error {
	if r.cfg.SplitPartitions == 0 {
		return nil
	}
	return cluster.Ensure(ctx, kafka.OwnTopic{Name: r.cfg.Names.Split(), Partitions: int32(r.cfg.SplitPartitions), Exact: true, Retention: week})
}
