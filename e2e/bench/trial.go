package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/workload"
)

const sourcePartitions = 8

// trial is one subject on empty topics: it starts, works through a backlog if there is one, and then goes on to its own step.
type trial struct {
	name                  string
	subject               subject
	replicas              int // 1 if zero
	events                int
	noCommon, exactlyOnce bool
	then                  func(context.Context, *stage) error
}

type result struct {
	coldStart time.Duration
	window    loadtest.Window
	memory    float64 // the highest of any replica, in MB
	paced     map[int]loadtest.Paced
	// Set by the trials that measure them.
	spread                      float64
	pause                       time.Duration
	noticed, healthy, suspended time.Duration
}

// stage is a trial under way.
type stage struct {
	*bench
	*result
	rig     *loadtest.Rig
	run     *loadtest.Run
	trial   trial
	running []*instance
}

// series subscribes once, and runs the trials that were asked for.
func (b *bench) series(ctx context.Context, kind workload.Kind, handles int, trials []trial) {
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !b.only.MatchString(t.name) })
	if len(trials) == 0 || ctx.Err() != nil {
		return
	}
	load, err := workload.New(kind, handles, 1)
	var rig *loadtest.Rig
	if err == nil {
		rig, err = loadtest.NewRig(kafka.Connection{Brokers: b.cluster.Direct}, "bench-", load, sourcePartitions)
	}
	if err == nil {
		defer func() { b.failures = errors.Join(b.failures, rig.Close(context.WithoutCancel(ctx))) }()
		err = b.subscribe(ctx, rig, fmt.Sprintf("%s workload on %d cm-handles", kind, handles))
	}
	if err != nil {
		b.failures = errors.Join(b.failures, err)
		return
	}
	for _, t := range trials {
		s := &stage{bench: b, result: &result{paced: map[int]loadtest.Paced{}}, rig: rig, trial: t}
		if err := s.perform(ctx); err != nil {
			log.Printf("%s FAILED: %v", t.name, err)
			b.failures = errors.Join(b.failures, fmt.Errorf("%s: %w", t.name, err))
			continue
		}
		b.results[t.name] = s.result
		log.Print(s.row(t.name))
	}
}

func (b *bench) subscribe(ctx context.Context, rig *loadtest.Rig, what string) error {
	if err := errors.Join(rig.Create(ctx), writeStreamsTables(ctx, b.cluster, rig)); err != nil {
		return err
	}
	replica, err := cmrelay()(ctx, b, rig)
	if err != nil {
		return err
	}
	defer replica.stop(ctx)
	if err := replica.ready(ctx); err != nil {
		return err
	}
	start := time.Now()
	if err := rig.Subscribe(ctx); err != nil {
		return err
	}
	took := time.Since(start)
	dirs, err := b.cluster.Admin.DescribeAllLogDirs(ctx, nil)
	var bytes int64
	dirs.Each(func(dir kadm.DescribedLogDir) {
		dir.Topics.Each(func(p kadm.DescribedLogDirPartition) {
			if strings.HasPrefix(p.Topic, rig.Names.Group) || p.Topic == rig.Names.Subscription || p.Topic == rig.Names.Response {
				bytes += p.Size
			}
		})
	})
	b.notes = append(b.notes, fmt.Sprintf("The %d subscriptions of the %s were accepted in %.1f s, and wrote %.1f MB to Kafka. The replica peaked at %.0f MB.",
		len(rig.Workload.Subscriptions()), what, took.Seconds(), float64(bytes)/1e6, replica.peakMemory()))
	log.Print(b.notes[len(b.notes)-1])
	return err
}

func (s *stage) perform(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if err := s.rig.Empty(ctx); err != nil {
		return err
	}
	if s.run, err = s.rig.NewRun(!s.trial.noCommon); err != nil {
		return err
	}
	defer s.run.Close()
	if err := s.run.Fill(ctx, int(float64(s.trial.events)*s.scale)); err != nil {
		return err
	}
	defer func() {
		for _, one := range s.running {
			s.memory = max(s.memory, one.peakMemory())
			one.stop(ctx)
			if err != nil {
				log.Print(one.Log())
			}
		}
	}()
	if err := s.start(ctx); err != nil {
		return err
	}
	if s.trial.events > 0 {
		profiled := s.running[0].record(ctx, s.profile, s.trial.name)
		if s.window, err = s.run.Drain(ctx, warmUp, s.cpu); err != nil {
			return err
		}
		profiled()
	}
	if s.trial.then != nil {
		if err := s.trial.then(ctx, s); err != nil {
			return err
		}
	}
	tally, err := s.run.Verify(ctx)
	return errors.Join(err, tally.Err(s.trial.exactlyOnce))
}

func (s *stage) start(ctx context.Context) error {
	start := time.Now()
	for range max(1, s.trial.replicas) {
		one, err := s.trial.subject(ctx, s.bench, s.rig)
		if err != nil {
			return err
		}
		s.running = append(s.running, one)
	}
	for _, one := range s.running {
		if err := one.ready(ctx); err != nil {
			return err
		}
	}
	s.coldStart = time.Since(start)
	return nil
}

func (s *stage) cpu() (total time.Duration) {
	for _, one := range s.running {
		total += one.cpu()
	}
	return total
}

func (s *stage) pace(ctx context.Context, rate int, seconds float64) (loadtest.Paced, error) {
	return s.run.Pace(ctx, rate, loadtest.For(time.Duration(seconds*s.scale*float64(time.Second))))
}

// The owner's mean and peak, in events a second.
const (
	meanRate = 1_736
	peakRate = 27_778
)

func steadyRates(ctx context.Context, s *stage) (err error) {
	for _, rate := range []int{meanRate, peakRate} {
		// The first seconds let the JVMs, the broker's too, adapt to the new pattern.
		if _, err = s.pace(ctx, rate, 3); err == nil {
			s.paced[rate], err = s.pace(ctx, rate, 10)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spread compares the busiest replica's events with the mean, under steady traffic.
func spread(ctx context.Context, s *stage) error {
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
func rollingRestart(ctx context.Context, s *stage) error {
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
			if next, err = s.trial.subject(ctx, s.bench, s.rig); err == nil {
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
func suspension(ctx context.Context, s *stage) error {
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
		err := errors.Join(s.run.Break(ctx, 0), harness.Until(ctx, func() error {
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
