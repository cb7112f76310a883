package main

import (
	"context"
	"errors"
	"log"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

const sourcePartitions = 8

// trial is one forwarder on a series' topics: it starts, works through a backlog if there is one, and then goes on to its own step.
type trial struct {
	name string
	// steps names the comparisons that need it. A trial that none needs runs in the first round only, as does one with once.
	steps                 []string
	once                  bool
	launcher              launcher
	replicas              int // 1 if zero
	events                int
	lifecycleRate         int // a second, from before the start
	noCommon, exactlyOnce bool
	then                  func(context.Context, *trialRun) error
}

// mode is a guarantee, with the words that end a trial's name and the flags that ask for it.
type mode struct {
	suffix      string
	exactlyOnce bool
	flags       []string
}

const exactlyOnceFlag = "--exactly-once"

var modes = []mode{{suffix: ", at least once"}, {", exactly once", true, []string{exactlyOnceFlag}}}

func inBothModes(t trial, launch func(flags ...string) launcher) (both []trial) {
	for _, m := range modes {
		one := t
		one.name, one.exactlyOnce, one.launcher = t.name+m.suffix, m.exactlyOnce, launch(m.flags...)
		both = append(both, one)
	}
	return both
}

type result struct {
	coldStart time.Duration
	window    loadtest.Window
	drained   time.Duration          // from ready to the backlog's end
	memory    float64                // the highest of any replica, in MB
	paced     map[int]loadtest.Paced // by rate
	cores     map[int]float64
	// Set by the trials that measure them.
	spread                      float64
	pause                       time.Duration
	noticed, healthy, suspended time.Duration
	cacheEdit                   [2]cacheCost // on a small device and a large one
	accepted                    acceptCost
	network                     networkCost
	query                       queryCost
	flood                       floodCost
	snapshots                   snapshotCost
	sync                        syncCost
	repairs                     repairCost
	shares                      shareSizes
	growth                      growthCost
	conditions                  conditionCost
}

// trialRun is a trial under way.
type trialRun struct {
	*bench
	*result
	fixture *loadtest.Fixture
	run     *loadtest.Run
	trial   trial
	running []*instance
	// relay and producer are for the steps' own clients and events. The producer writes to the source, unless a record has a topic.
	relay    *client.Client
	producer *kgo.Client
}

func (s *trialRun) perform(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	if s.run == nil { // Otherwise the trial goes on from what the one before it has left.
		if err := s.fixture.Empty(ctx); err != nil {
			return err
		}
		if s.run, err = s.fixture.NewRun(!s.trial.noCommon); err != nil {
			return err
		}
		defer s.run.Close()
	}
	disconnect, err := s.connect()
	if err != nil {
		return err
	}
	defer disconnect()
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
	stopChanging := s.changeDevices(ctx)
	defer func() { err = errors.Join(err, stopChanging()) }()
	if err := s.start(ctx); err != nil {
		return err
	}
	if ready := time.Now(); s.trial.events > 0 {
		profiled := s.running[0].record(ctx, s.profile, s.trial.name)
		if s.window, err = s.run.Drain(ctx, warmUp, s.cpu); err != nil {
			return err
		}
		s.drained = time.Since(ready)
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

func (s *trialRun) connect() (disconnect func(), err error) {
	names := s.fixture.Names
	if s.producer, err = s.cluster.Client(kgo.DefaultProduceTopic(names.Source), kgo.ProducerLinger(0), kgo.MaxBufferedBytes(32<<20)); err != nil {
		return nil, err
	}
	s.relay, err = client.New(client.Config{Brokers: s.cluster.Direct, RequestTopic: names.Subscription, ResponseTopic: names.Response, ClientTopic: names.Client})
	if err != nil {
		s.producer.Close()
		return nil, err
	}
	return func() { s.relay.Close(); s.producer.Close() }, nil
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

// asked reports whether a step needs more of the trial than the others that it serves.
func (s *trialRun) asked(step string) bool {
	return s.wants(trial{name: s.trial.name, steps: in(step)})
}

func (s *trialRun) note(format string, args ...any) { s.bench.note(s.trial.name+": "+format, args...) }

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
