package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// logFolder keeps what explains a failure.
type logFolder string

func (l logFolder) add(name, text string) {
	file, err := os.OpenFile(filepath.Join(string(l), name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "keep a log:", err)
	}
}

// logFile is one file of the folder.
type logFile struct {
	folder logFolder
	name   string
}

func (f logFile) Write(text []byte) (int, error) {
	f.folder.add(f.name, string(text))
	return len(text), nil
}

func (d *deployment) saveLogs() {
	logs := d.brokers.logs
	logs.add(d.name+"-faults.log", d.faultLog.lines.String())
	var text strings.Builder
	clients := slices.Clone(d.recorder.clients)
	for _, f := range d.recorder.followers {
		clients = append(clients, f.client)
	}
	for _, c := range clients {
		for _, s := range c.subscriptions {
			fmt.Fprintf(&text, "%s targets %s branches %s facets %s synced %t create %s delete %s\n", s.id, s.names(), s.branches, s.facets, s.synced, s.create, s.delete)
		}
	}
	for handle, placements := range d.recorder.placements {
		for _, p := range placements {
			fmt.Fprintf(&text, "CH-%d %s\n", handle, p)
		}
	}
	for _, r := range d.recorder.told {
		fmt.Fprintf(&text, "plugin %s stop %t %v\n", clock(r.seen), r.stop, r.flows)
	}
	logs.add(d.name+"-subscriptions.log", text.String())
	if d.result != nil {
		logs.add(d.name+"-findings.log", d.result.describe(func(finding) bool { return true }, d.result.arrived+d.result.owed))
	}
}

func (r request) String() string {
	if r.sent.IsZero() {
		return "-"
	}
	text := clock(r.sent)
	for _, reply := range r.replies {
		text += strings.TrimRight(" > "+clock(reply.seen)+" "+reply.reason, " ")
	}
	return text
}

func (res *result) describe(wanted func(finding) bool, most int) string {
	var text strings.Builder
	for _, f := range findings() {
		if wanted(f) {
			for _, line := range res.found[f][:min(most, len(res.found[f]))] {
				fmt.Fprintf(&text, "  %s: %s\n", f, line)
			}
		}
	}
	return text.String()
}

func (res *result) delay(quantile float64) time.Duration {
	if len(res.delays) == 0 {
		return 0
	}
	return res.delays[int(quantile*float64(len(res.delays)-1))]
}

func (d *deployment) failed() bool { return d.err != nil || d.result == nil || d.result.failed() }

// report prints a column for each deployment, and then what went wrong.
func report(out io.Writer, cluster *faultLog, deployments []*deployment) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, cell func(*deployment) any) {
		for _, d := range deployments {
			name += fmt.Sprint("\t", cell(d))
		}
		fmt.Fprintln(table, name)
	}
	figure := func(name string, cell func(*result) any) {
		row("  "+name, func(d *deployment) any {
			if d.result == nil {
				return "-"
			}
			return cell(d.result)
		})
	}
	heading := func(name string) { row(name, func(*deployment) any { return "" }) }
	seconds := func(d time.Duration) any { return fmt.Sprintf("%.1f s", d.Seconds()) }

	row("mode and seed", func(d *deployment) any { return d.name })
	heading("Faults")
	names := slices.Collect(maps.Keys(cluster.counts))
	for _, d := range deployments {
		names = slices.AppendSeq(names, maps.Keys(d.faultLog.counts))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		row("  "+name, func(d *deployment) any { return cluster.counts[name] + d.faultLog.counts[name] })
	}
	heading("Traffic")
	figure("events committed", func(res *result) any { return res.committed })
	figure("events aborted", func(res *result) any { return res.uncommitted })
	figure("events reported as expired", func(res *result) any { return res.reportedExpired })
	figure("of those, forwarded", func(res *result) any { return res.reportedButForwarded })
	figure("copies owed", func(res *result) any { return res.owed })
	figure("of those, by region or property", func(res *result) any { return res.owedByInventory })
	figure("times that the inventory was late", func(res *result) any { return res.late })
	figure("copies read", func(res *result) any { return res.arrived })
	figure("requests", func(res *result) any { return res.requests })
	figure("requests refused", func(res *result) any { return res.refusals })
	figure("requests that the plugin took", func(res *result) any { return res.pluginRequests })
	figure("filters that it is left with", func(res *result) any { return res.flows })
	figure("synced: changes compared", func(res *result) any { return res.steps[changeStep] })
	figure("synced: repairs compared", func(res *result) any { return res.steps[repairStep] })
	figure("synced: notices of a repair", func(res *result) any { return res.repaired })
	figure("synced: synced notices checked", func(res *result) any { return res.claims["synced"] })
	figure("synced: current notices checked", func(res *result) any { return res.claims["current"] })
	figure("synced: of both, after a lost event", func(res *result) any { return res.claimsAfterLoss })
	figure("synced: snapshots compared", func(res *result) any { return res.steps[snapshotStep] })
	figure("synced: later parts of those", func(res *result) any { return res.laterParts })
	figure("synced: whole copies compared", func(res *result) any { return res.views })
	figure("copies read while plain", func(res *result) any { return res.copiesBetweenSyncs })
	figure("slowest reply", func(res *result) any { return seconds(res.slowestReply) })
	figure("delay to healthy topics, median", func(res *result) any { return seconds(res.delay(0.5)) })
	figure("delay to healthy topics, longest", func(res *result) any { return seconds(res.delay(1)) })
	heading("Findings")
	for _, f := range findings() {
		figure(string(f), func(res *result) any { return len(res.found[f]) })
	}
	row("Result", func(d *deployment) any {
		if d.failed() {
			return "FAILED"
		}
		return "passed"
	})
	table.Flush()

	for _, d := range deployments {
		if !d.failed() {
			continue
		}
		fmt.Fprintf(out, "\n%s failed, with seed %d:\n", d.name, d.seed)
		if d.err != nil {
			fmt.Fprintf(out, "  %v\n", d.err)
		}
		if d.result != nil {
			fmt.Fprint(out, d.result.describe(d.result.breaks, 5))
		}
	}
}
