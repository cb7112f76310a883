// Command bench measures cmrelay, Kafka Streams and a bare copy loop on Apache Kafka. See docs/performance.md.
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
	"slices"
	"strings"
	"syscall"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest"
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
	order     []string             // of the trials, as they first ran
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
	only := flag.String("only", "", "run only the trials whose name or step matches this `regexp`; the steps are "+strings.Join(b.stepNames(), ", "))
	brokers := flag.String("brokers", "", "use the broker of `make kafka` at this address")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the numbers of events and cached devices, and the times, by this")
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
	overlap, profile, synced := of(workload.Overlap), of(workload.Profile), of(workload.Synced)
	byIDs, byRegions := b.withReplica(cmrelay, b.subscribeByID), b.withReplica(cmrelay, b.subscribeByRegion)
	withPeer := func(ctx context.Context, fixture *loadtest.Fixture) error {
		return errors.Join(b.writeStreamsTables(ctx, fixture), byIDs(ctx, fixture))
	}
	// The common topic is off, because a copy that costs both sides the same would bring their ratio nearer to 1.
	regions := func(name string) []trial {
		return []trial{{name: name, steps: in(regionsStep), launcher: cmrelay("--common-topic="), events: overlapEvents, noCommon: true}}
	}
	alone := func(t trial) series { return series{build: overlap, handles: 1000, prepare: byIDs, trials: []trial{t}} }
	fill := func(name string) *trial {
		return &trial{name: name + filling, launcher: onOwnFolders(), then: fillCmrelay}
	}
	devices := min(500_000, b.scaled(500_000))
	return []series{
		// Filling is not compared, so it comes first, and warms the broker up.
		{build: synced, handles: b.scaled(syncedDevices), fill: fill(syncedLarge), trials: largeSyncedTrials()},
		{build: synced, handles: b.scaled(syncedDevices), prepare: b.writeStreamsTables, trials: streamsSyncedTrials(),
			fill: &trial{name: syncedStreams + filling, launcher: streams(), then: fillStreams}},
		{build: synced, handles: b.scaled(syncedDevices / 10), fill: fill(syncedSmall), trials: smallSyncedTrials()},
		{build: overlap, handles: 50_000, prepare: withPeer, trials: append(overlapTrials(), curveTrials()...)},
		{build: overlap, handles: 50_000, prepare: byIDs, trials: snapshotTrials()},
		// The release can't read what this one stores, so it has a deployment of its own.
		{build: overlap, handles: 50_000, prepare: b.withReplica(released, b.subscribeByID), trials: releasedSnapshotTrials()},
		{build: overlap, handles: 500_000, prepare: byIDs, trials: []trial{{name: manyHandles, steps: in(handlesStep), launcher: cmrelay(), events: overlapEvents}}},
		{build: workload.NewRegions, handles: devices, prepare: byRegions, trials: regions(byRegion)},
		{build: workload.NewRegions, handles: devices, prepare: byIDs, trials: regions(byID)},
		{build: workload.NewRegions, handles: lifecycleDevices, prepare: byRegions, trials: lifecycleTrials(quietByRegion, busyByRegion)},
		{build: workload.NewRegions, handles: lifecycleDevices, prepare: byIDs, trials: lifecycleTrials(quietByID, busyByID)},
		{build: overlap, handles: 50_000, prepare: byIDs, trials: []trial{repairsTrial()}},
		{build: profile, handles: 50_000, prepare: withPeer, trials: []trial{
			{name: profileCmrelay, launcher: cmrelay(), events: profileEvents},
			{name: profileStreams, launcher: streams(), events: profileEvents},
		}},
		{build: overlap, handles: 50_000, prepare: byIDs, trials: []trial{
			{name: withoutGrant, steps: in(tenantsStep), launcher: granting(false), events: overlapEvents, noCommon: true},
			{name: withGrant, steps: in(tenantsStep), launcher: granting(true), events: overlapEvents, noCommon: true},
		}},
		{build: profile, handles: 5_000, prepare: byIDs, trials: []trial{
			{name: profileWithoutGrant, steps: in(tenantsStep), launcher: granting(false), events: profileEvents, noCommon: true},
			{name: profileWithGrant, steps: in(tenantsStep), launcher: granting(true), events: profileEvents, noCommon: true},
		}},
		{build: overlap, handles: 1000, prepare: byIDs, trials: []trial{
			{name: floodTrial, steps: in(tenantsStep), once: true, launcher: withTenants, noCommon: true, then: flood},
		}},
		{build: overlap, handles: 1000, prepare: byIDs, trials: []trial{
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

// stepNames lists the steps of all trials.
func (b *bench) stepNames() []string {
	names := in(acceptStep, doublingStep)
	for _, s := range b.allSeries() {
		for _, t := range s.trials {
			names = append(names, t.steps...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// scaled is a count that follows -scale.
func (b *bench) scaled(count int) int { return max(4, int(float64(count)*b.scale)) }

func (b *bench) note(format string, args ...any) {
	b.notes = append(b.notes, fmt.Sprintf(format, args...))
	log.Print(b.notes[len(b.notes)-1])
}

func in(steps ...string) []string { return steps }

// A step is the trials that one comparison needs.
const (
	plainCPUStep   = "plain-cpu"
	delayStep      = "plain-delay"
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
	brokerWarmUp    = "warming the broker up"
	copyLoopTrial   = "copy loop, no common topic"
	largeBatches    = "cmrelay, no common topic, batches of 5,000"
	plainCmrelay    = "cmrelay, plain"
	plainStreams    = "Streams, plain"
	byRegion        = "cmrelay, 100 regions"
	byID            = "cmrelay, the same by id"
	twoReplicas     = "cmrelay, 2 replicas"
	fourReplicas    = "cmrelay, 4 replicas"
	manyHandles     = "cmrelay, 500,000 cm-handles"
	profileCmrelay  = "cmrelay, profile"
	profileStreams  = "Streams, profile"
	rollingCmrelay  = "cmrelay, rolling restart"
	rollingStreams  = "Streams, rolling restart"
	suspensionTrial = "cmrelay, one client suspended"
	cacheTrial      = "cmrelay, data cache"
	snapshotsTrial  = "cmrelay, snapshots"
	releasedTrial   = "last release, snapshots"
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
	delays := func(ctx context.Context, s *trialRun) error {
		if !s.asked(delayStep) {
			return nil
		}
		return steady(meanRate, peakRate)(ctx, s)
	}
	return slices.Concat([]trial{
		// This trial is not reported. It warms up the broker's JIT compiler, which would otherwise slow the first real trial.
		{name: brokerWarmUp, steps: in(plainCPUStep, delayStep, copyLoopStep, handlesStep, curveStep), once: true,
			launcher: cmrelay(exactlyOnceFlag), events: overlapEvents / 5, then: delays, exactlyOnce: true},
		{name: copyLoopTrial, steps: in(copyLoopStep), launcher: startCopyLoop, events: overlapEvents, noCommon: true},
		{name: largeBatches, steps: in(copyLoopStep), launcher: cmrelay("--common-topic=", "--max-poll-records=5000"), events: overlapEvents, noCommon: true},
	}, inBothModes(trial{name: plainCmrelay, steps: in(plainCPUStep, delayStep, syncedPlainStep, handlesStep), events: overlapEvents, then: delays}, cmrelay),
		inBothModes(trial{name: plainStreams, steps: in(plainCPUStep, delayStep), events: overlapEvents, then: delays}, streams), []trial{
			{name: twoReplicas, launcher: cmrelay(), replicas: 2, events: overlapEvents, then: spread},
			{name: fourReplicas, launcher: cmrelay(), replicas: 4, events: overlapEvents, then: spread},
			{name: rollingCmrelay, launcher: cmrelay(), replicas: 2, then: rollingRestart},
			{name: rollingStreams, launcher: streams(), replicas: 2, then: rollingRestart},
			{name: suspensionTrial, launcher: cmrelay(), then: suspension},
		})
}

// curveTrials show how --batch-interval trades delay for CPU.
func curveTrials() (trials []trial) {
	for _, interval := range []string{"2ms", "8ms", "25ms", "50ms", "100ms"} {
		trials = append(trials, inBothModes(trial{name: "cmrelay, every " + interval, steps: in(curveStep), once: true, then: steady(meanRate)},
			func(flags ...string) launcher { return cmrelay(append(flags, "--batch-interval="+interval)...) })...)
	}
	return trials
}
