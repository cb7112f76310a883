package web

import (
	"context"
	"time"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/processor"
)

const statsWait = time.Second

// processorStats puts the delivery loop's figures in place of goka's, which sees one message for a run of
// records, none of the forwarder's copies, and no partition's end.
func (g gokaPages) processorStats(ctx context.Context, p processor.Processor) *goka.ProcessorStats {
	ctx, cancel := context.WithTimeout(ctx, statsWait)
	defer cancel()
	stats, written := p.Goka.StatsWithContext(ctx), p.Group.Written()
	seen, lags := stats.Group, g.replica.TableLags(ctx)
	for topic, view := range stats.Lookup {
		correctView(view, topic, lags)
	}
	stats.Group = map[int32]*goka.PartitionProcStats{}
	for number, progress := range p.Group.Progress() {
		partition := &goka.PartitionProcStats{Now: time.Now(), Output: map[string]*goka.OutputStats{}}
		if seen[number] != nil {
			partition.TableStats = seen[number].TableStats
			correctTable(partition.TableStats, 0) // Only its owner writes it.
		}
		partition.Input = map[string]*goka.InputStats{p.Group.Topic(): {
			Count: uint(progress.Read.Records), Bytes: int(progress.Read.Bytes),
			OffsetLag: progress.Lag, LastOffset: max(0, progress.Committed-1), Delay: progress.Delay,
		}}
		// Output isn't counted by input partition. The page shows only sums and means, so one partition carries it all.
		for topic, volume := range written {
			if partition.Output[topic] = new(goka.OutputStats); len(stats.Group) == 0 {
				*partition.Output[topic] = goka.OutputStats{Count: uint(volume.Records), Bytes: int(volume.Bytes)}
			}
		}
		stats.Group[number] = partition
	}
	return stats
}

func (g gokaPages) viewStats(ctx context.Context, view *goka.View) *goka.ViewStats {
	ctx, cancel := context.WithTimeout(ctx, statsWait)
	defer cancel()
	stats := view.Stats(ctx)
	correctView(stats, view.Topic(), g.replica.TableLags(ctx))
	return stats
}

// correctView leaves goka's figures as they are while the brokers don't give the lags.
func correctView(view *goka.ViewStats, topic string, lags map[string]int64) {
	if lag, known := lags[topic]; known && view != nil {
		correctTable(view.Partitions[0], lag)
	}
}

// correctTable is needed because goka calls any table stalled that is quiet for two minutes, and works lags out from
// the last record that it has read, which an empty partition lacks.
func correctTable(table *goka.TableStats, lag int64) {
	if table != nil && table.Status == goka.PartitionRunning {
		table.Stalled, table.Input.OffsetLag, table.Recovery.Offset = table.Stalled && lag > 0, lag, table.Recovery.Hwm
	}
}
