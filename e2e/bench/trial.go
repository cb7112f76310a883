package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

const sourcePartitions = 8

// trial is one forwarder on empty topics: it starts, works through a backlog if there is one, and then goes on to its own step.
type trial struct {
	name                  string
	launcher              launcher
	replicas              int // 1 if zero
	events                int
	noCommon, exactlyOnce bool
	then                  func(context.Context, *trialRun) error
}

type result struct {
	coldStart time.Duration
	window    loadtest.Window
	memory    float64                // the highest of any replica, in MB
	paced     map[int]loadtest.Paced // by rate
	cores     map[int]float64
	// Set by the trials that measure them.
	spread                      float64
	pause                       time.Duration
	noticed, healthy, suspended time.Duration
	cacheEdit                   [2]cacheCost // on a small device and a large one
}

// trialRun is a trial under way.
type trialRun struct {
	*bench
	*result
	fixture *loadtest.Fixture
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
	var fixture *loadtest.Fixture
	if err == nil {
		fixture, err = loadtest.NewFixture(kafka.Connection{Brokers: b.cluster.Direct}, "bench-", load, sourcePartitions)
	}
	if err == nil {
		defer func() { b.failures = errors.Join(b.failures, fixture.Close(context.WithoutCancel(ctx))) }()
		err = b.subscribe(ctx, fixture, fmt.Sprintf("%s workload on %d cm-handles", kind, handles))
	}
	if err != nil {
		b.failures = errors.Join(b.failures, err)
		return
	}
	for _, t := range trials {
		s := &trialRun{bench: b, result: &result{paced: map[int]loadtest.Paced{}, cores: map[int]float64{}}, fixture: fixture, trial: t}
		if err := s.perform(ctx); err != nil {
			log.Printf("%s FAILED: %v", t.name, err)
			b.failures = errors.Join(b.failures, fmt.Errorf("%s: %w", t.name, err))
			continue
		}
		b.results[t.name] = s.result
		log.Print(s.row(t.name))
	}
}

func (b *bench) subscribe(ctx context.Context, fixture *loadtest.Fixture, what string) error {
	if err := errors.Join(fixture.Create(ctx), writeStreamsTables(ctx, b.cluster, fixture)); err != nil {
		return err
	}
	replica, err := cmrelay()(ctx, b, fixture)
	if err != nil {
		return err
	}
	defer replica.stop(ctx)
	if err := replica.ready(ctx); err != nil {
		return err
	}
	start := time.Now()
	if err := fixture.Subscribe(ctx); err != nil {
		return err
	}
	took := time.Since(start)
	bytes, err := b.bytesIn(ctx, fixture.Names.Group, fixture.Names.Subscription, fixture.Names.Response)
	b.notes = append(b.notes, fmt.Sprintf("The %d subscriptions of the %s were accepted in %.1f s, and wrote %.1f MB to Kafka. The replica peaked at %.0f MB.",
		len(fixture.Workload.Subscriptions()), what, took.Seconds(), bytes/1e6, replica.peakMemory()))
	log.Print(b.notes[len(b.notes)-1])
	return errors.Join(err, b.timePages(ctx, replica))
}

// timePages notes the slowest of the pages that grow with the subscriptions.
func (b *bench) timePages(ctx context.Context, one *instance) error {
	var slowest time.Duration
	for _, page := range []string{"/overview/live", "/", "/?q=ch-000001", "/?handle=ch-000001", "/goka/query/routes/ch-000001",
		"/goka/query/subscriptions/app01-1", "/goka/monitor/data/processor/0", "/metrics"} {
		start := time.Now()
		if status, _, err := one.replica.Get(ctx, page); status != http.StatusOK {
			return errors.Join(fmt.Errorf("%s answered %d", page, status), err)
		}
		slowest = max(slowest, time.Since(start))
	}
	b.notes[len(b.notes)-1] += fmt.Sprintf(" Its slowest page took %d ms.", slowest.Milliseconds())
	return nil
}

// bytesIn adds up the logs of the topics whose names start with any of the prefixes.
func (b *bench) bytesIn(ctx context.Context, prefixes ...string) (bytes float64, err error) {
	dirs, err := b.cluster.Admin.DescribeAllLogDirs(ctx, nil)
	dirs.Each(func(dir kadm.DescribedLogDir) {
		dir.Topics.Each(func(p kadm.DescribedLogDirPartition) {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(p.Topic, prefix) }) {
				bytes += float64(p.Size)
			}
		})
	})
	return bytes, err
}

func (s *trialRun) perform(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if err := s.fixture.Empty(ctx); err != nil {
		return err
	}
	if s.run, err = s.fixture.NewRun(!s.trial.noCommon); err != nil {
		return err
	}
	defer s.run.Close()
	if err := s.run.Fill(ctx, int(float64(s.trial.events)*s.scale)); err != nil {
		return err
	}
	syscall.Sync()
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

func (s *trialRun) start(ctx context.Context) error {
	start := time.Now()
	for range max(1, s.trial.replicas) {
		one, err := s.trial.launcher(ctx, s.bench, s.fixture)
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

func (s *trialRun) cpu() (total time.Duration) {
	for _, one := range s.running {
		total += one.cpu()
	}
	return total
}

func (s *trialRun) pace(ctx context.Context, rate int, seconds float64) (loadtest.Paced, error) {
	syscall.Sync() // otherwise writing out the gigabytes of an earlier step stalls the broker
	return s.run.Pace(ctx, rate, loadtest.For(time.Duration(seconds*s.scale*float64(time.Second))))
}
