package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

const (
	sharedDevices   = 4_000
	sharingReplicas = 4
	// settledAfter is longer than a replica keeps a partition that has gone to another.
	settledAfter = 10 * time.Second
)

// shareSizes is the bytes in the folder of one replica that has the whole cache, and in those of four that share it.
type shareSizes struct {
	one  float64
	four figures
}

func shareFolder(replica int) string { return fmt.Sprint("share-", replica) }

// shares loads one replica, and then has three more join it. So the first must give up what it had.
func shares(ctx context.Context, s *trialRun) error {
	handles := s.handles("shared-", sharedDevices)
	if err := s.load(ctx, handles, harness.Device(deviceCells)); err != nil {
		return err
	}
	if err := s.running[0].awaitRest(ctx); err != nil {
		return err
	}
	s.shares.one = s.stopAndMeasure(ctx)[0]
	for n := range sharingReplicas {
		one, err := inFolder(shareFolder(n), n == 0)(ctx, s.bench, s.fixture)
		if err != nil {
			return err
		}
		s.running = append(s.running, one)
		if err := one.ready(ctx); err != nil {
			return err
		}
	}
	if err := s.awaitOwners(ctx, settledAfter); err != nil {
		return err
	}
	// Small folders count only if the devices are still there, and any replica answers for them.
	for n := 0; n < len(handles); n += 13 {
		if err := s.running[n%sharingReplicas].readDevice(ctx, handles[n]); err != nil {
			return err
		}
	}
	s.shares.four = s.stopAndMeasure(ctx)
	var megabytes figures
	for _, bytes := range s.shares.four {
		megabytes = append(megabytes, bytes/1e6)
	}
	s.note("%d devices took %.1f MB on one replica, and %.1f MB on four.", len(handles), s.shares.one/1e6, megabytes)
	return nil
}

func (s *trialRun) folderSizes() (sizes figures) {
	for n := range s.running {
		sizes = append(sizes, loadtest.DiskBytes(s.folder(shareFolder(n))))
	}
	return sizes
}

// stopAndMeasure stops the replicas, so that their last rows are on disk. They stop together, or the last would take over from the first.
func (s *trialRun) stopAndMeasure(ctx context.Context) figures {
	var stopping sync.WaitGroup
	for _, one := range s.running {
		s.memory = max(s.memory, one.peakMemory())
		stopping.Go(func() { one.stop(ctx) })
	}
	stopping.Wait()
	sizes := s.folderSizes()
	s.running = nil
	return sizes
}
