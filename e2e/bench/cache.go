package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/preload"
)

// cacheCost is the cost of one edit of one leaf.
type cacheCost struct {
	time  time.Duration
	bytes float64
}

// cachedEdits loads a device of 2 kB and one of 20 MB, and edits one leaf of a random cell again and again.
func cachedEdits(ctx context.Context, s *trialRun) error {
	for i, cells := range []int{2, 20_000} {
		handle, device := fmt.Sprint("device-", i), harness.Device(cells)
		start := time.Now()
		if err := s.loadLarge(ctx, handle, device); err != nil {
			return err
		}
		loaded := time.Since(start)
		cost := &s.cacheEdit[i]
		// Bytes are measured on single edits. A batch would repeat the small device's few rows, and compress too well.
		const singleEdits = 20
		for range singleEdits {
			one, err := s.editCells(ctx, handle, cells, 1)
			if cost.bytes += one.bytes / singleEdits; err != nil {
				return err
			}
		}
		for range 2 { // the first round warms up
			many, err := s.editCells(ctx, handle, cells, int(20_000*s.scale))
			if cost.time = many.time; err != nil {
				return err
			}
		}
		s.note("A device of %d kB was loaded in %.1f s. An edit of one leaf took %d µs, and wrote %.0f bytes to the cache's topics.",
			len(device)/1000, loaded.Seconds(), cost.time.Microseconds(), cost.bytes)
	}
	return nil
}

// load gives many devices the same data.
func (s *trialRun) load(ctx context.Context, handles []string, data string) error {
	return preload.Devices(ctx, s.cluster.Direct, s.fixture.Names.Group, handles, []byte(data))
}

// loadLarge uses the commands, which take more data than a usual record holds.
func (s *trialRun) loadLarge(ctx context.Context, handle, data string) error {
	return errors.Join(s.command(ctx, "", "enable", handle), s.command(ctx, data, "load", handle))
}

func (s *trialRun) command(ctx context.Context, input string, args ...string) error {
	cmd, err := harness.Command(ctx, append([]string{"cache"}, append(args, "--brokers="+s.cluster.Brokers[0], "--group="+s.fixture.Names.Group)...)...)
	if err != nil {
		return err
	}
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (s *trialRun) editCells(ctx context.Context, handle string, cells, edits int) (cacheCost, error) {
	names := s.fixture.Names
	events := make([]*kgo.Record, edits)
	for i := range events {
		events[i] = cellEdit(handle, i, cells, rand.Int64N(1<<32))
	}
	before, err := s.bytesIn(ctx, names.CacheGroup())
	want, start := s.appliedEdits(ctx)+float64(edits), time.Now()
	err = errors.Join(err, s.producer.ProduceSync(ctx, events...).FirstErr(), s.awaitEdits(ctx, want))
	took := time.Since(start)
	after, sizeErr := s.bytesIn(ctx, names.CacheGroup())
	return cacheCost{took / time.Duration(edits), (after - before) / float64(edits)}, errors.Join(err, sizeErr)
}

// cellEdit sets the pci of a random cell.
func cellEdit(handle string, id, cells int, pci int64) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", fmt.Sprintf("/site/cell=%d", rand.IntN(cells)), fmt.Sprintf(`{"pci":%d}`, pci)))
}

func (s *trialRun) appliedEdits(ctx context.Context) float64 {
	return s.running[0].metric(ctx, "cmrelay_cache_edits_total", `outcome="applied"`)
}

// awaitEdits waits until the replica has applied so many since its start.
func (s *trialRun) awaitEdits(ctx context.Context, want float64) error {
	return harness.Until(ctx, func() error {
		if applied := s.appliedEdits(ctx); applied < want {
			return errors.Join(fmt.Errorf("the cache has applied %.0f of %.0f edits", applied, want), s.running[0].Alive())
		}
		return nil
	})
}
