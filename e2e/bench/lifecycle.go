package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	lifecycleStep = "lifecycle"
	quietByRegion = "cmrelay, regions, no lifecycle events"
	busyByRegion  = "cmrelay, regions, 200 lifecycle events a second"
	quietByID     = "cmrelay, by id, no lifecycle events"
	busyByID      = "cmrelay, by id, 200 lifecycle events a second"

	lifecycleDevices = 20_000
	lifecycleBacklog = 300_000
)

// lifecycleTrials have the same backlog. The busy one comes first, so that a broker that is warming up can't flatter it.
func lifecycleTrials(quiet, busy string) []trial {
	one := func(name string, rate int) trial {
		return trial{name: name, steps: in(lifecycleStep), launcher: cmrelay("--common-topic="), noCommon: true, events: lifecycleBacklog, lifecycleRate: rate}
	}
	return []trial{one(busy, 200), one(quiet, 0)}
}

// changeDevices gives the backlog's own devices a new property, one after another at the trial's rate, until stop is called.
func (s *trialRun) changeDevices(ctx context.Context) (stop func() error) {
	if s.trial.lifecycleRate == 0 {
		return func() error { return nil }
	}
	devices, written := slices.Collect(s.fixture.Workload.Devices()), kgo.AbortingFirstErrPromise(s.producer)
	sending, cancel := context.WithCancel(ctx)
	done := make(chan error)
	go func() {
		start, interval := time.Now(), time.Second/time.Duration(s.trial.lifecycleRate)
		for n := 0; kafka.Sleep(sending, time.Until(start.Add(time.Duration(n)*interval))); n++ {
			d := devices[n%len(devices)]
			s.producer.Produce(ctx, harness.LifecycleEvent(s.fixture.Names.Lifecycle, "update", d.Handle, d.AlternateID, "visit", fmt.Sprint(start.Unix(), n)), written.Promise())
		}
		done <- written.Err()
	}()
	return func() error { cancel(); return <-done }
}
