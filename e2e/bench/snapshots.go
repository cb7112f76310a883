package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	snapshotDevices  = 2_000
	largeDevice      = "large"
	largeDeviceCells = 20_000
)

// snapshotCost is what one client's snapshots take, and what they cost the replica and its other clients.
type snapshotCost struct {
	took          time.Duration // under traffic
	cpu           time.Duration // without
	before, while time.Duration // the others' p99 delay
	memory        [2]float64    // the replica's peak in MB, after a quarter of the devices and after all
}

func snapshotTrials() []trial {
	return slices.Concat(
		[]trial{{name: snapshotsTrial + filling, steps: in(snapshotsStep, syncedSnapshotsStep, duringSyncStep), once: true, launcher: cmrelay(), then: loadForSnapshots}},
		inBothModes(trial{name: snapshotsTrial, steps: in(snapshotsStep, syncedSnapshotsStep), then: snapshots}, cmrelay),
		[]trial{{name: duringSync, steps: in(duringSyncStep), launcher: cmrelay("--common-topic="), noCommon: true, then: changesDuringSync}})
}

func releasedSnapshotTrials() []trial {
	return append([]trial{{name: releasedTrial + filling, steps: in(syncedSnapshotsStep), once: true, launcher: released(), then: loadForSnapshots}},
		inBothModes(trial{name: releasedTrial, steps: in(syncedSnapshotsStep), then: snapshotsAlone}, released)...)
}

func (b *bench) snapshotHandles() []string { return b.handles("cached-", snapshotDevices) }

func loadForSnapshots(ctx context.Context, s *trialRun) error {
	return s.load(ctx, slices.Concat(s.snapshotHandles(), s.changingHandles()), harness.Device(deviceCells))
}

// snapshots has new clients subscribe to many cached devices, and another to a very large one.
func snapshots(ctx context.Context, s *trialRun) error {
	// Memory is measured first and without traffic, whose own peak could hide a growth.
	if err := snapshotsAlone(ctx, s); err != nil || !s.asked(snapshotsStep) {
		return err
	}
	if err := s.snapshotsUnderTraffic(ctx, s.snapshotHandles()); err != nil {
		return err
	}
	return s.mirrorLargeDevice(ctx, harness.Device(largeDeviceCells))
}

// snapshotsAlone has one client ask for a quarter of the devices, and then another for all.
func snapshotsAlone(ctx context.Context, s *trialRun) (err error) {
	handles, replica, cost := s.snapshotHandles(), s.running[0], &s.snapshots
	if err := replica.awaitRest(ctx); err != nil {
		return err
	}
	defer replica.record(ctx, s.profile, s.trial.name)()
	var took time.Duration
	for i, some := range [][]string{handles[:len(handles)/4], handles} {
		before := replica.cpu()
		if took, err = s.receiveSnapshots(ctx, some); err != nil {
			return err
		}
		cost.memory[i], cost.cpu = replica.peakMemory(), replica.cpu()-before
	}
	s.note("without traffic, %d snapshots took %.1f s, and %.1f s of CPU. The replica's peak was %.0f MB after a quarter as many, and then %.0f MB.",
		len(handles), took.Seconds(), cost.cpu.Seconds(), cost.memory[0], cost.memory[1])
	return nil
}

func (s *trialRun) snapshotsUnderTraffic(ctx context.Context, handles []string) error {
	if _, err := s.pace(ctx, meanRate, 3); err != nil {
		return err
	}
	quiet, err := s.pace(ctx, meanRate, 10)
	if err != nil {
		return err
	}
	received := make(chan error, 1)
	go func() {
		var err error
		s.snapshots.took, err = s.receiveSnapshots(ctx, handles)
		received <- err
	}()
	busy, err := s.run.Pace(ctx, meanRate, func(time.Duration) bool { return len(received) > 0 })
	if err = errors.Join(err, <-received); err != nil {
		return err
	}
	s.snapshots.before, s.snapshots.while = quiet.P99, busy.P99
	s.note("under traffic they took %.1f s. The others' p99 delay was %.0f ms before, and %.0f ms meanwhile.", s.snapshots.took.Seconds(), millis(quiet.P99), millis(busy.P99))
	return nil
}

// receiveSnapshots times a new client from its request until it has read synced on every partition.
func (s *trialRun) receiveSnapshots(ctx context.Context, handles []string) (time.Duration, error) {
	c, err := s.newSubscriber(ctx)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	start := time.Now()
	if err := c.sync(ctx, "all", handles, len(handles), len(harness.Device(deviceCells))); err != nil {
		return 0, err
	}
	took := time.Since(start)
	return took, c.unsubscribe(ctx, "all")
}

// mirrorLargeDevice fails unless a mirror gets every cell of a device that no record can hold.
func (s *trialRun) mirrorLargeDevice(ctx context.Context, data string) error {
	name, err := s.newClient(ctx)
	if err := errors.Join(err, s.loadLarge(ctx, largeDevice, data)); err != nil {
		return err
	}
	sub := subscriptionTo(name+":large", true, largeDevice)
	mirror, err := s.relay.Mirror(client.MirrorConfig{Subscriptions: []client.Subscription{sub}})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	start := time.Now()
	go func() { _ = mirror.Run(running) }() // Synced gives its error too.
	if err := mirror.Synced(ctx); err != nil {
		return err
	}
	took := time.Since(start)
	if got, err := mirror.Get(largeDevice, "/"); err != nil || len(got) != len(data) || !maps.Equal(cellsOf(got), cellsOf([]byte(data))) {
		return errors.Join(errors.New("the mirror of the large device differs from its data"), err)
	}
	records, err := s.cluster.Read(ctx, s.fixture.Names.ClientTopic(name))
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(r *kafka.Record) bool { return harness.Header(r, "cmrelay-snapshot") == "" })
	s.note("a device of %d kB reached a mirror whole in %.1f s, in %d records. The replica peaked at %.0f MB.",
		len(data)/1000, took.Seconds(), len(records), s.running[0].peakMemory())
	stop()
	_, err = s.relay.Delete(ctx, sub.ID)
	return err
}

// cellsOf is the set of a device's cells, since the cache gives them in another order.
func cellsOf(device []byte) map[string]bool {
	var root map[string]struct{ Cell []json.RawMessage }
	_ = json.Unmarshal(device, &root) // Junk has no cells.
	cells := map[string]bool{}
	for _, cell := range root["lab:site"].Cell {
		cells[string(cell)] = true
	}
	return cells
}
