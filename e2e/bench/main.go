// Command bench measures cmrelay, its last release, Kafka Streams and a bare copy loop on Apache Kafka. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

type bench struct {
	cluster *harness.Cluster
	scale   float64
	rounds  int
	only    *regexp.Regexp
	profile string
	scratch string

	results   map[string][]*result // one for each round
	inventory *inventoryCost       // nil unless it was measured
	notes     []string
	failures  error
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == copyLoopCommand {
		if err := copyLoop(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	b := &bench{results: map[string][]*result{}}
	only := flag.String("only", "", "run only the trials whose name or step matches this `regexp`; the steps are "+
		strings.Join([]string{meanRateStep, releaseStep, streamsStep, copyLoopStep, handlesStep, acceptStep, doublingStep, networkStep, queryStep, curveStep, regionsStep, lifecycleStep, snapshotsStep, duringSyncStep, repairsStep, sharesStep, readsStep, conditionsStep, growthStep, tenantsStep}, ", "))
	brokers := flag.String("brokers", "", "use the broker of `make kafka` at this address")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the numbers of events and the times by this")
	flag.IntVar(&b.rounds, "rounds", 3, "run each step's trials this many times, in turn, and give the median with the spread")
	flag.StringVar(&b.profile, "profile", "", "add a CPU profile of each cmrelay backlog to this `folder`")
	flag.Parse()
	var err error
	if b.only, err = regexp.Compile(*only); err == nil {
		err = b.run(*brokers)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(brokers string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.profile != "" {
		if err := os.MkdirAll(b.profile, 0o755); err != nil {
			return err
		}
	}
	if b.scratch, err = os.MkdirTemp("", "cmrelay-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if brokers != "" {
		b.cluster, err = harness.Attach(brokers)
	} else {
		b.cluster, err = harness.Start(ctx, harness.Options{Real: true, FullJIT: true, Heap: "1g"})
	}
	if err != nil {
		return err
	}
	defer b.cluster.Close()

	for _, s := range b.allSeries() {
		b.failures = errors.Join(b.failures, b.runSeries(ctx, s))
	}
	b.failures = errors.Join(b.failures, b.runAccepting(ctx))
	fmt.Print(b.report())
	return b.failures
}

func (b *bench) allSeries() []series {
	of := func(kind workload.Kind) func(int, uint64) (*workload.Workload, error) {
		return func(handles int, seed uint64) (*workload.Workload, error) { return workload.New(kind, handles, seed) }
	}
	// The common topic is off, because a copy that costs both sides the same would bring their ratio nearer to 1.
	regions := func(name string) []trial {
		return []trial{{name: name, steps: in(regionsStep), launcher: cmrelay("--common-topic="), events: overlapEvents, noCommon: true}}
	}
	alone := func(t trial) series {
		return series{name: "overlap", build: of(workload.Overlap), handles: 1000, trials: []trial{t}}
	}
	devices := min(500_000, int(500_000*b.scale))
	return []series{
		{name: "overlap", build: of(workload.Overlap), handles: 50_000, trials: append(overlapTrials(), curveTrials()...)},
		{name: "overlap", build: of(workload.Overlap), handles: 500_000, trials: []trial{{name: manyHandles, steps: in(handlesStep), launcher: cmrelay(), events: overlapEvents}}},
		{name: "regions", build: workload.NewRegions, handles: devices, trials: regions(byRegion), inventory: true},
		{name: "regions", build: workload.NewRegions, handles: devices, trials: regions(byID)},
		{name: "regions", build: workload.NewRegions, handles: lifecycleDevices, trials: lifecycleTrials(quietByRegion, busyByRegion), inventory: true},
		{name: "regions", build: workload.NewRegions, handles: lifecycleDevices, trials: lifecycleTrials(quietByID, busyByID)},
		{name: "overlap", build: of(workload.Overlap), handles: 50_000, trials: snapshotTrials()},
		{name: "overlap", build: of(workload.Overlap), handles: 50_000, trials: []trial{repairsTrial()}},
		{name: "profile", build: of(workload.Profile), handles: 50_000, trials: []trial{
			{name: profileCmrelay, launcher: cmrelay(), events: profileEvents},
			{name: profileStreams, launcher: streams(false), events: profileEvents},
		}},
		{name: "overlap", build: of(workload.Overlap), handles: 50_000, trials: []trial{
			{name: withoutGrant, steps: in(tenantsStep), launcher: granting(false), events: overlapEvents, noCommon: true},
			{name: withGrant, steps: in(tenantsStep), launcher: granting(true), events: overlapEvents, noCommon: true},
		}},
		{name: "profile", build: of(workload.Profile), handles: 5_000, trials: []trial{
			{name: profileWithoutGrant, steps: in(tenantsStep), launcher: granting(false), events: profileEvents, noCommon: true},
			{name: profileWithGrant, steps: in(tenantsStep), launcher: granting(true), events: profileEvents, noCommon: true},
		}},
		{name: "overlap", build: of(workload.Overlap), handles: 1000, trials: []trial{
			{name: floodTrial, steps: in(tenantsStep), once: true, launcher: withTenants, noCommon: true, then: flood},
		}},
		{name: "overlap", build: of(workload.Overlap), handles: 1000, trials: []trial{
			{name: networkLoad, steps: in(networkStep, queryStep), once: true, launcher: inFolder(networkFolder, false), noCommon: true, then: loadNetwork},
			{name: coldStart, steps: in(networkStep), launcher: inFolder(networkFolder, false), noCommon: true, then: useNetwork},
			{name: keptStart, steps: in(networkStep), launcher: inFolder(networkFolder, true), noCommon: true, then: useNetwork},
			{name: queryTrial, steps: in(queryStep), launcher: inFolder(networkFolder, true), noCommon: true, then: queryNetwork},
		}},
		// Each of these fills a cache of its own, so that no other trial pays for it, and the last release never has to read it.
		alone(trial{name: cacheTrial, launcher: cmrelay("--common-topic="), noCommon: true, then: cachedEdits}),
		alone(trial{name: sharesTrial, steps: in(sharesStep), once: true, launcher: inFolder(shareFolder(0), false), noCommon: true, then: shares}),
		alone(trial{name: readsTrial, steps: in(readsStep), once: true, launcher: cmrelay("--common-topic="), noCommon: true, then: largeReads}),
		alone(trial{name: conditionsTrial, steps: in(conditionsStep), once: true, launcher: cmrelay("--common-topic="), noCommon: true, then: conditionEdits}),
		// The larger network comes first, so that a broker that is still warming up can't flatter it.
		alone(trial{name: largeNetwork, steps: in(growthStep), once: true, launcher: cmrelay("--common-topic="), noCommon: true, then: growth(200_000)}),
		alone(trial{name: smallNetwork, steps: in(growthStep), once: true, launcher: cmrelay("--common-topic="), noCommon: true, then: growth(20_000)}),
	}
}

func in(steps ...string) []string { return steps }

// A step is the trials that one comparison needs.
const (
	meanRateStep   = "mean-rate"
	releaseStep    = "against-release"
	streamsStep    = "against-streams"
	copyLoopStep   = "against-copy-loop"
	handlesStep    = "many-handles"
	networkStep    = "whole-network"
	curveStep      = "batch-interval"
	acceptStep     = "accepting"
	doublingStep   = "doubling"
	regionsStep    = "by-region"
	snapshotsStep  = "snapshots"
	duringSyncStep = "during-sync"
	repairsStep    = "repairs"
	sharesStep     = "shares"
	growthStep     = "growth"
)

// The trials' names.
const (
	copyLoopTrial   = "copy loop, no common topic"
	largeBatches    = "cmrelay, no common topic, batches of 5,000"
	cmrelayALO      = "cmrelay, at least once"
	cmrelayEOS      = "cmrelay, exactly once"
	releaseALO      = "last release, at least once"
	releaseEOS      = "last release, exactly once"
	byRegion        = "cmrelay, 100 regions"
	byID            = "cmrelay, the same by id"
	streamsALO      = "Streams, at least once"
	streamsEOS      = "Streams, exactly once"
	twoReplicas     = "cmrelay, 2 replicas"
	fourReplicas    = "cmrelay, 4 replicas"
	manyHandles     = "cmrelay, 500,000 cm-handles"
	profileCmrelay  = "cmrelay, profile"
	profileStreams  = "Streams, profile"
	rollingCmrelay  = "cmrelay, rolling restart"
	rollingStreams  = "Streams, rolling restart"
	suspensionTrial = "cmrelay, one client suspended"
	cacheTrial      = "cmrelay, data cache"
	snapshotsLoad   = "cmrelay, loading devices for snapshots"
	snapshotsALO    = "Snapshots, at least once"
	snapshotsEOS    = "Snapshots, exactly once"
	networkLoad     = "cmrelay, loading a network"
	coldStart       = "cmrelay, cold start"
	keptStart       = "cmrelay, kept folder"
	duringSync      = "cmrelay, changes during a sync"
	repairs         = "cmrelay, all devices turn stale"
	sharesTrial     = "cmrelay, a cache on one replica and on four"
	largeNetwork    = "cmrelay, 200,000 synced devices"
	smallNetwork    = "cmrelay, 20,000 synced devices"
)

// Two thirds of a backlog warm the forwarder up, and the last third is measured.
const (
	overlapEvents = 1_500_000
	profileEvents = 240_000
	warmUp        = 2.0 / 3
)

func overlapTrials() []trial {
	steadyRates := steady(meanRate, peakRate)
	return []trial{
		// This trial is not reported. It warms up the broker's JIT compiler, which would otherwise slow the first real trial.
		{name: "warming the broker up", steps: in(meanRateStep, releaseStep, streamsStep, copyLoopStep, handlesStep, curveStep), once: true,
			launcher: cmrelay("--exactly-once"), events: overlapEvents / 5, then: steadyRates, exactlyOnce: true},
		{name: copyLoopTrial, steps: in(copyLoopStep), launcher: startCopyLoop, events: overlapEvents, noCommon: true},
		{name: largeBatches, steps: in(copyLoopStep), launcher: cmrelay("--common-topic=", "--max-poll-records=5000"), events: overlapEvents, noCommon: true},
		{name: cmrelayALO, steps: in(meanRateStep, releaseStep, streamsStep, handlesStep), launcher: cmrelay(), events: overlapEvents, then: steadyRates},
		{name: releaseALO, steps: in(meanRateStep, releaseStep), launcher: released(), events: overlapEvents, then: steadyRates},
		{name: cmrelayEOS, steps: in(meanRateStep, releaseStep, streamsStep), launcher: cmrelay("--exactly-once"), events: overlapEvents, then: steadyRates, exactlyOnce: true},
		{name: releaseEOS, steps: in(meanRateStep, releaseStep), launcher: released("--exactly-once"), events: overlapEvents, then: steadyRates, exactlyOnce: true},
		{name: streamsALO, steps: in(meanRateStep, streamsStep), launcher: streams(false), events: overlapEvents, then: steadyRates},
		{name: streamsEOS, steps: in(meanRateStep, streamsStep), launcher: streams(true), events: overlapEvents, then: steadyRates, exactlyOnce: true},
		{name: twoReplicas, launcher: cmrelay(), replicas: 2, events: overlapEvents, then: spread},
		{name: fourReplicas, launcher: cmrelay(), replicas: 4, events: overlapEvents, then: spread},
		{name: rollingCmrelay, launcher: cmrelay(), replicas: 2, then: rollingRestart},
		{name: rollingStreams, launcher: streams(false), replicas: 2, then: rollingRestart},
		{name: suspensionTrial, launcher: cmrelay(), then: suspension},
	}
}

// curveTrials show how --batch-interval trades delay for CPU.
func curveTrials() (trials []trial) {
	for _, exactlyOnce := range []bool{false, true} {
		for _, interval := range []string{"2ms", "4ms", "8ms", "25ms", "50ms", "100ms"} {
			trials = append(trials, trial{
				name: "cmrelay, " + map[bool]string{false: "at least once", true: "exactly once"}[exactlyOnce] + ", every " + interval, steps: in(curveStep), once: true,
				launcher: cmrelay("--batch-interval="+interval, fmt.Sprint("--exactly-once=", exactlyOnce)), exactlyOnce: exactlyOnce, then: steady(meanRate),
			})
		}
	}
	return trials
}
