package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// noTarget is the limit of a measure that is only shown.
const noTarget = 0

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func (r *result) row(name string) string {
	rate, cpu, delays := "", "", ""
	if r.window.Events > 0 {
		rate, cpu = fmt.Sprintf("%.0f", r.window.Rate()), fmt.Sprintf("%.1f", r.window.CPUPerEvent())
	}
	for _, at := range []int{meanRate, peakRate} {
		if paced, ok := r.paced[at]; ok {
			delays += fmt.Sprintf(" %.0f / %.0f ms, %.2f cores", millis(paced.P50), millis(paced.P99), r.cores[at])
		}
		delays += " |"
	}
	return fmt.Sprintf("| %s | %s | %s | %.0f | %.1f |%s", name, rate, cpu, r.memory, r.coldStart.Seconds(), delays)
}

// report gives Markdown tables of the figures, and of the targets whose trials ran.
func (b *bench) report() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n| Trial | Events/s | CPU per event, µs | Peak memory, MB | Start to ready, s | At %d/s: p50 / p99, CPU | At %d/s |\n|---|--:|--:|--:|--:|--:|--:|\n",
		meanRate, peakRate)
	names := []string{cmrelayALO, cmrelayEOS, releaseALO, releaseEOS, streamsALO, streamsEOS, largeBatches, copyLoopTrial, twoReplicas, fourReplicas, manyHandles, byRegion, byID,
		quietByRegion, busyByRegion, quietByID, busyByID, profileCmrelay, profileStreams}
	for _, t := range curveTrials() {
		names = append(names, t.name)
	}
	for _, name := range names {
		for _, r := range b.results[name] {
			fmt.Fprintln(&out, r.row(name))
		}
	}

	out.WriteString("\n| Measure | Measured | Target | |\n|---|--:|--:|---|\n")
	compare := func(measure, unit string, got figures, limit float64) {
		decimals := map[string]int{"×": 2, " s": 1}[unit]
		switch {
		case len(got) == 0:
		case limit == noTarget:
			fmt.Fprintf(&out, "| %s | %s | | |\n", measure, got.text(decimals, unit))
		case got.median() <= limit:
			fmt.Fprintf(&out, "| %s | %s | ≤ %.*f%s | met |\n", measure, got.text(decimals, unit), decimals, limit, unit)
		default: // also when it is not a number
			fmt.Fprintf(&out, "| %s | %s | ≤ %.*f%s | **missed** |\n", measure, got.text(decimals, unit), decimals, limit, unit)
		}
	}
	ratio := func(measure, of, to string, figure func(*result) float64, limit float64) {
		compare(measure, "×", b.figures(of, figure).against(b.figures(to, figure)), limit)
	}
	absolute := func(measure, of, unit string, figure func(*result) float64, limit float64) {
		compare(measure, unit, b.figures(of, figure), limit)
	}
	cpu := func(r *result) float64 { return r.window.CPUPerEvent() }
	memory := func(r *result) float64 { return r.memory }
	toReady := func(r *result) float64 { return r.coldStart.Seconds() }
	p99 := func(rate int) func(*result) float64 {
		return func(r *result) float64 { return millis(r.paced[rate].P99) }
	}

	for _, mode := range [][4]string{{"at least once", cmrelayALO, streamsALO, releaseALO}, {"exactly once", cmrelayEOS, streamsEOS, releaseEOS}} {
		name, ours, theirs, release := mode[0], mode[1], mode[2], mode[3]
		ratio("CPU per event against the last release, "+name, ours, release, cpu, 0.8)
		ratio(fmt.Sprintf("CPU at %d events/s against the last release, %s", meanRate, name), ours, release, func(r *result) float64 { return r.cores[meanRate] }, 0.5)
		ratio(fmt.Sprintf("p99 delay at %d events/s against the last release, %s", meanRate, name), ours, release, p99(meanRate), noTarget)
		absolute("The peak rate against one replica's flat-out rate, "+name, ours, "×", func(r *result) float64 { return peakRate / r.window.Rate() }, 1)
		absolute("Peak memory, "+name, ours, " MB", memory, 256)
		ratio("CPU per event against Streams, "+name, ours, theirs, cpu, map[string]float64{cmrelayALO: 0.28, cmrelayEOS: 0.45}[ours])
		ratio("Peak memory against Streams, "+name, ours, theirs, memory, 1.0/3)
		for _, rate := range []int{meanRate, peakRate} {
			ratio(fmt.Sprintf("p99 delay at %d events/s against Streams, %s", rate, name), ours, theirs, p99(rate), 1)
		}
	}
	ratio("CPU per event against Streams, profile", profileCmrelay, profileStreams, cpu, 1)
	absolute("Peak memory, profile", profileCmrelay, " MB", memory, 512)
	ratio("Cold start against Streams, profile", profileCmrelay, profileStreams, toReady, 1)
	ratio("CPU per event against the copy loop", largeBatches, copyLoopTrial, cpu, 1.7)
	ratio("CPU per event, exactly once against at least once", cmrelayEOS, cmrelayALO, cpu, 1.2)
	ratio("CPU per event, ten times the cm-handles", manyHandles, cmrelayALO, cpu, 1.15)
	ratio("Peak memory, ten times the cm-handles", manyHandles, cmrelayALO, memory, 10)
	ratio("Cold start, ten times the cm-handles", manyHandles, cmrelayALO, toReady, 10)
	ratio("CPU per event, 100 regions against the same by id", byRegion, byID, cpu, 1.2)
	drained := func(r *result) float64 { return r.drained.Seconds() }
	ratio("A backlog's time with 200 lifecycle events a second against none, by region", busyByRegion, quietByRegion, drained, 1.2)
	ratio("The same, by id", busyByID, quietByID, drained, 1.2)
	ratio("CPU per copy with a grant against without", withGrant, withoutGrant, cpu, 1.2)
	ratio("CPU per copy with a grant against without, profile", profileWithGrant, profileWithoutGrant, cpu, 1.2)
	absolute("A tenant's slowest reply while one of 1,000 sends 10,000 requests", floodTrial, " ms", func(r *result) float64 { return millis(r.flood.slowestReply) }, 2000)
	absolute("Until all of those are answered", floodTrial, " s", func(r *result) float64 { return r.flood.flood.Seconds() }, noTarget)
	absolute("An idle replica with 1,000 tenants, against one core", floodTrial, "×", func(r *result) float64 { return r.flood.idleCores }, noTarget)
	if b.inventory != nil {
		compare("The slowest reply to a region", " ms", figures{millis(b.inventory.slowestRegion)}, 1000)
		compare("The inventory's live heap for each device", " bytes", figures{b.inventory.heapPerDevice}, 500)
	}
	for _, name := range []string{twoReplicas, fourReplicas} {
		count := strings.TrimPrefix(name, "cmrelay, ")
		ratio("Total CPU per event against one replica, "+count, name, cmrelayALO, cpu, 1.15)
		absolute("The busiest replica's events against the mean, "+count, name, "×", func(r *result) float64 { return r.spread }, 1.1)
	}
	if b.results[rollingStreams] != nil {
		pause := func(r *result) float64 { return millis(r.pause) }
		absolute("Longest pause in a rolling restart, against Streams'", rollingCmrelay, " ms", pause, b.figures(rollingStreams, pause).median())
	}
	absolute("The others' p99 delay with one of ten clients suspended", suspensionTrial, "×", func(r *result) float64 { return millis(r.suspended) / millis(r.healthy) }, 1.5)
	absolute("Time to notice that client's fault", suspensionTrial, " s", func(r *result) float64 { return r.noticed.Seconds() }, 5)
	absolute("A cache edit on 20 MB against one on 2 kB, time", cacheTrial, "×", func(r *result) float64 { return millis(r.cacheEdit[1].time) / millis(r.cacheEdit[0].time) }, 2)
	absolute("The same, bytes written", cacheTrial, "×", func(r *result) float64 { return r.cacheEdit[1].bytes / r.cacheEdit[0].bytes }, 2)
	acceptCPU := func(r *result) float64 { return r.accepted.cpu.Seconds() }
	ratio("Accepting the profile workload against the last release, time", acceptProfile, acceptProfileRelease, func(r *result) float64 { return r.accepted.time.Seconds() }, 1.0/3)
	ratio("The same, CPU", acceptProfile, acceptProfileRelease, acceptCPU, noTarget)
	for _, target := range crowdedTargets {
		many, few := crowdTrial(2*crowd, target), crowdTrial(crowd, target)
		ratio("Twice the subscriptions on `"+target+"`, CPU", many, few, acceptCPU, 2.2)
		ratio("The same, bytes written", many, few, func(r *result) float64 { return r.accepted.bytes }, 2.2)
	}
	ratio("A start with the cache's folder kept against a cold one, CPU", keptStart, coldStart, func(r *result) float64 { return r.network.start.Seconds() }, 0.3)
	absolute("The same, until ready", keptStart, " s", toReady, 5)
	absolute("The cache on disk against its JSON", keptStart, "×", func(r *result) float64 { return r.network.diskPerJSON }, 2)
	absolute("Peak memory with ten reads and ten pages of a device of 50 MB at once", readsTrial, " MB", memory, 512)
	absolute("Peak memory while loading a network", networkLoad, " MB", memory, 512)
	absolute("Peak memory in a cold start with that network", coldStart, " MB", memory, 512)
	absolute("A query of that network for one list's entries, against reading it all", queryTrial, "×", func(r *result) float64 { return r.query.list.Seconds() / r.query.reading.Seconds() }, 0.5)
	absolute("A query that has to test every cell, against the same", queryTrial, "×", func(r *result) float64 { return r.query.search.Seconds() / r.query.reading.Seconds() }, noTarget)
	absolute("A synced client's p99 delay during those queries, against its usual one", queryTrial, "×", func(r *result) float64 { return millis(r.query.during) / millis(r.query.usual) }, 1.5)
	absolute("Peak memory of the replica with those queries", queryTrial, " MB", memory, 512)
	absolute("Peak memory of the command", queryTrial, " MB", func(r *result) float64 { return r.query.commandMemory }, 512)
	for _, name := range []string{snapshotsALO, snapshotsEOS} {
		absolute(fmt.Sprintf("%s: %d devices of 50 kB", name, len(b.snapshotHandles())), name, " s", func(r *result) float64 { return r.snapshots.took.Seconds() }, 30)
		absolute(name+": the others' p99 delay", name, "×", func(r *result) float64 { return millis(r.snapshots.while) / millis(r.snapshots.before) }, 1.5)
		absolute(name+": peak memory, four times the devices", name, "×", func(r *result) float64 { return r.snapshots.memory[1] / r.snapshots.memory[0] }, 1.1)
	}
	absolute("A synced client's p99 delay during its own sync, against its usual one", duringSync, "×", func(r *result) float64 { return millis(r.sync.during) / millis(r.sync.usual) }, 2)
	absolute("That usual p99", duringSync, " ms", func(r *result) float64 { return millis(r.sync.usual) }, noTarget)
	absolute(fmt.Sprintf("That sync of %d devices", len(b.snapshotHandles())), duringSync, " s", func(r *result) float64 { return r.sync.took.Seconds() }, noTarget)
	absolute("Its CPU, beyond that of the changes", duringSync, " s", func(r *result) float64 { return r.sync.cpu.Seconds() }, noTarget)
	absolute(fmt.Sprintf("Mending %d stale devices", len(b.staleHandles())), repairs, " s", func(r *result) float64 { return r.repairs.took.Seconds() }, noTarget)
	absolute("The most reads of NCMP at once", repairs, "", func(r *result) float64 { return float64(r.repairs.mostAtOnce) }, ncmpLoads)
	absolute("The others' p99 delay meanwhile, against before", repairs, "×", func(r *result) float64 { return millis(r.repairs.while) / millis(r.repairs.before) }, 1.5)
	absolute("The fullest of four replicas' folders against all four", sharesTrial, "×", func(r *result) float64 { return slices.Max(r.shares.four) / sum(r.shares.four) }, 1.0/3)
	absolute("The same, against one replica that has everything", sharesTrial, "×", func(r *result) float64 { return slices.Max(r.shares.four) / r.shares.one }, 1.0/3)
	for _, r := range b.results[conditionsTrial] {
		compare("An edit that no condition tests, CPU against that without conditions", "×", r.conditions.untested.against(r.conditions.without), 1.1)
		compare("An edit of a tested leaf, CPU in a list of 100,000 against one of 10", "×", r.conditions.longList.against(r.conditions.shortList), 1.1)
	}
	if b.results[largeNetwork] != nil && b.results[smallNetwork] != nil {
		large, small := b.results[largeNetwork][0].growth, b.results[smallNetwork][0].growth
		for i, action := range large.actions {
			compare("Ten times the devices: "+action.name+", CPU beyond idle", "×", action.cpu.against(small.actions[i].cpu), 1.5)
			compare("The same, with the idle CPU", "×", action.allCPU.against(small.actions[i].allCPU), 1.5)
			compare("The same, time", "×", action.time.against(small.actions[i].time), 1.5)
		}
		compare("Ten times the devices: an idle replica's CPU", "×", large.idle.against(small.idle), noTarget)
	}
	return out.String() + b.networkTable() + "\n" + strings.Join(b.notes, "\n") + "\n"
}

func (b *bench) networkTable() (table string) {
	for _, name := range []string{keptStart, coldStart} {
		if b.results[name] == nil {
			continue
		}
		column := func(decimals int, figure func(*result) float64) string {
			return b.figures(name, figure).text(decimals, "")
		}
		table += "| " + strings.Join([]string{
			name,
			column(1, func(r *result) float64 { return r.coldStart.Seconds() }),
			column(1, func(r *result) float64 { return r.network.start.Seconds() }),
			column(0, func(r *result) float64 { return r.memory }),
			column(2, func(r *result) float64 { return r.network.diskPerJSON }),
			column(1, func(r *result) float64 { return millis(r.network.read) }),
			column(0, func(r *result) float64 { return 1000 * millis(r.network.edit) }),
		}, " | ") + " |\n"
	}
	if table == "" {
		return ""
	}
	return "\n| A whole network | Start to ready, s | Its CPU, s | Peak memory, MB | Disk against JSON | Reading a device, CPU ms | An edit, CPU µs |\n" +
		"|---|--:|--:|--:|--:|--:|--:|\n" + table
}
