package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// Plan says what to test, and what to size for.
type Plan struct {
	Workload   *workload.Workload
	Prefix     string
	Partitions int
	// Events is the backlog for the flat-out step; 0 skips it.
	Events int
	// Rate is for the steady step; 0 takes the planned share of the flat-out rate.
	Rate     int
	Duration time.Duration
	// Daily is in events a day, and Peak in events a second.
	Daily, Peak float64
	// Network is the number of devices to size the cache for, if the workload is synced.
	Network int
}

// Test runs one replica in this process, with cfg's connection and tuning but with topics and a group of its own.
func Test(ctx context.Context, cfg settings.Config, plan Plan, log *slog.Logger, progress func(string)) (report Report, err error) {
	fixture, err := NewFixture(cfg.Connection, plan.Prefix, plan.Workload, plan.Partitions)
	if err != nil {
		return report, err
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err = errors.Join(err, fixture.Close(closing))
	}()
	cfg = forFixture(cfg, fixture.Names)

	progress("creating topics that start with " + fixture.Prefix())
	if err := fixture.Create(ctx); err != nil {
		return report, err
	}
	run, err := fixture.NewRun(cfg.Names.Common != "")
	if err != nil {
		return report, err
	}
	defer run.Close()
	run.Progress = progress
	if plan.Workload.IsSynced() {
		return testSynced(ctx, cfg, plan, log, run)
	}
	return testPlain(ctx, cfg, plan, log, run)
}

func testPlain(ctx context.Context, cfg settings.Config, plan Plan, log *slog.Logger, run *Run) (report Report, err error) {
	cfg.Notifications = false
	if err := withReplica(ctx, cfg, log, func() error { return run.subscribe(ctx) }); err != nil {
		return report, err
	}
	if err := run.Fill(ctx, plan.Events); err != nil {
		return report, err
	}
	cfg.Notifications = true
	err = withReplica(ctx, cfg, log, func() (err error) {
		// Nothing is sent or read meanwhile, so this process's CPU time is the replica's.
		report, err = measure(ctx, run, plan, cfg.Concurrency, func() (Window, error) { return run.Drain(ctx, 0.25, ownCPU) })
		return err
	})
	return report, err
}

func testSynced(ctx context.Context, cfg settings.Config, plan Plan, log *slog.Logger, run *Run) (report Report, err error) {
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return report, err
	}
	// In --state-dir itself, the replica would take the folder of one that is stopped, and empty it.
	if cfg.StateDir, err = os.MkdirTemp(cfg.StateDir, "cmrelay-loadtest-"); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(cfg.StateDir)) }()
	cfg.Notifications, cfg.Roles.Cache = true, true
	var cost CacheCost
	err = withReplica(ctx, cfg, log, func() (err error) {
		if cost, err = fillCache(ctx, run); err == nil {
			report, err = measure(ctx, run, plan, cfg.Concurrency, func() (Window, error) { return run.Burst(ctx, plan.Events, ownCPU) })
		}
		return err
	})
	cost.DiskBytes = DiskBytes(cfg.StateDir) / float64(len(plan.Workload.Handles())) // The replica has put its last rows there.
	if report.Cache = &cost; report.Sizing != nil {
		report.Sizing.Cache = sizeCache(plan.Network, report.Sizing.Replicas, cost)
	}
	return report, err
}

func fillCache(ctx context.Context, run *Run) (cost CacheCost, err error) {
	devices := len(run.fixture.Workload.Handles())
	millisEach := func(since time.Time) float64 { return time.Since(since).Seconds() * 1000 / float64(devices) }
	run.Progress(fmt.Sprintf("loading %d devices", devices))
	start := time.Now()
	if err := run.fixture.LoadDevices(ctx); err != nil {
		return cost, err
	}
	cost.LoadMillis, start = millisEach(start), time.Now()
	if err := run.subscribe(ctx); err != nil {
		return cost, err
	}
	tally, err := run.Verify(ctx)
	cost.SnapshotMillis = millisEach(start)
	return cost, cmp.Or(err, tally.Err(true))
}

func (r *Run) subscribe(ctx context.Context) error {
	r.Progress("subscribing")
	_, err := r.fixture.Subscribe(ctx, r.fixture.Workload.Subscriptions())
	return err
}

// forFixture turns a deployment's settings into those of the test's replica.
func forFixture(cfg settings.Config, names topics.Names) settings.Config {
	if cfg.Names.Common == "" {
		names.Common = ""
	}
	cfg.Names = names
	cfg.Roles, cfg.InstanceID, cfg.KeyRule, cfg.SplitPartitions = settings.Roles{Subscriptions: true, Forward: true}, "", keyrule.Rule{}, 0
	// The workload's devices and clients are made up, so nobody else has the devices, and no client is registered.
	cfg.TellPlugins, cfg.NCMP, cfg.RegisteredOnly = "", settings.NCMP{}, false
	return cfg
}

func measure(ctx context.Context, run *Run, plan Plan, concurrency int, flatOut func() (Window, error)) (report Report, err error) {
	if plan.Events > 0 {
		window, err := flatOut()
		if err != nil {
			return report, err
		}
		report.FlatOutRate, report.CPUMicrosPerEvent = window.Rate(), window.CPUPerEvent()
		report.Sizing = size(plan, headroom*window.Rate(), concurrency)
		if plan.Rate == 0 {
			plan.Rate = 1 + int(headroom*window.Rate())
		}
	}
	paced, err := run.Pace(ctx, plan.Rate, For(plan.Duration))
	report.SteadyRate, report.Lag, report.Copies = paced.Rate, paced.Lag, paced.Tally
	report.P50Millis, report.P99Millis = paced.P50.Seconds()*1000, paced.P99.Seconds()*1000
	if report.Sizing == nil && paced.Rate > 0 && paced.P99 < time.Second {
		report.Sizing = size(plan, paced.Rate, concurrency)
	}
	return report, err
}

func withReplica(ctx context.Context, cfg settings.Config, log *slog.Logger, work func() error) error {
	own := replica.New(cfg, log, prometheus.NewRegistry())
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- own.Run(running) }()
	err := kafka.Until(ctx, time.Minute, own.Ready)
	if err == nil {
		err = work()
	} else {
		err = fmt.Errorf("the replica is not ready: %w", err)
	}
	stop()
	return errors.Join(err, <-stopped)
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
