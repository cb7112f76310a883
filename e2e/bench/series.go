package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

// series is the trials that share one workload's subscriptions.
type series struct {
	build   func(handles int, seed uint64) (*workload.Workload, error)
	handles int
	// prepare, if set, comes before the first trial.
	prepare func(context.Context, *loadtest.Fixture) error
	// fill, if set, is a first trial that the others need. They then share its topics, its state and its verifier.
	fill   *trial
	trials []trial
}

func (b *bench) wants(t trial) bool {
	return b.only.MatchString(t.name) || slices.ContainsFunc(t.steps, b.only.MatchString)
}

// runSeries subscribes once, and runs the trials that were asked for.
func (b *bench) runSeries(ctx context.Context, s series) (failures error) {
	s.trials = slices.DeleteFunc(s.trials, func(t trial) bool { return !b.wants(t) })
	if len(s.trials) == 0 || ctx.Err() != nil {
		return nil
	}
	load, err := s.build(s.handles, 1)
	if err != nil {
		return err
	}
	fixture, err := loadtest.NewFixture(kafka.Connection{Brokers: b.cluster.Direct}, "bench-", load, sourcePartitions)
	if err != nil {
		return err
	}
	defer func() {
		failures = errors.Join(failures, fixture.Close(context.WithoutCancel(ctx)), os.RemoveAll(b.folder(fixture.Prefix())))
	}()
	if err := fixture.Create(ctx); err != nil {
		return err
	}
	if s.prepare != nil {
		if err := s.prepare(ctx, fixture); err != nil {
			return err
		}
	}
	repeated := slices.DeleteFunc(slices.Clone(s.trials), func(t trial) bool { return t.once || t.steps == nil })
	trials := slices.Concat(s.trials, slices.Repeat(repeated, max(0, b.rounds-1)))
	if s.fill == nil {
		return b.runTrials(ctx, fixture, nil, trials)
	}
	shared, err := fixture.NewRun(true)
	if err != nil {
		return err
	}
	defer shared.Close()
	if err := b.runTrials(ctx, fixture, shared, []trial{*s.fill}); err != nil {
		return err
	}
	return b.runTrials(ctx, fixture, shared, trials)
}

func (b *bench) runTrials(ctx context.Context, fixture *loadtest.Fixture, shared *loadtest.Run, trials []trial) (failures error) {
	for _, t := range trials {
		if ctx.Err() != nil {
			break
		}
		run := &trialRun{bench: b, result: &result{paced: map[int]loadtest.Paced{}, cores: map[int]float64{}}, fixture: fixture, run: shared, trial: t}
		if err := run.perform(ctx); err != nil {
			log.Printf("%s FAILED: %v", t.name, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", t.name, err))
			continue
		}
		log.Print(run.row(t.name))
		b.add(t.name, run.result)
	}
	return failures
}

// withReplica prepares a series through a replica that then stops.
func (b *bench) withReplica(launch func(...string) launcher, use func(context.Context, *loadtest.Fixture, *instance) error) func(context.Context, *loadtest.Fixture) error {
	return func(ctx context.Context, fixture *loadtest.Fixture) error {
		replica, err := launch("--pprof")(ctx, b, fixture)
		if err != nil {
			return err
		}
		defer replica.stop(ctx)
		if err := replica.ready(ctx); err != nil {
			return err
		}
		if err := use(ctx, fixture, replica); err != nil {
			return err
		}
		return b.timePages(ctx, replica)
	}
}

func (b *bench) subscribeByID(ctx context.Context, fixture *loadtest.Fixture, replica *instance) error {
	subscriptions := fixture.Workload.Subscriptions()
	start := time.Now()
	if _, err := fixture.Subscribe(ctx, subscriptions); err != nil {
		return err
	}
	took := time.Since(start)
	bytes, err := b.bytesIn(ctx, fixture.Names.Group, fixture.Names.Subscription, fixture.Names.Response)
	b.note("%d subscriptions by id on %d cm-handles were accepted in %.1f s, and wrote %.1f MB to Kafka. The replica peaked at %.0f MB.",
		len(subscriptions), len(fixture.Workload.Handles()), took.Seconds(), bytes/1e6, replica.peakMemory())
	return err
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
	b.note("Its slowest page took %d ms.", slowest.Milliseconds())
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
