package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

// Each of these steps is one line of the targets for the synced path. "-only ^synced-" runs them all.
const (
	syncedCPUStep       = "synced-cpu"
	syncedPlainStep     = "synced-against-plain"
	syncedDevicesStep   = "synced-devices"
	syncedReplicasStep  = "synced-replicas"
	syncedDelayStep     = "synced-delay"
	syncedMemoryStep    = "synced-memory"
	syncedSnapshotsStep = "synced-snapshots"
	syncedTakeoverStep  = "synced-takeover"
	largeTakeoverStep   = "large-takeover"
)

// These name the synced trials, with a mode after them.
const (
	syncedLarge   = "cmrelay, synced"
	syncedSmall   = "cmrelay, synced, a tenth of the devices"
	syncedFour    = "cmrelay, synced, a tenth of the devices on 4 replicas"
	syncedStreams = "Streams, synced"
	filling       = ", filling"
)

const (
	syncedDevices = 50_000
	syncedEvents  = 50_000
	// The events of a warm-up fill the caches and start the stores' compaction. The JVM needs more, for its compiler.
	syncedWarmUp, streamsWarmUp = 15_000, 100_000
	// takeoverRate is low, so that the pause is the takeover's, and not that of a backlog.
	takeoverRate = 200
)

func takeoverTrial(network string, standbys int) string {
	return fmt.Sprintf("%s, takeover with --standby-replicas=%d", network, standbys)
}

// onOwnFolders starts replicas that each go on from a folder which the series' earlier trials have left.
func onOwnFolders(flags ...string) launcher {
	return func(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		return cmrelay(append([]string{"--state-dir=" + b.folder(fixture.Prefix())}, flags...)...)(ctx, b, fixture)
	}
}

func largeSyncedTrials() []trial {
	return slices.Concat(inBothModes(trial{
		name: syncedLarge, steps: in(syncedCPUStep, syncedPlainStep, syncedDevicesStep, syncedDelayStep, syncedMemoryStep), then: backlogAndDelay(syncedWarmUp),
	}, onOwnFolders), takeoverTrials(syncedLarge, largeTakeoverStep))
}

func streamsSyncedTrials() []trial {
	return inBothModes(trial{name: syncedStreams, steps: in(syncedCPUStep, syncedDelayStep, syncedMemoryStep), then: backlogAndDelay(streamsWarmUp)}, streams)
}

func smallSyncedTrials() []trial {
	return slices.Concat(
		inBothModes(trial{name: syncedSmall, steps: in(syncedDevicesStep, syncedReplicasStep), then: backlog(syncedWarmUp)}, onOwnFolders),
		inBothModes(trial{name: syncedFour, steps: in(syncedReplicasStep), replicas: 4, then: backlog(syncedWarmUp)}, onOwnFolders),
		takeoverTrials(syncedSmall, syncedTakeoverStep))
}

// takeoverTrials has those with a standby first, since they leave whole folders, on which the others start quickly.
func takeoverTrials(network, step string) (trials []trial) {
	for _, standbys := range []int{1, 0} {
		trials = append(trials, inBothModes(trial{name: takeoverTrial(network, standbys), steps: in(step), replicas: 2, then: takeover},
			func(flags ...string) launcher {
				return onOwnFolders(append(flags, fmt.Sprint("--standby-replicas=", standbys))...)
			})...)
	}
	return trials
}

// fillCmrelay loads the devices, and then has the clients subscribe and read their snapshots.
func fillCmrelay(ctx context.Context, s *trialRun) error {
	defer s.running[0].record(ctx, s.profile, s.trial.name)()
	devices, start, before := float64(len(s.fixture.Workload.Handles())), time.Now(), s.cpu()
	if err := s.fixture.LoadDevices(ctx); err != nil {
		return err
	}
	loading, loaded := time.Since(start), s.cpu()
	s.note("%.0f devices were loaded in %.0f s, with %.2f ms of CPU each.", devices, loading.Seconds(), millis(loaded-before)/devices)
	if _, err := s.fixture.Subscribe(ctx, s.fixture.Workload.Subscriptions()); err != nil {
		return err
	}
	tally, err := s.run.Verify(ctx)
	table, sizeErr := s.bytesIn(ctx, s.fixture.Names.CacheTable())
	s.note("%d snapshots took %.0f s, with %.2f ms of CPU each. A device takes %.1f kB in the folder, and %.1f kB in the table.",
		tally.Delivered, (time.Since(start) - loading).Seconds(), millis(s.cpu()-loaded)/float64(tally.Delivered),
		loadtest.DiskBytes(s.folder(s.fixture.Prefix()))/devices/1e3, table/devices/1e3)
	return errors.Join(err, sizeErr)
}

// backlog measures the whole of a backlog, after one that warms up.
func backlog(warmUp int) func(context.Context, *trialRun) error {
	return func(ctx context.Context, s *trialRun) error {
		if err := s.awaitOwners(ctx, 0); err != nil {
			return err
		}
		syscall.Sync()
		if _, err := s.run.Burst(ctx, s.scaled(warmUp), s.cpu); err != nil {
			return err
		}
		before, err := s.bytesIn(ctx, s.fixture.Prefix())
		if err != nil {
			return err
		}
		stopProfile := s.running[0].record(ctx, s.profile, s.trial.name)
		s.window, err = s.run.Burst(ctx, s.scaled(syncedEvents), s.cpu)
		stopProfile()
		after, sizeErr := s.bytesIn(ctx, s.fixture.Prefix())
		s.note("an event took %.0f µs of CPU. With its copies and rows, it added %.1f kB to Kafka.", s.window.CPUPerEvent(), (after-before)/s.window.Events/1e3)
		return errors.Join(err, sizeErr)
	}
}

func backlogAndDelay(warmUp int) func(context.Context, *trialRun) error {
	return func(ctx context.Context, s *trialRun) error {
		if err := backlog(warmUp)(ctx, s); err != nil || !s.asked(syncedDelayStep) {
			return err
		}
		return steady(meanRate)(ctx, s)
	}
}

// awaitOwners waits until the cache's group has been stable for a time, and each replica has its partitions and is at rest.
func (s *trialRun) awaitOwners(ctx context.Context, stableFor time.Duration) error {
	if s.running[0].replica == nil { // Kafka Streams has restored its stores before it is ready.
		return nil
	}
	name, unstable := s.fixture.Names.CacheGroup(), time.Now()
	err := harness.Until(ctx, func() error {
		groups, err := s.cluster.Admin.DescribeGroups(ctx, name)
		group := groups[name]
		if group.State != "Stable" || len(group.Members) != len(s.running) {
			unstable = time.Now()
		} else if time.Since(unstable) >= stableFor {
			return nil
		}
		return errors.Join(fmt.Errorf("the cache's group is %q with %d members", group.State, len(group.Members)), err)
	})
	for _, one := range s.running {
		if err == nil {
			err = errors.Join(one.ready(ctx), one.awaitRest(ctx))
		}
	}
	return err
}

// takeover stops one of two replicas. The longest delay of a change is the time until the other has all partitions.
func takeover(ctx context.Context, s *trialRun) error {
	if err := s.awaitOwners(ctx, settledAfter); err != nil {
		return err
	}
	if _, err := s.pace(ctx, takeoverRate, 1); err != nil {
		return err
	}
	stays, leaves := s.running[0], s.running[1]
	defer stays.record(ctx, s.profile, s.trial.name)()
	cluster, err := kafka.Open(kafka.Connection{Brokers: s.cluster.Direct})
	if err != nil {
		return err
	}
	defer cluster.Close()
	taken := make(chan error, 1)
	go func() {
		kafka.Sleep(ctx, time.Second)
		leaves.stop(ctx)
		kafka.Sleep(ctx, time.Second) // Each partition gets changes that only its new owner can read.
		taken <- cluster.AwaitEnd(ctx, s.fixture.Names.CacheGroup(), s.fixture.Names.CacheInput())
	}()
	// The traffic must go on: a quiet replica asks for its new partitions only when its last fetch has timed out.
	paced, err := s.run.Pace(ctx, takeoverRate, func(time.Duration) bool { return len(taken) > 0 })
	err = errors.Join(err, <-taken)
	table, sizeErr := s.bytesIn(ctx, s.fixture.Names.CacheTable())
	s.pause = paced.Max
	s.note("the longest pause was %.1f s, with a table of %.0f MB.", s.pause.Seconds(), table/1e6)
	return errors.Join(err, sizeErr)
}
