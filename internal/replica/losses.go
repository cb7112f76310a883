package replica

import (
	"context"
	"slices"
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
	if err := cluster.Ensure(ctx, names.Source, own...); err != nil {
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

// watchLosses keeps the metrics of lost tables and of truncations in step with the ledger, to which other replicas and operators write.
// It also sees when a late inventory has caught up, since no batch may follow.
func (r *Replica) watchLosses(ctx context.Context, active *running) {
	env, ledger := active.env, loss.NewLedger(r.cfg.Names)
	caughtUp := func() bool {
		late, err := env.Lifecycle.CatchUp(ctx, active.followed, env.Cluster)
		return !late && err == nil
	}
	var lastTruncation time.Time
	for ok := true; ok; ok = kafka.Sleep(ctx, lossesInterval) {
		if ledger.Update(ctx, env.Cluster) != nil { // The processors report brokers that are away.
			continue
		}
		noted := ledger.Noted()
		for _, table := range loss.Tables(r.cfg.Names) {
			var latest time.Time
			for _, l := range noted {
				if l.Kind == loss.TableLost && l.Topic == table && l.At.After(latest) {
					latest = l.At
				}
			}
			r.metrics.TableLost(table, latest)
		}
		truncated := slices.DeleteFunc(noted, func(l loss.Loss) bool { return l.Kind != loss.Truncated })
		r.metrics.Truncations(len(truncated))
		if len(truncated) > 0 && !truncated[0].At.Equal(lastTruncation) {
			lastTruncation = truncated[0].At
			env.Lifecycle.Truncated()
		}
		env.Checkpoints.KeepEnds(ctx, false)
		if active.forwarder != nil {
			_ = env.Lateness.End(ctx, ledger, caughtUp) // It is tried again.
		}
	}
}
