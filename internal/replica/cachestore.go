package replica

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/processor"
)

// checkpointInterval is how often the store notes that it is up to date. Each time writes a small file.
const checkpointInterval = time.Minute

// prepareCacheTopics makes those that are missing, and describes both.
func (r *Replica) prepareCacheTopics(ctx context.Context, cluster *kafka.Cluster) (map[string]kafka.Topic, error) {
	names, chosen := r.cfg.Names, r.cfg.CachePartitions
	partitions, err := cache.Partitions(ctx, cluster, names, chosen)
	if err != nil {
		return nil, err
	}
	if chosen > 0 && chosen != int(partitions) {
		detail, remedy := cache.OtherPartitions(names, partitions, chosen)
		r.log.Warn(detail + ": " + remedy)
	}
	if err := cluster.Ensure(ctx, cache.Topics(names, partitions)...); err != nil {
		return nil, err
	}
	found, err := cluster.Describe(ctx, names.CacheInput(), names.CacheTable())
	return found, errors.Join(err, found[names.CacheTable()].Err)
}

// openStore asks the brokers all that decides whether a kept folder can be trusted.
func (r *Replica) openStore(ctx context.Context, env processor.Env, topic kafka.Topic) (*cache.Store, error) {
	cluster, table := env.Cluster, cache.TableState{Topic: env.Names.CacheTable()}
	if topic.ID != [16]byte{} {
		table.ID = hex.EncodeToString(topic.ID[:])
	}
	partitions := kafka.PartitionsOf(table.Topic, topic.Partitions())
	starts, err := cluster.StartOffsets(ctx, partitions...)
	if err != nil {
		return nil, err
	}
	ends, err := cluster.EndOffsets(ctx, partitions...)
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		table.Starts, table.Ends = append(table.Starts, starts[partition]), append(table.Ends, ends[partition])
	}
	if table.Tombstones, err = cluster.TombstoneRetention(ctx, table.Topic); err != nil {
		return nil, err
	}
	table.RowAt = func(partition int32, offset int64) (key string, value []byte, found bool, err error) {
		got, err := cluster.Reader(partitions[partition]).Read(ctx, offset, 0)
		if len(got.Records) == 0 || got.Records[0].Offset != offset {
			return "", nil, false, err
		}
		return string(got.Records[0].Key), got.Records[0].Value, true, nil
	}
	unrepaired := func() bool { return len(env.Goka.StaleRows(table.Topic)) > 0 }
	return cache.OpenStore(r.cfg.StateDir, table, unrepaired, r.log)
}

// checkpoints keeps the store's folder from growing too old to be trusted.
func checkpoints(ctx context.Context, env processor.Env, store *cache.Store) error {
	table := follow.Tables{store.Table(env.Names)}
	for {
		// The view reports brokers that are away.
		if asked := time.Now(); table.CatchUp(ctx, env.Cluster) == nil {
			if err := store.Checkpoint(asked); err != nil {
				return err
			}
		}
		if !kafka.Sleep(ctx, checkpointInterval) {
			return nil
		}
	}
}
