package replica

import (
	"context"
	"maps"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

const lossesInterval = 2 * time.Second

// ensureOwn makes our topics, and notes a table that had to be made again before anything is forwarded without its rows.
func (r *Replica) ensureOwn(ctx context.Context, cluster *kafka.Cluster, own []kafka.OwnTopic) error {
	names := r.cfg.Names
	// What an earlier try saw is kept, in case the ledger was deleted too, or that try failed after making the tables.
	if r.tables == nil {
		found, err := cluster.Describe(ctx, loss.Tables(names)...)
		if err != nil {
			return err
		}
		r.tables = found
	}
	if err := cluster.Ensure(ctx, own...); err != nil {
		return err
	}
	ledger, err := loss.Read(ctx, r.cfg.Connection, names)
	if err != nil {
		return err
	}
	lost, err := ledger.NoteTables(ctx, cluster, r.tables)
	if err != nil {
		return err
	}
	for _, l := range lost {
		r.log.Error("a table was lost: "+l.Remedy(names), "topic", l.Topic, "detail", l.Describe(names))
	}
	r.tables, err = cluster.Describe(ctx, loss.Tables(names)...)
	return err
}

// watchLosses keeps the metric of lost tables in step with the ledger, to which other replicas and operators write.
func (r *Replica) watchLosses(ctx context.Context, cluster *kafka.Cluster) {
	var read map[kafka.Partition]int64
	for ok := true; ok; ok = kafka.Sleep(ctx, lossesInterval) {
		ends, err := cluster.EndOffsets(ctx, kafka.Partition{Topic: r.cfg.Names.Losses()})
		if err != nil || maps.Equal(ends, read) { // The processors report brokers that are away.
			continue
		}
		ledger, err := loss.Read(ctx, r.cfg.Connection, r.cfg.Names)
		if err != nil {
			continue
		}
		read = ends
		for _, table := range loss.Tables(r.cfg.Names) {
			var latest time.Time
			for _, l := range ledger.Noted() {
				if l.Kind == loss.TableLost && l.Topic == table && l.At.After(latest) {
					latest = l.At
				}
			}
			r.metrics.TableLost(table, latest)
		}
	}
}
