package admin

import (
	"context"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ReadNCMPReport says how the reads of NCMP's inventory went. It gives nil if no replica has tried one of late.
func ReadNCMPReport(ctx context.Context, cfg settings.Config) (*ncmp.Report, error) {
	cluster, err := kafka.Open(cfg.Connection)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	// A deployment without --ncmp-url has no such topic, and its users may have no right to it.
	topic := cfg.Names.NCMPReads()
	if found, err := cluster.Describe(ctx, topic); err != nil || found[topic].Err != nil {
		return nil, err
	}
	var last *ncmp.Report
	err = records.Each(ctx, cfg.Connection, topic, records.Range{Last: 1}, func(record *kafka.Record) bool {
		if report, err := versioned.Unmarshal[ncmp.Report](record.Value); err == nil {
			last = &report
		}
		return true
	})
	return last, err
}
