package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

const (
	staleDevices = 20_000
	// smallDeviceCells makes a device of 2 kB.
	smallDeviceCells = 2
	// ncmpLoads is the default of --ncmp-loads.
	ncmpLoads = 4
	// readTime is how long the stand-in takes for a device. Reads must last, or they could not overlap.
	readTime = 20 * time.Millisecond
)

// repairCost is what it takes to mend devices that all turn stale at once, and what that does to the other clients.
type repairCost struct {
	took          time.Duration
	mostAtOnce    int
	before, while time.Duration // the others' p99 delay
}

// standIn is an NCMP with an empty inventory, whose devices all have the same data.
type standIn struct {
	server *httptest.Server

	mu                        sync.Mutex
	data                      string
	reads, atOnce, mostAtOnce int
}

func (n *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.URL.Path, "/data/ds/") {
		fmt.Fprint(w, "[]")
		return
	}
	n.mu.Lock()
	n.reads, n.atOnce, n.mostAtOnce = n.reads+1, n.atOnce+1, max(n.mostAtOnce, n.atOnce+1)
	n.mu.Unlock()
	kafka.Sleep(r.Context(), readTime)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.atOnce--
	fmt.Fprint(w, n.data)
}

// change gives the devices other data. It returns the counts since the last change.
func (n *standIn) change(data string) (reads, mostAtOnce int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reads, mostAtOnce = n.reads, n.mostAtOnce
	n.data, n.reads, n.mostAtOnce = data, 0, 0
	return reads, mostAtOnce
}

func repairsTrial() trial {
	ncmp := &standIn{}
	launch := func(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		ncmp.change(harness.Device(smallDeviceCells))
		ncmp.server = httptest.NewServer(ncmp)
		return cmrelay("--ncmp-url="+ncmp.server.URL)(ctx, b, fixture)
	}
	return trial{name: repairs, steps: in(repairsStep), launcher: launch, then: func(ctx context.Context, s *trialRun) error {
		defer ncmp.server.Close()
		return s.repairUnderTraffic(ctx, ncmp)
	}}
}

func (b *bench) staleHandles() []string { return b.handles("stale-", staleDevices) }

// repairUnderTraffic changes a leaf of every device of a synced client, and notes a loss that may have taken those events.
func (s *trialRun) repairUnderTraffic(ctx context.Context, ncmp *standIn) error {
	handles, data, names, cost := s.staleHandles(), harness.Device(smallDeviceCells), s.fixture.Names, &s.repairs
	c, err := s.newSubscriber(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := s.load(ctx, handles, data); err != nil {
		return err
	}
	if err := errors.Join(c.sync(ctx, "all", handles, len(handles), len(data)), s.running[0].awaitRest(ctx)); err != nil {
		return err
	}
	if _, err := s.pace(ctx, meanRate, 3); err != nil {
		return err
	}
	quiet, err := s.pace(ctx, meanRate, 10)
	if err != nil {
		return err
	}

	ncmp.change(strings.Replace(data, `"pci":0`, `"pci":500`, 1))
	start, cpu, stopProfile := time.Now(), s.cpu(), s.running[0].record(ctx, s.profile, s.trial.name)
	defer stopProfile()
	note := loss.Loss{Kind: loss.HeldExpired, At: start, HeldFor: names.CacheInput(), Topic: names.Source, To: 1}
	if err := s.producer.ProduceSync(ctx, note.Record(names)).FirstErr(); err != nil {
		return err
	}
	mended := make(chan error, 1)
	go func() {
		err := c.awaitRepairs(ctx, len(handles))
		cost.took = time.Since(start)
		mended <- err
	}()
	busy, err := s.run.Pace(ctx, meanRate, func(time.Duration) bool { return len(mended) > 0 })
	if err = errors.Join(err, <-mended); err != nil {
		return err
	}
	reads, mostAtOnce := ncmp.change(data)
	cost.mostAtOnce, cost.before, cost.while = mostAtOnce, quiet.P99, busy.P99
	s.note("%d devices were mended in %.1f s, by %d reads, with at most %d at once. The replica took %.1f s of CPU, forwarding included. The others' p99 delay was %.0f ms before, and %.0f ms meanwhile.",
		len(handles), cost.took.Seconds(), reads, mostAtOnce, (s.cpu() - cpu).Seconds(), millis(quiet.P99), millis(busy.P99))
	if mostAtOnce > ncmpLoads {
		return fmt.Errorf("NCMP had %d reads at once, with --ncmp-loads=%d", mostAtOnce, ncmpLoads)
	}
	return c.unsubscribe(ctx, "all")
}

// awaitRepairs reads until so many devices have each had one edit, and then the notice that it is repaired.
func (c *subscriber) awaitRepairs(ctx context.Context, devices int) error {
	edited, repaired := map[string]bool{}, map[string]bool{}
	for len(repaired) < devices {
		switch m, err := c.Next(ctx); {
		case err != nil:
			return fmt.Errorf("%d of %d devices are repaired: %w", len(repaired), devices, err)
		case m.Notice == nil && m.Parts == 0 && len(m.Edits) == 1 && !edited[m.CmHandle]:
			edited[m.CmHandle] = true
		case m.Notice != nil && m.Notice.Kind == client.NoticeKind(stream.Repaired) && edited[m.CmHandle]:
			repaired[m.CmHandle] = true
		case m.Notice == nil || m.Notice.Kind != client.Gap:
			return c.unexpected(m)
		}
	}
	return nil
}
