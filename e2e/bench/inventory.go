package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

// inventoryCost is what a large inventory and its regions cost a replica.
type inventoryCost struct {
	heapPerDevice float64 // in bytes
	slowestRegion time.Duration
}

// subscribeByRegion fills the inventory from lifecycle events, and then subscribes to the workload's regions.
func (b *bench) subscribeByRegion(ctx context.Context, fixture *loadtest.Fixture, replica *instance) error {
	empty, err := replica.liveHeap(ctx, "")
	if err != nil {
		return err
	}
	start, cpu := time.Now(), replica.cpu()
	devices, err := b.announce(ctx, fixture, replica, fixture.Workload.Devices())
	if err != nil {
		return err
	}
	filled, cpu := time.Since(start), replica.cpu()-cpu
	full, err := replica.liveHeap(ctx, b.profile)
	if err != nil {
		return err
	}
	took, err := fixture.Subscribe(ctx, fixture.Workload.RegionSubscriptions())
	if err != nil {
		return err
	}
	if devices > lifecycleDevices { // The targets are for the large network.
		b.inventory = &inventoryCost{heapPerDevice: (full - empty) / devices, slowestRegion: slices.Max(took)}
	}
	stored, err := b.bytesIn(ctx, fixture.Names.DevicesTable())
	whole := took[0]
	slices.Sort(took)
	b.note("The lifecycle events of %.0f devices filled the inventory in %.1f s, with %.1f s of CPU, and its table takes %.1f MB in Kafka. "+
		"The region with all of them was accepted in %d ms, and the median of the %d regions in %d ms. The replica peaked at %.0f MB.",
		devices, filled.Seconds(), cpu.Seconds(), stored/1e6, whole.Milliseconds(), len(took), took[len(took)/2].Milliseconds(), replica.peakMemory())
	return err
}

// announce writes a lifecycle event for each device, and waits until the replica has them all.
func (b *bench) announce(ctx context.Context, fixture *loadtest.Fixture, replica *instance, all iter.Seq[workload.Device]) (devices float64, err error) {
	producer, err := b.cluster.Client()
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	written := kgo.AbortingFirstErrPromise(producer)
	for d := range all {
		producer.Produce(ctx, harness.LifecycleEvent(fixture.Names.Lifecycle, "create", d.Handle, d.AlternateID, d.Properties...), written.Promise())
		devices++
	}
	if err := written.Err(); err != nil {
		return 0, err
	}
	return devices, kafka.Until(ctx, 10*time.Minute, func() error {
		if known := replica.metric(ctx, "cmrelay_devices"); known != devices {
			return errors.Join(fmt.Errorf("the inventory has %.0f of %.0f devices", known, devices), replica.Alive())
		}
		return nil
	})
}

// liveHeap is the bytes that the replica still uses after collecting its garbage. It saves their profile if it has a folder.
func (i *instance) liveHeap(ctx context.Context, folder string) (float64, error) {
	for range 2 { // Pooled buffers outlive one collection.
		status, profile, err := i.replica.Get(ctx, "/debug/pprof/heap?gc=1")
		if err == nil && folder != "" {
			err = os.WriteFile(filepath.Join(folder, "inventory-heap.prof"), []byte(profile), 0o600)
		}
		if status != http.StatusOK || err != nil {
			return 0, errors.Join(fmt.Errorf("take a heap profile: status %d", status), err)
		}
	}
	bytes := i.metric(ctx, "go_memstats_heap_alloc_bytes")
	if bytes == 0 {
		return 0, errors.New("the replica does not report its heap")
	}
	return bytes, nil
}
