package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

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

// RefreshDevices has the replica that reads NCMP's inventory do so now, and gives the report of that read.
func RefreshDevices(ctx context.Context, cfg settings.Config) (report *ncmp.Report, err error) {
	if report, err = ReadNCMPReport(ctx, cfg); err != nil {
		return nil, err
	} else if report == nil {
		return nil, errors.New("no replica has read NCMP's inventory yet: run one with the subscriptions role and --ncmp-url")
	}
	value, _ := versioned.Marshal(*report) // Times, strings and numbers always encode.
	request := &kafka.Record{Topic: cfg.Names.NCMPReads(), Value: value}
	err = Open(cfg, func(d Deployment) error {
		if err := d.Cluster.Write(ctx, request); err != nil {
			return err
		}
		for from, answered := request.Offset+1, false; !answered; {
			if !kafka.Sleep(ctx, 200*time.Millisecond) {
				err = ctx.Err()
			} else {
				from, err = d.Cluster.ReadToEnd(ctx, kafka.Partition{Topic: request.Topic}, from, func(record *kafka.Record) {
					if read, err := versioned.Unmarshal[ncmp.Report](record.Value); err == nil && read.Follows > request.Offset {
						report, answered = &read, true
					}
				})
			}
			if err != nil {
				return fmt.Errorf("the read was asked for, and no replica with the subscriptions role and --ncmp-url has ended it: %w", err)
			}
		}
		return nil
	})
	if err == nil && report.Failure != "" {
		err = errors.New("NCMP's inventory was not read whole: " + report.Failure)
	}
	return report, err
}
