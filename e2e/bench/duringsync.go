package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	changingDevices = 200
	// changeInterval grows as the scale shrinks, so that a small run suits a slow machine.
	changeInterval = 2 * time.Millisecond
	// leastChanges puts ten of them above a p99.
	leastChanges = 1000
)

// syncCost is what a sync takes, and what it does to the same client's changes of other devices.
type syncCost struct {
	took, cpu     time.Duration
	usual, during time.Duration // the changes' p99 delay
}

func (b *bench) changingHandles() []string { return b.handles("changing-", changingDevices) }

// changes is steady traffic for a synced client. Each event sets a leaf to the time at which it was due, so it always
// changes the tree, and a sender that falls behind can't hide that.
type changes struct {
	start    time.Time
	interval time.Duration
	delays   []time.Duration // by the change's number; 0 until it is read
}

func (c *changes) due(number int) time.Time {
	return c.start.Add(time.Duration(number) * c.interval)
}

// number is that of the change which is due at a time.
func (c *changes) number(at time.Time) int { return int(at.Sub(c.start) / c.interval) }

// send goes on until ctx ends. An event that can't be written is missed by the reader.
func (c *changes) send(ctx context.Context, producer *kgo.Client, handles []string) {
	for n := 0; kafka.Sleep(ctx, time.Until(c.due(n))); n++ {
		producer.Produce(ctx, cellEdit(handles[n%len(handles)], n, deviceCells, c.due(n).UnixMicro()), nil)
	}
}

func (c *changes) take(m client.Message) error {
	var value struct{ PCI int64 }
	if len(m.Edits) != 1 || json.Unmarshal(m.Edits[0].Value, &value) != nil || value.PCI < c.start.UnixMicro() {
		return fmt.Errorf("offset %d/%d is no change that was sent", m.Partition, m.Offset)
	}
	n := int((value.PCI - c.start.UnixMicro()) / c.interval.Microseconds())
	c.delays = append(c.delays, make([]time.Duration, max(0, n+1-len(c.delays)))...)
	if c.delays[n] != 0 {
		return fmt.Errorf("offset %d/%d repeats a change", m.Partition, m.Offset)
	}
	c.delays[n] = time.Since(c.due(n))
	return nil
}

// readUpTo reads until the client has every change that was due before a time.
func (c *changes) readUpTo(ctx context.Context, from *subscriber, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until.Add(time.Minute))
	defer cancel()
	for n := range c.number(until) {
		for n >= len(c.delays) || c.delays[n] == 0 {
			m, err := from.Next(ctx)
			if err == nil {
				err = c.take(m)
			}
			if err != nil {
				return fmt.Errorf("wait for change %d, with %d the latest that was read: %w", n, len(c.delays)-1, err)
			}
		}
	}
	return nil
}

// between gives, sorted, the delays of the changes that were due between two times.
func (c *changes) between(from, to time.Time) []time.Duration {
	return slices.Sorted(slices.Values(c.delays[c.number(from):c.number(to)]))
}

func quantile(sorted []time.Duration, share float64) time.Duration {
	return sorted[int(math.Ceil(share*float64(len(sorted))))-1]
}

// withChanges calls measure while a new synced client gets steady changes of some devices. measure has to read them.
func (s *trialRun) withChanges(ctx context.Context, changing []string, measure func(*subscriber, *changes) error) error {
	c, err := s.newSubscriber(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	// Earlier rounds have changed these devices, so their size is not known.
	if err := errors.Join(c.sync(ctx, "changing", changing, len(changing), anySize), s.running[0].awaitRest(ctx)); err != nil {
		return err
	}
	syscall.Sync()

	traffic := &changes{start: time.Now(), interval: changeInterval * time.Duration(max(1, 1/s.scale))}
	c.onChange = traffic.take
	sending, stop := context.WithCancel(ctx)
	defer stop()
	go traffic.send(sending, s.producer, changing)
	if err := traffic.readUpTo(ctx, c, time.Now().Add(5*time.Second)); err != nil { // This warms up.
		return err
	}
	if err := measure(c, traffic); err != nil {
		return err
	}
	stop()
	c.onChange = func(client.Message) error { return nil } // The last ones may be the device's own events, as the client turns plain.
	return c.unsubscribe(ctx, c.subscriptions...)
}

// changesDuringSync has a client that gets steady changes of some devices subscribe to many others, on the same topic.
func changesDuringSync(ctx context.Context, s *trialRun) error {
	return s.withChanges(ctx, s.changingHandles(), func(c *subscriber, traffic *changes) error { return s.syncBeside(ctx, c, traffic) })
}

func (s *trialRun) syncBeside(ctx context.Context, c *subscriber, traffic *changes) error {
	others, bytes, replica := s.snapshotHandles(), len(harness.Device(deviceCells)), s.running[0]
	warm, warmCPU := time.Now(), replica.cpu()
	if err := traffic.readUpTo(ctx, c, warm.Add(10*time.Second)); err != nil {
		return err
	}
	asked, askedCPU, stopProfile := time.Now(), replica.cpu(), replica.record(ctx, s.profile, s.trial.name)
	err := c.sync(ctx, "others", others, len(others), bytes)
	synced, syncedCPU := time.Now(), replica.cpu()
	if stopProfile(); err != nil {
		return err
	}
	if err := traffic.readUpTo(ctx, c, synced); err != nil {
		return err
	}

	usual, during, took := traffic.between(warm, asked), traffic.between(asked, synced), synced.Sub(asked)
	if float64(min(len(usual), len(during))) < max(1, leastChanges*s.scale) {
		return fmt.Errorf("%d changes before the sync and %d in its %v are too few for a p99", len(usual), len(during), took)
	}
	changesCPU := time.Duration(float64(askedCPU-warmCPU) * took.Seconds() / asked.Sub(warm).Seconds())
	s.sync = syncCost{took: took, cpu: syncedCPU - askedCPU - changesCPU, usual: quantile(usual, 0.99), during: quantile(during, 0.99)}
	s.note("%d snapshots took %.1f s, and %.1f s of CPU beside %.1f s for the changes. The p50 / p99 delay was %.0f / %.0f ms for %d changes before, and %.0f / %.0f ms for %d meanwhile.",
		len(others), took.Seconds(), s.sync.cpu.Seconds(), changesCPU.Seconds(),
		millis(quantile(usual, 0.5)), millis(s.sync.usual), len(usual), millis(quantile(during, 0.5)), millis(s.sync.during), len(during))
	return nil
}
