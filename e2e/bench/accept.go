package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

const (
	acceptProfile = "cmrelay, accepting profile"
	// crowd is the lesser of the two numbers of subscriptions on one target.
	crowd = 2600
)

var crowdedTargets = []string{"*", "ch-000001"}

func crowdTrial(subscriptions int, target string) string {
	return fmt.Sprintf("cmrelay, %d subscriptions on %s", subscriptions, target)
}

// acceptCost is what a new deployment pays for taking some subscriptions.
type acceptCost struct {
	time, cpu time.Duration
	bytes     float64 // in cmrelay's own topics
}

type acceptTrial struct {
	trial
	subscriptions []workload.Subscription
	// atOnce sends the requests together. Otherwise each follows the reply to the one before.
	atOnce bool
}

func (b *bench) acceptTrials(load *workload.Workload) []acceptTrial {
	profile := load.Subscriptions()
	trials := []acceptTrial{
		{trial{name: acceptProfile, steps: in(acceptStep), launcher: cmrelay()}, profile, false},
	}
	for _, target := range crowdedTargets {
		for _, n := range []int{crowd, 2 * crowd} {
			subscriptions := make([]workload.Subscription, int(float64(n)*b.scale))
			for i := range subscriptions {
				client := profile[i%len(profile)].Client
				subscriptions[i] = workload.Subscription{ID: fmt.Sprint(client, "-", i), Targets: []string{target}, Filters: []string{fmt.Sprintf("/site/cell[@id='%d']", i)}}
			}
			trials = append(trials, acceptTrial{trial{name: crowdTrial(n, target), steps: in(doublingStep), launcher: cmrelay()}, subscriptions, true})
		}
	}
	return slices.DeleteFunc(trials, func(t acceptTrial) bool { return !b.wants(t.trial) })
}

func (b *bench) runAccepting(ctx context.Context) (failures error) {
	load, err := workload.New(workload.Profile, 50_000, 1)
	if err != nil {
		return err
	}
	for _, t := range slices.Repeat(b.acceptTrials(load), max(1, b.rounds)) {
		if ctx.Err() != nil {
			break
		}
		cost, err := b.accept(ctx, load, t)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", t.name, err))
			continue
		}
		b.add(t.name, &result{accepted: cost})
		b.note("%s: %.1f s, with %.1f s of CPU, and %.1f MB written.", t.name, cost.time.Seconds(), cost.cpu.Seconds(), cost.bytes/1e6)
	}
	return failures
}

func (b *bench) accept(ctx context.Context, load *workload.Workload, t acceptTrial) (cost acceptCost, err error) {
	fixture, err := loadtest.NewFixture(kafka.Connection{Brokers: b.cluster.Direct}, "bench-", load, sourcePartitions)
	if err != nil {
		return cost, err
	}
	defer func() { err = errors.Join(err, fixture.Close(context.WithoutCancel(ctx))) }()
	if err := fixture.Create(ctx); err != nil {
		return cost, err
	}
	replica, err := t.launcher(ctx, b, fixture)
	if err != nil {
		return cost, err
	}
	defer replica.stop(ctx)
	starting, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	if err := replica.ready(starting); err != nil {
		return cost, err
	}
	defer replica.record(ctx, b.profile, t.name)()
	start, cpu := time.Now(), replica.cpu()
	if t.atOnce {
		err = fixture.SubscribeAtOnce(ctx, t.subscriptions)
	} else {
		_, err = fixture.Subscribe(ctx, t.subscriptions)
	}
	if err != nil {
		return cost, err
	}
	cost.time, cost.cpu = time.Since(start), replica.cpu()-cpu
	cost.bytes, err = b.bytesIn(ctx, fixture.Names.Group)
	return cost, err
}
