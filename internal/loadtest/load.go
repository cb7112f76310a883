package loadtest

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// One write has about bytesPerWrite of loads, each of which takes loadOverhead besides its data.
const bytesPerWrite, loadOverhead = 4 << 20, 200

// SetSchema makes a YANG module the schema of all devices.
func (f *Fixture) SetSchema(ctx context.Context, module string) error {
	outline, err := modules.Parse(module)
	if err != nil {
		return err
	}
	return admin.Open(f.config(), func(d admin.Deployment) error { return d.SetSchema(ctx, schema.DefaultTag, &outline) })
}

// LoadDevices gives the cache the synced workload's schema and data. A replica must be running.
func (f *Fixture) LoadDevices(ctx context.Context) error {
	if err := f.SetSchema(ctx, workload.Module()); err != nil {
		return err
	}
	return Load(ctx, f.config(), f.Workload.Handles(), f.Workload.Tree)
}

func (f *Fixture) config() settings.Config {
	return settings.Config{Connection: f.conn, Names: f.Names}
}

// Load does what "cache enable" and "cache load" do, for many devices. data is given a cm-handle's index. No event goes on top.
func Load(ctx context.Context, cfg settings.Config, handles []string, data func(int) []byte) error {
	if err := admin.WithTables(ctx, cfg, func(d admin.Deployment) (failures error) {
		d.SetDataSyncOfAll(ctx, handles, true, func(_ string, err error) { failures = errors.Join(failures, err) })
		return failures
	}); err != nil {
		return err
	}
	return admin.WithTables(ctx, cfg, func(d admin.Deployment) error { return sendLoads(ctx, d, handles, data) })
}

func sendLoads(ctx context.Context, d admin.Deployment, handles []string, data func(int) []byte) error {
	partitions, err := device.Partitions(ctx, d.Cluster, d.Names, 0)
	if err != nil {
		return err
	}
	basis := device.Basis{Began: time.Now().UnixMilli()}
	if basis.Losses, err = device.LossesEnd(ctx, d.Cluster, d.Names); err != nil {
		return err
	}
	var loads []*kafka.Record
	last, size := map[int32]*kafka.Record{}, 0
	for i, handle := range handles {
		load := device.Input{Tree: device.Tree{Handle: handle, Epoch: d.Subscriptions.DataSync([]byte(handle))}, Load: true, Since: math.MaxInt64, Basis: basis}
		record := device.Encode(d.Names.CacheInput(), partitions, load, data(i))
		loads, last[record.Partition] = append(loads, record), record
		if size += loadOverhead + len(record.Value); size >= bytesPerWrite || i == len(handles)-1 {
			if err := d.Cluster.Write(ctx, loads...); err != nil {
				return err
			}
			loads, size = nil, 0
		}
	}
	for _, record := range last {
		err = errors.Join(err, d.Cluster.AwaitCommitted(ctx, d.Names.CacheGroup(), record))
	}
	return err
}

// DiskBytes adds up the files in a folder.
func DiskBytes(folder string) (bytes float64) {
	_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // A compaction may just have deleted it.
			bytes += float64(info.Size())
		}
		return nil
	})
	return bytes
}
