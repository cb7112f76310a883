package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	atLeastOnce = "at-least-once"
	exactlyOnce = "exactly-once"
	bothModes   = "both"

	// recovery is how long a deployment may take to answer after the load's end, and to deliver everything after the last repair.
	recovery = 3 * time.Minute
)

type settings struct {
	seeds    []uint64
	mode     string
	duration time.Duration
	rate     int
	split    int
	keep     bool
	faults   *regexp.Regexp
}

func main() {
	s := settings{seeds: []uint64{rand.Uint64N(1_000_000)}, faults: new(regexp.Regexp)}
	flag.TextVar(s.faults, "faults", regexp.MustCompile("."), "inject only the faults whose names match this `regexp`")
	flag.Func("seed", "seeds, with commas between; each gets a deployment in each mode (default: a random one)", s.setSeeds)
	flag.StringVar(&s.mode, "mode", bothModes, atLeastOnce+", "+exactlyOnce+" or "+bothModes)
	flag.DurationVar(&s.duration, "duration", time.Minute, "how long the load and the faults last")
	flag.IntVar(&s.rate, "rate", 200, "events a second, for each deployment")
	flag.IntVar(&s.split, "split-partitions", 0, "the replicas' --split-partitions")
	flag.BoolVar(&s.keep, "keep", false, "keep the logs of a run that passes too")
	flag.Parse()
	if flag.NArg() > 0 || s.modes() == nil || s.duration <= 0 || s.rate <= 0 || s.split < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := s.run(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func (s *settings) setSeeds(list string) error {
	s.seeds = nil
	for text := range strings.SplitSeq(list, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil || slices.Contains(s.seeds, seed) {
			return errors.New("want distinct whole numbers, as in 1,2,3")
		}
		s.seeds = append(s.seeds, seed)
	}
	return nil
}

func (s settings) modes() []string {
	return map[string][]string{atLeastOnce: {atLeastOnce}, exactlyOnce: {exactlyOnce}, bothModes: {atLeastOnce, exactlyOnce}}[s.mode]
}

// backOff is how long cmrelay may put off the load of a device that has kept turning stale. Its waits double, up to 5 min
// and a jitter.
func (s settings) backOff() time.Duration { return min(s.duration, 8*time.Minute) }

func (s settings) command() string {
	seeds := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.seeds), "[]"), " ", ",")
	return fmt.Sprintf("make chaos ARGS='-seed %s -mode %s -duration %s -rate %d -split-partitions %d -faults %q'",
		seeds, s.mode, s.duration, s.rate, s.split, s.faults)
}

func (s settings) run() error {
	fmt.Println(s.command())
	if _, err := harness.Binary(); err != nil {
		return err
	}
	logs, err := os.MkdirTemp("", "cmrelay-chaos-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends it at once
	if err := s.runOnBrokers(ctx, logFolder(logs)); err != nil {
		return fmt.Errorf("%w\nThe logs are in %s. For the same choices again: %s", err, logs, s.command())
	}
	if s.keep {
		fmt.Println("The logs are in", logs)
		return nil
	}
	return os.RemoveAll(logs)
}

func (s settings) runOnBrokers(ctx context.Context, logs logFolder) error {
	progress("starting %d brokers", brokerCount)
	starting, cancel := context.WithTimeout(ctx, 2*harness.Patience)
	defer cancel()
	b, err := startBrokers(starting, logs)
	if err != nil {
		return err
	}
	defer b.close()
	b.faultLog.only = s.faults
	var deployments []*deployment
	for _, mode := range s.modes() {
		for _, seed := range s.seeds {
			deployments = append(deployments, newDeployment(s, b, mode, seed))
		}
	}
	err = s.runPhases(ctx, b, deployments)
	each(deployments, func(d *deployment) error { d.close(ctx); return nil })
	report(os.Stdout, &b.faultLog, deployments)
	if err == nil && slices.ContainsFunc(deployments, (*deployment).failed) {
		return errors.New("the run failed")
	}
	return err
}

// runPhases takes all deployments through the phases of a run together.
func (s settings) runPhases(ctx context.Context, b *brokers, deployments []*deployment) error {
	progress("starting %d replicas for each of %d deployments", replicaCount, len(deployments))
	each(deployments, func(d *deployment) error { return d.prepare(ctx) })
	if slices.ContainsFunc(deployments, func(d *deployment) bool { return d.err != nil }) {
		return errors.New("a deployment did not start")
	}

	progress("load and faults for %s", s.duration)
	deadline, cancel := context.WithTimeout(ctx, s.duration+recovery)
	defer cancel()
	load, cancel := context.WithTimeout(ctx, s.duration)
	defer cancel()
	injected := make(chan error, 1)
	flowing := func() bool {
		return !slices.ContainsFunc(deployments, func(d *deployment) bool { return !d.flowing() })
	}
	go func() { injected <- b.injectFaults(load, s.seeds[0], s.rate*len(deployments), flowing) }()
	each(deployments, func(d *deployment) error { return d.runLoad(load, deadline) })
	if err := errors.Join(<-injected, ctx.Err()); err != nil {
		return err
	}

	progress("all faults are repaired; waiting for the last events")
	draining, cancel := context.WithTimeout(ctx, recovery+s.backOff()) // a broker that was slow to return has not used up cmrelay's time
	defer cancel()
	each(deployments, func(d *deployment) error { return d.drain(draining) })
	progress("checking")
	each(deployments, func(d *deployment) error { return d.verify(ctx) })
	return nil
}

// each runs a phase of all deployments at once, and adds its error to the deployment's.
func each(deployments []*deployment, phase func(*deployment) error) {
	var running sync.WaitGroup
	for _, d := range deployments {
		running.Go(func() {
			err := phase(d)
			d.err = errors.Join(d.err, err)
		})
	}
	running.Wait()
}

func progress(format string, args ...any) {
	fmt.Println(time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
