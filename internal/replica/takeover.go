package replica

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

// inheritRequestOffsets starts a new requests group where --group last committed on the subscription topic, so that the
// requests which NCMP consumed are not executed again.
//
// Replicas may do this at once. Each commits before it joins, and the brokers refuse a commit from outside once the group
// has a member. If the members have all left again, a late commit only repeats requests, which the registry recognizes.
func (r *Replica) inheritRequestOffsets(ctx context.Context, cluster *kafka.Cluster, checkpoints *loss.Checkpoints) error {
	if !r.cfg.Roles.Subscriptions {
		return nil
	}
	names := r.cfg.Names
	own, err := requestOffsets(ctx, cluster, names.RequestsGroup(), names.Subscription)
	if err != nil || len(own) > 0 {
		return err
	}
	inherited, err := requestOffsets(ctx, cluster, names.Group, names.Subscription)
	if err != nil {
		return err
	}
	// A group whose offsets have expired is not new, and goes on from its checkpoints unless NCMP has read further.
	for number, offset := range inherited[names.Subscription] {
		if next, err := checkpoints.Next(ctx, kafka.Partition{Topic: names.Subscription, Number: number}); err != nil {
			return err
		} else if next >= offset.At {
			inherited.Delete(names.Subscription, number)
		}
	}
	if len(inherited) == 0 {
		return nil
	}
	committed, err := cluster.Commit(ctx, names.RequestsGroup(), inherited)
	if committed {
		r.log.Info("requests are read from where the group last committed", "group", names.Group, "topic", names.Subscription)
	}
	return err
}

func requestOffsets(ctx context.Context, cluster *kafka.Cluster, group, topic string) (offsets kadm.Offsets, err error) {
	committed, err := cluster.CommittedOffsets(ctx, group)
	for partition, offset := range committed[topic] {
		if offset.Err != nil {
			return nil, fmt.Errorf("read the offsets of group %s: %w", group, offset.Err)
		}
		if offset.At >= 0 {
			offsets.AddOffset(topic, partition, offset.At, -1)
		}
	}
	return offsets, err
}
