package main

import (
	"fmt"
	"slices"
	"strings"
)

// noTarget is the limit of a measure that is only shown.
const noTarget = 0

// targets collects a table's rows for the measures whose trials have run.
type targets struct {
	*bench
	rows []string
}

func (b *bench) targetRows() []string {
	t := &targets{bench: b}
	for _, m := range modes {
		t.synced(m)
		t.plain(m)
	}
	t.forwarding()
	t.accepting()
	t.cache()
	return t.rows
}

func (t *targets) compare(measure, unit string, got figures, limit float64) {
	if len(got) == 0 {
		return
	}
	decimals := map[string]int{"×": 2, " s": 1}[unit]
	target, verdict := fmt.Sprintf("≤ %.*f%s", decimals, limit, unit), "**missed**" // also when it is not a number
	if limit == noTarget {
		target, verdict = "", ""
	} else if got.median() <= limit {
		verdict = "met"
	}
	t.rows = append(t.rows, fmt.Sprintf("| %s | %s | %s | %s |", measure, got.text(decimals, unit), target, verdict))
}

func (t *targets) ratio(measure, of, to string, figure func(*result) float64, limit float64) {
	t.compare(measure, "×", t.figures(of, figure).against(t.figures(to, figure)), limit)
}

func (t *targets) absolute(measure, of, unit string, figure func(*result) float64, limit float64) {
	t.compare(measure, unit, t.figures(of, figure), limit)
}

// delay leaves its row out if the trials ran for another step, and so had no steady traffic.
func (t *targets) delay(measure, of, to string, rate int) {
	if slices.ContainsFunc(slices.Concat(t.results[of], t.results[to]), func(r *result) bool { return r.paced[rate].P99 == 0 }) {
		return
	}
	t.ratio(fmt.Sprintf("p99 delay at %d events/s against Streams, %s", rate, measure), of, to, func(r *result) float64 { return millis(r.paced[rate].P99) }, 1)
}

func cpu(r *result) float64     { return r.window.CPUPerEvent() }
func memory(r *result) float64  { return r.memory }
func toReady(r *result) float64 { return r.coldStart.Seconds() }
func pause(r *result) float64   { return millis(r.pause) }

func (t *targets) synced(m mode) {
	in := m.suffix
	t.ratio("CPU per event against Streams with RocksDB, synced"+in, syncedLarge+in, syncedStreams+in, cpu, 0.5)
	t.ratio("CPU per event, synced against plain"+in, syncedLarge+in, plainCmrelay+in, cpu, 6)
	t.ratio("CPU per event with ten times the devices, synced"+in, syncedLarge+in, syncedSmall+in, cpu, 1.3)
	t.ratio("Total CPU per event on 4 replicas against one, with a tenth of the devices, synced"+in, syncedFour+in, syncedSmall+in, cpu, 1.15)
	t.delay("synced"+in, syncedLarge+in, syncedStreams+in, meanRate)
	t.ratio("Peak memory against Streams, synced"+in, syncedLarge+in, syncedStreams+in, memory, 0.5)
	t.absolute("Peak memory, synced"+in, syncedLarge+in, " MB", memory, 512)
	t.ratio(fmt.Sprintf("CPU for the snapshots of %d devices against the last release%s", len(t.snapshotHandles()), in),
		snapshotsTrial+in, releasedTrial+in, func(r *result) float64 { return r.snapshots.cpu.Seconds() }, 0.5)
	t.ratio("A takeover with a hot standby against one without, with a tenth of the devices"+in, takeoverTrial(syncedSmall, 1)+in, takeoverTrial(syncedSmall, 0)+in, pause, 0.1)
	t.ratio("A takeover with a hot standby against one without, with all devices"+in, takeoverTrial(syncedLarge, 1)+in, takeoverTrial(syncedLarge, 0)+in, pause, 0.1)
}

func (t *targets) plain(m mode) {
	in, limit := m.suffix, 0.35
	if m.exactlyOnce {
		limit = 0.45
	}
	ours, theirs := plainCmrelay+in, plainStreams+in
	t.ratio("CPU per event against Streams, plain"+in, ours, theirs, cpu, limit)
	t.absolute("The peak rate against one replica's flat-out rate, plain"+in, ours, "×", func(r *result) float64 { return peakRate / r.window.Rate() }, 1)
	t.absolute("Peak memory, plain"+in, ours, " MB", memory, 256)
	t.ratio("Peak memory against Streams, plain"+in, ours, theirs, memory, 1.0/3)
	t.delay("plain"+in, ours, theirs, meanRate)
	t.delay("plain"+in, ours, theirs, peakRate)
}

func (t *targets) forwarding() {
	atLeastOnce := plainCmrelay + modes[0].suffix
	t.ratio("CPU per event against Streams, profile", profileCmrelay, profileStreams, cpu, 1)
	t.absolute("Peak memory, profile", profileCmrelay, " MB", memory, 512)
	t.ratio("Cold start against Streams, profile", profileCmrelay, profileStreams, toReady, 1)
	t.ratio("CPU per event against the copy loop", largeBatches, copyLoopTrial, cpu, 1.7)
	t.ratio("CPU per event, exactly once against at least once", plainCmrelay+modes[1].suffix, atLeastOnce, cpu, 1.2)
	t.ratio("CPU per event, ten times the cm-handles", manyHandles, atLeastOnce, cpu, 1.15)
	t.ratio("Peak memory, ten times the cm-handles", manyHandles, atLeastOnce, memory, 10)
	t.ratio("Cold start, ten times the cm-handles", manyHandles, atLeastOnce, toReady, 10)
	t.ratio("CPU per event, 100 regions against the same by id", byRegion, byID, cpu, 1.2)
	drained := func(r *result) float64 { return r.drained.Seconds() }
	t.ratio("A backlog's time with 200 lifecycle events a second against none, by region", busyByRegion, quietByRegion, drained, 1.2)
	t.ratio("The same, by id", busyByID, quietByID, drained, 1.2)
	t.ratio("CPU per copy with a grant against without", withGrant, withoutGrant, cpu, 1.2)
	t.ratio("CPU per copy with a grant against without, profile", profileWithGrant, profileWithoutGrant, cpu, 1.2)
	t.absolute("A tenant's slowest reply while one of 1,000 sends 10,000 requests", floodTrial, " ms", func(r *result) float64 { return millis(r.flood.slowestReply) }, 2000)
	t.absolute("Until all of those are answered", floodTrial, " s", func(r *result) float64 { return r.flood.flood.Seconds() }, noTarget)
	t.absolute("An idle replica with 1,000 tenants, against one core", floodTrial, "×", func(r *result) float64 { return r.flood.idleCores }, noTarget)
	if t.inventory != nil {
		t.compare("The slowest reply to a region", " ms", figures{millis(t.inventory.slowestRegion)}, 1000)
		t.compare("The inventory's live heap for each device", " bytes", figures{t.inventory.heapPerDevice}, 500)
	}
	for _, name := range []string{twoReplicas, fourReplicas} {
		count := strings.TrimPrefix(name, "cmrelay, ")
		t.ratio("Total CPU per event against one replica, "+count, name, atLeastOnce, cpu, 1.15)
		t.absolute("The busiest replica's events against the mean, "+count, name, "×", func(r *result) float64 { return r.spread }, 1.1)
	}
	if t.results[rollingStreams] != nil {
		t.absolute("Longest pause in a rolling restart, against Streams'", rollingCmrelay, " ms", pause, t.figures(rollingStreams, pause).median())
	}
	t.absolute("The others' p99 delay with one of ten clients suspended", suspensionTrial, "×", func(r *result) float64 { return millis(r.suspended) / millis(r.healthy) }, 1.5)
	t.absolute("Time to notice that client's fault", suspensionTrial, " s", func(r *result) float64 { return r.noticed.Seconds() }, 5)
}

func (t *targets) accepting() {
	acceptCPU := func(r *result) float64 { return r.accepted.cpu.Seconds() }
	t.absolute("Accepting the profile workload", acceptProfile, " s", func(r *result) float64 { return r.accepted.time.Seconds() }, noTarget)
	for _, target := range crowdedTargets {
		many, few := crowdTrial(2*crowd, target), crowdTrial(crowd, target)
		t.ratio("Twice the subscriptions on `"+target+"`, CPU", many, few, acceptCPU, 2.2)
		t.ratio("The same, bytes written", many, few, func(r *result) float64 { return r.accepted.bytes }, 2.2)
	}
}

func (t *targets) cache() {
	t.absolute("Peak memory while the synced devices are loaded and sent", syncedLarge+filling, " MB", memory, 512)
	t.absolute("A cache edit on 20 MB against one on 2 kB, time", cacheTrial, "×", func(r *result) float64 { return millis(r.cacheEdit[1].time) / millis(r.cacheEdit[0].time) }, 2)
	t.absolute("The same, bytes written", cacheTrial, "×", func(r *result) float64 { return r.cacheEdit[1].bytes / r.cacheEdit[0].bytes }, 2)
	t.ratio("A start with the cache's folder kept against a cold one, CPU", keptStart, coldStart, func(r *result) float64 { return r.network.start.Seconds() }, 0.3)
	t.absolute("The same, until ready", keptStart, " s", toReady, 5)
	t.absolute("The cache on disk against its JSON", keptStart, "×", func(r *result) float64 { return r.network.diskPerJSON }, 2)
	t.absolute("Peak memory with ten reads and ten pages of a device of 50 MB at once", readsTrial, " MB", memory, 512)
	t.absolute("Peak memory while loading a network", networkLoad, " MB", memory, 512)
	t.absolute("Peak memory in a cold start with that network", coldStart, " MB", memory, 512)
	t.absolute("A query of that network for one list's entries, against reading it all", queryTrial, "×", func(r *result) float64 { return r.query.list.Seconds() / r.query.reading.Seconds() }, 0.5)
	t.absolute("A query that has to test every cell, against the same", queryTrial, "×", func(r *result) float64 { return r.query.search.Seconds() / r.query.reading.Seconds() }, noTarget)
	t.absolute("A synced client's p99 delay during those queries, against its usual one", queryTrial, "×", func(r *result) float64 { return millis(r.query.during) / millis(r.query.usual) }, 1.5)
	t.absolute("Peak memory of the replica with those queries", queryTrial, " MB", memory, 512)
	t.absolute("Peak memory of the command", queryTrial, " MB", func(r *result) float64 { return r.query.commandMemory }, 512)
	for _, m := range modes {
		name := snapshotsTrial + m.suffix
		if t.results[name] == nil || t.results[name][0].snapshots.took == 0 {
			continue
		}
		t.absolute(fmt.Sprintf("%s: %d devices of 50 kB", name, len(t.snapshotHandles())), name, " s", func(r *result) float64 { return r.snapshots.took.Seconds() }, 30)
		t.absolute(name+": the others' p99 delay", name, "×", func(r *result) float64 { return millis(r.snapshots.while) / millis(r.snapshots.before) }, 1.5)
		t.absolute(name+": peak memory, four times the devices", name, "×", func(r *result) float64 { return r.snapshots.memory[1] / r.snapshots.memory[0] }, 1.1)
	}
	t.absolute("A synced client's p99 delay during its own sync, against its usual one", duringSync, "×", func(r *result) float64 { return millis(r.sync.during) / millis(r.sync.usual) }, 2)
	t.absolute("That usual p99", duringSync, " ms", func(r *result) float64 { return millis(r.sync.usual) }, noTarget)
	t.absolute(fmt.Sprintf("That sync of %d devices", len(t.snapshotHandles())), duringSync, " s", func(r *result) float64 { return r.sync.took.Seconds() }, noTarget)
	t.absolute("Its CPU, beyond that of the changes", duringSync, " s", func(r *result) float64 { return r.sync.cpu.Seconds() }, noTarget)
	t.absolute(fmt.Sprintf("Mending %d stale devices", len(t.staleHandles())), repairs, " s", func(r *result) float64 { return r.repairs.took.Seconds() }, noTarget)
	t.absolute("The most reads of NCMP at once", repairs, "", func(r *result) float64 { return float64(r.repairs.mostAtOnce) }, ncmpLoads)
	t.absolute("The others' p99 delay meanwhile, against before", repairs, "×", func(r *result) float64 { return millis(r.repairs.while) / millis(r.repairs.before) }, 1.5)
	t.absolute("The fullest of four replicas' folders against all four", sharesTrial, "×", func(r *result) float64 { return slices.Max(r.shares.four) / sum(r.shares.four) }, 1.0/3)
	t.absolute("The same, against one replica that has everything", sharesTrial, "×", func(r *result) float64 { return slices.Max(r.shares.four) / r.shares.one }, 1.0/3)
	for _, r := range t.results[conditionsTrial] {
		t.compare("An edit that no condition tests, CPU against that without conditions", "×", r.conditions.untested.against(r.conditions.without), 1.1)
		t.compare("An edit of a tested leaf, CPU in a list of 100,000 against one of 10", "×", r.conditions.longList.against(r.conditions.shortList), 1.1)
	}
	if t.results[largeNetwork] != nil && t.results[smallNetwork] != nil {
		large, small := t.results[largeNetwork][0].growth, t.results[smallNetwork][0].growth
		for i, action := range large.actions {
			t.compare("Ten times the devices: "+action.name+", CPU beyond idle", "×", action.cpu.against(small.actions[i].cpu), 1.5)
			t.compare("The same, with the idle CPU", "×", action.allCPU.against(small.actions[i].allCPU), 1.5)
			t.compare("The same, time", "×", action.time.against(small.actions[i].time), 1.5)
		}
		t.compare("Ten times the devices: an idle replica's CPU", "×", large.idle.against(small.idle), noTarget)
	}
}
