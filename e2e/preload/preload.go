// Package preload fills a deployment's cache for the fault run and the benchmark, without a process for each device.
package preload

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// One write has about bytesPerWrite of loads, each of which takes loadOverhead besides its data.
const bytesPerWrite, loadOverhead = 4 << 20, 200

// Devices does what "cache enable" and "cache load" do, with the same data for each cm-handle. No event goes on top.
func Devices(ctx context.Context, brokers []string, group string, handles []string, data []byte) error {
	cfg := settings.Config{Connection: kafka.Connection{Brokers: brokers}, Names: topics.Names{Group: group}}
	if err := admin.WithTables(ctx, cfg, func(d admin.Deployment) (failures error) {
		d.SetDataSyncOfAll(ctx, handles, true, func(_ string, err error) { failures = errors.Join(failures, err) })
		return failures
	}); err != nil {
		return err
	}
	return admin.WithTables(ctx, cfg, func(d admin.Deployment) error {
		partitions, err := device.Partitions(ctx, d.Cluster, d.Names, 0)
		if err != nil {
			return err
		}
		basis := device.Basis{Began: time.Now().UnixMilli()}
		if basis.Losses, err = device.LossesEnd(ctx, d.Cluster, d.Names); err != nil {
			return err
		}
		last := map[int32]*kafka.Record{}
		for some := range slices.Chunk(handles, 1+bytesPerWrite/(loadOverhead+len(data))) {
			var loads []*kafka.Record
			for _, handle := range some {
				load := device.Input{Tree: device.Tree{Handle: handle, Epoch: d.Subscriptions.DataSync([]byte(handle))}, Load: true, Since: math.MaxInt64, Basis: basis}
				record := device.Encode(d.Names.CacheInput(), partitions, load, data)
				loads, last[record.Partition] = append(loads, record), record
			}
			if err := d.Cluster.Write(ctx, loads...); err != nil {
				return err
			}
		}
		for _, record := range last {
			err = errors.Join(err, d.Cluster.AwaitCommitted(ctx, d.Names.CacheGroup(), record))
		}
		return err
	})
}
