package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	replicaCount   = 3
	sessionTimeout = 6 * time.Second
)

// replicas are a deployment's processes. Each keeps its state folder when it is started again.
type replicas struct {
	name     string
	flags    []string
	logs     logFolder
	faultLog *faultLog
	running  [replicaCount]*harness.Replica

	faulting sync.Mutex // held during each fault of the replicas

	late []lateInventory // from the logs of those that have ended
}

func (r *replicas) start(ctx context.Context, n int) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), harness.Patience)
	defer cancel()
	state := filepath.Join(string(r.logs), fmt.Sprintf("%s-state-%d", r.name, n))
	r.running[n], err = harness.StartReplica(ctx, nil, append(slices.Clip(r.flags), "--state-dir="+state)...)
	return err
}

// end signals a replica and waits for it. One that has ended by itself, or won't, is an error.
func (r *replicas) end(ctx context.Context, n int, signal syscall.Signal) error {
	replica := r.running[n]
	if replica == nil {
		return nil
	}
	r.running[n] = nil
	r.faultLog.note("replica %d is %s", n, signal)
	err := replica.Alive()
	if err == nil && signal == syscall.SIGTERM {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err = replica.Stop(ctx); ctx.Err() != nil {
			replica.Signal(syscall.SIGQUIT) // Go then logs where each goroutine is stuck
			time.Sleep(time.Second)
		}
	}
	replica.Kill()
	log := replica.Log()
	r.logs.add(fmt.Sprintf("%s-replica-%d.log", r.name, n), log)
	r.late = append(r.late, lateInventories(log, time.Now())...)
	if strings.Contains(log, "the brokers throttle cmrelay") {
		r.faultLog.count("producer quota, replicas throttled")
	}
	if err := errors.Join(err, replica.Race()); err != nil {
		return fmt.Errorf("replica %d: %w", n, err)
	}
	return nil
}

func (r *replicas) endAll(ctx context.Context, signal syscall.Signal) (err error) {
	for n := range replicaCount {
		err = errors.Join(err, r.end(ctx, n, signal))
	}
	return err
}

func (r *replicas) faults() []fault {
	faults := []fault{
		{"replica killed", r.restart(syscall.SIGKILL, 1, 1)},
		{"replica killed", r.restart(syscall.SIGKILL, 1, 1)},
		{"several replicas killed", r.restart(syscall.SIGKILL, 2, replicaCount)},
		{"replica stopped", r.restart(syscall.SIGTERM, 1, 1)},
		{"replica frozen briefly", r.freeze(time.Second/2, sessionTimeout-time.Second)},
		{"replica frozen past its session", r.freeze(sessionTimeout+time.Second, sessionTimeout+5*time.Second)},
		{"replica frozen past its session", r.freeze(sessionTimeout+time.Second, sessionTimeout+5*time.Second)},
	}
	for i, f := range faults {
		faults[i] = r.exclusive(f)
	}
	return faults
}

// exclusive makes a fault wait until no other one has the replicas.
func (r *replicas) exclusive(f fault) fault {
	return fault{f.name, func(ctx context.Context, rng random) error {
		r.faulting.Lock()
		defer r.faulting.Unlock()
		return f.inject(ctx, rng)
	}}
}

// whileEnded runs a step while no replica runs.
func (r *replicas) whileEnded(signal syscall.Signal) func(context.Context, func() error) error {
	return func(ctx context.Context, step func() error) error {
		err := errors.Join(r.endAll(ctx, signal), step())
		for n := range replicaCount {
			err = errors.Join(err, r.start(ctx, n))
		}
		return err
	}
}

// whileFrozen runs a step while every replica is frozen.
func (r *replicas) whileFrozen(_ context.Context, step func() error) error {
	r.faultLog.note("all replicas are frozen")
	for _, replica := range r.running {
		if replica != nil {
			replica.Freeze()
			defer replica.Thaw()
		}
	}
	return step()
}

// restart ends between least and most replicas at once, and starts them again.
func (r *replicas) restart(signal syscall.Signal, least, most int) func(context.Context, random) error {
	return func(ctx context.Context, rng random) (err error) {
		victims := rng.Perm(replicaCount)[:least+rng.IntN(most-least+1)]
		for _, n := range victims {
			err = errors.Join(err, r.end(ctx, n, signal))
		}
		pause(ctx, rng.between(0, 3*time.Second))
		for _, n := range victims {
			err = errors.Join(err, r.start(ctx, n))
		}
		return err
	}
}

func (r *replicas) freeze(shortest, longest time.Duration) func(context.Context, random) error {
	return func(ctx context.Context, rng random) error {
		n := rng.IntN(replicaCount)
		if r.running[n] == nil {
			return nil // its failure to start was already reported
		}
		r.faultLog.note("replica %d is frozen", n)
		r.running[n].Freeze()
		pause(ctx, rng.between(shortest, longest))
		r.running[n].Thaw()
		return nil
	}
}
