package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// The split topic is the record of whether splitting is on, and of how many partitions it has.
// Two ways from the source to a client at once would reorder events, so a replica runs only if
// its settings agree with the topic, and makes the topic only while nobody forwards.

// refused is an error that waiting won't mend: the settings would lose or reorder events.
type refused struct{ error }

func (r *Replica) prepareSplit(ctx context.Context, cluster *kafka.Cluster) error {
	names, want := r.cfg.Names, r.cfg.SplitPartitions
	// Members that were stopped a moment ago may stay listed for a session.
	for deadline := time.Now().Add(r.cfg.SessionTimeout + time.Second); ; {
		// The readers are counted first. One that is a splitter made the topic before it joined, so the topic is then found.
		var readers int
		var err error
		if want > 0 {
			if readers, err = cluster.Readers(ctx, names.Group, names.Source); err != nil {
				return err
			}
		}
		have, err := splitPartitions(ctx, cluster, r.cfg)
		switch {
		case err != nil:
			return err
		case have > 0 && have != want:
			return refused{fmt.Errorf("--split-partitions is %d, but %s has %d partitions, and its events must be forwarded first. "+
				"To change it: 1. run every replica with --split-partitions %d --notifications=false; "+
				"2. wait until `cmrelay status` shows no lag for the forwarder and no suspended client; "+
				"3. stop them all and delete the topic %s; 4. start them with the new setting",
				want, names.Split(), have, have, names.Split())}
		case want == 0:
			return nil
		case have > 0 || readers == 0:
			return r.ensureSplit(ctx, cluster, have > 0)
		case time.Now().After(deadline):
			return refused{fmt.Errorf("--split-partitions can't be turned on while %d workers of group %s forward %s directly. "+
				"To turn it on: 1. stop every replica that forwards; 2. start them with the new setting", readers, names.Group, names.Source)}
		}
		if !kafka.Sleep(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func splitPartitions(ctx context.Context, cluster *kafka.Cluster, cfg settings.Config) (int, error) {
	found, err := cluster.Describe(ctx, cfg.Names.Split())
	topic := found[cfg.Names.Split()]
	if err == nil && topic.Err != nil && topic.Fault() != kafka.ReasonMissing {
		err = fmt.Errorf("topic %s: %w", cfg.Names.Split(), topic.Err)
	}
	return topic.Partitions(), err
}

func (r *Replica) ensureSplit(ctx context.Context, cluster *kafka.Cluster, exists bool) error {
	names := r.cfg.Names
	topic := names.OwnSplit(r.cfg.SplitPartitions)
	if exists {
		return cluster.Ensure(ctx, names.Source, topic)
	}
	// The splitter takes over the group's commits, and with them the cursors of suspended clients.
	held, err := delivery.ReadSuspensions(ctx, cluster, names.Held(), names.Group)
	if err != nil {
		return err
	}
	if len(held) > 0 {
		return refused{fmt.Errorf("--split-partitions can't be turned on while events are held for %s. To turn it on: "+
			"1. run without it; 2. mend the topics, or delete the subscriptions, that `cmrelay client list` shows as suspended; "+
			"3. stop every replica once nothing is held; 4. start them with the new setting", held[0].Topic)}
	}
	// Held events are read again from this topic, so it keeps them as long as the source does, and a little more.
	if topic.Retention, err = cluster.Retention(ctx, names.Source); err != nil {
		return err
	}
	if topic.Retention > 0 {
		topic.Retention += time.Hour
	}
	return cluster.Ensure(ctx, names.Source, topic)
}
