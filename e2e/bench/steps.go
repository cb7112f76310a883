package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// The mean and peak rates that cmrelay is sized for, in events a second.
const (
	meanRate = 1_736
	peakRate = 27_778
)

// steady measures the delay and the CPU at each of some rates.
func steady(rates ...int) func(context.Context, *trialRun) error {
	return func(ctx context.Context, s *trialRun) (err error) {
		for _, rate := range rates {
			// The first seconds let the JVMs, the broker's too, adapt to the new pattern.
			if _, err = s.pace(ctx, rate, 3); err != nil {
				return err
			}
			profiled, before := s.running[0].record(ctx, s.profile, fmt.Sprint(s.trial.name, " at ", rate)), s.cpu()
			s.paced[rate], err = s.pace(ctx, rate, 10)
			s.cores[rate] = (s.cpu() - before).Seconds() / (10 * s.scale)
			if profiled(); err != nil {
				return err
			}
		}
		return nil
	}
}

// spread compares the busiest replica's events with the mean, under steady traffic.
func spread(ctx context.Context, s *trialRun) error {
	counts := make([]float64, len(s.running))
	for _, sign := range []float64{-1, +1} {
		if _, err := s.pace(ctx, 10_000, 2+sign); err != nil {
			return err
		}
		for i, one := range s.running {
			counts[i] += sign * one.metric(ctx, "cps_ncmp_cm_avc_events_forwarded_total")
		}
	}
	var total float64
	for _, count := range counts {
		total += count
	}
	s.spread = slices.Max(counts) * float64(len(counts)) / total
	return nil
}

// rollingRestart replaces each replica in turn. The longest delay of any copy is the longest pause of a partition.
func rollingRestart(ctx context.Context, s *trialRun) error {
	if _, err := s.pace(ctx, meanRate, 5); err != nil {
		return err
	}
	restarted := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(s.running) && err == nil; i++ {
			kafka.Sleep(ctx, time.Second)
			s.running[i].stop(ctx)
			var next *instance
			if next, err = s.trial.launcher(ctx, s.bench, s.fixture); err == nil {
				s.running[i] = next
				err = next.ready(ctx)
			}
			kafka.Sleep(ctx, 3*time.Second) // partitions move to it only after it is ready
		}
		restarted <- err
	}()
	paced, err := s.run.Pace(ctx, meanRate, func(time.Duration) bool { return len(restarted) > 0 })
	s.pause = paced.Max
	return errors.Join(err, <-restarted)
}

// suspension deletes one of the ten clients' topics under traffic.
func suspension(ctx context.Context, s *trialRun) error {
	const rate = 5_000
	if _, err := s.pace(ctx, rate, 3); err != nil {
		return err
	}
	healthy, err := s.pace(ctx, rate, 10)
	if err != nil {
		return err
	}
	noticed := make(chan error, 1)
	go func() {
		kafka.Sleep(ctx, time.Second)
		broken := time.Now()
		err := errors.Join(s.run.DeleteClientTopic(ctx, 0), harness.Until(ctx, func() error {
			if s.running[0].metric(ctx, "cmrelay_client_suspended") == 0 {
				return errors.New("no client is suspended")
			}
			return nil
		}))
		s.noticed = time.Since(broken)
		noticed <- err
	}()
	_, err = s.run.Pace(ctx, rate, func(time.Duration) bool { return len(noticed) > 0 })
	if err = errors.Join(err, <-noticed); err != nil {
		return err
	}
	suspended, err := s.pace(ctx, rate, 10)
	s.healthy, s.suspended = healthy.P99, suspended.P99
	return err
}
