package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

// launcher starts one process of a forwarder under test: cmrelay, Kafka Streams or the copy loop.
type launcher func(context.Context, *bench, *loadtest.Fixture) (*instance, error)

type instance struct {
	*harness.Process
	replica *harness.Replica // nil unless it is cmrelay
	ready   func(context.Context) error
}

func cmrelay(flags ...string) launcher {
	return replicaOf(harness.Binary, flags)
}

// released starts the release that the snapshots' target is set against.
func released(flags ...string) launcher {
	return replicaOf(func() (string, error) { return harness.Released(harness.LastRelease) }, flags)
}

func replicaOf(build func() (string, error), flags []string) launcher {
	return func(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		binary, err := build()
		if err != nil {
			return nil, err
		}
		n := fixture.Names
		replica, err := harness.StartReplicaOf(ctx, binary, nil, append([]string{
			"--brokers=" + strings.Join(b.cluster.Brokers, ","), "--group=" + n.Group, "--source-topic=" + n.Source, "--common-topic=" + n.Common,
			"--subscription-topic=" + n.Subscription, "--response-topic=" + n.Response, "--client-topic=" + n.Client,
			"--lifecycle-topic=" + n.Lifecycle, "--state-dir=" + b.scratch, fmt.Sprint("--pprof=", b.profile != ""),
		}, flags...)...)
		if err != nil {
			return nil, err
		}
		return &instance{Process: replica.Process, replica: replica, ready: replica.AwaitReady}, nil
	}
}

func startCopyLoop(_ context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := []string{copyLoopCommand, b.cluster.Brokers[0], fixture.Prefix() + "copy", fixture.Names.Source}
	for _, client := range fixture.Workload.Clients() {
		args = append(args, fixture.Names.ClientTopic(client))
	}
	return startLogging(exec.Command(self, args...), "state RUNNING")
}

// startLogging starts a process that is ready when it prints a text.
func startLogging(cmd *exec.Cmd, text string) (*instance, error) {
	process, err := harness.StartProcess(cmd)
	return &instance{Process: process, ready: func(ctx context.Context) error {
		return harness.Until(ctx, func() error {
			if !strings.Contains(process.Log(), text) {
				return errors.Join(errors.New("not ready"), process.Alive())
			}
			return nil
		})
	}}, err
}

func (i *instance) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = i.Stop(ctx) // a JVM ends with status 143
	i.Kill()
}

// cpu is the process's user and system time. Linux's clock for it counts nanoseconds, where /proc has ticks of 10 ms.
func (i *instance) cpu() time.Duration {
	var used unix.Timespec
	clock := int32(^i.PID()<<3 | 2)     // as clock_getcpuclockid(3) makes it
	_ = unix.ClockGettime(clock, &used) // A process that has ended gives 0.
	return time.Duration(used.Nano())
}

// awaitRest waits until the process has used little CPU for a second, and so has finished its work in the background.
func (i *instance) awaitRest(ctx context.Context) error {
	return harness.Until(ctx, func() error {
		if cores := i.coresOver(ctx, time.Second); cores > 0.1 {
			return fmt.Errorf("the replica still uses %.2f cores", cores)
		}
		return i.Alive()
	})
}

// coresOver waits for a time, and gives the CPU that the process used meanwhile, in cores.
func (i *instance) coresOver(ctx context.Context, wait time.Duration) float64 {
	start, before := time.Now(), i.cpu()
	kafka.Sleep(ctx, wait)
	return (i.cpu() - before).Seconds() / time.Since(start).Seconds()
}

// peakMemory is the highest resident size so far, in MB.
func (i *instance) peakMemory() float64 {
	bytes, _ := i.PeakMemory()
	return float64(bytes) / 1e6
}

func (i *instance) metric(ctx context.Context, name string, labels ...string) float64 {
	metrics, _ := i.replica.Metrics(ctx)
	return metrics.Sum(name, labels...)
}

// record saves CPU profiles of cmrelay, two seconds each, until the returned function is called. pprof adds several up.
func (i *instance) record(ctx context.Context, folder, name string) (stop func()) {
	if folder == "" || i.replica == nil {
		return func() {}
	}
	var stopped atomic.Bool
	var recording sync.WaitGroup
	recording.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			_, profile, err := i.replica.Get(ctx, "/debug/pprof/profile?seconds=2")
			if err != nil {
				return
			}
			file := fmt.Sprintf("%s-%d.prof", regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"), n)
			if err := os.WriteFile(filepath.Join(folder, file), []byte(profile), 0o600); err != nil {
				log.Print(err)
			}
		}
	})
	// The last profile is waited for, since a replica takes only one at a time.
	return func() { stopped.Store(true); recording.Wait() }
}
