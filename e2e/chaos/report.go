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

func (t *trial) keepEvidence() {
	logs := t.brokers.logs
	logs.add(t.name+"-faults.log", t.journal.lines.String())
	var text strings.Builder
	for _, c := range t.ledger.clients {
		for _, s := range c.subscriptions {
			fmt.Fprintf(&text, "%s handles %s branches %s create %s delete %s\n", s.id, s.handles, s.branches, s.create, s.delete)
		}
	}
	logs.add(t.name+"-subscriptions.log", text.String())
	if t.verdict != nil {
		logs.add(t.name+"-findings.log", t.verdict.describe(func(finding) bool { return true }, t.verdict.arrived+t.verdict.owed))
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

func (v *verdict) describe(wanted func(finding) bool, most int) string {
	var text strings.Builder
	for _, f := range findings() {
		if wanted(f) {
			for _, line := range v.found[f][:min(most, len(v.found[f]))] {
				fmt.Fprintf(&text, "  %s: %s\n", f, line)
			}
		}
	}
	return text.String()
}

func (v *verdict) delay(quantile float64) time.Duration {
	if len(v.delays) == 0 {
		return 0
	}
	return v.delays[int(quantile*float64(len(v.delays)-1))]
}

func (t *trial) failed() bool { return t.err != nil || t.verdict == nil || t.verdict.failed() }

// report prints a column for each trial, and then what went wrong.
func report(out io.Writer, cluster *journal, trials []*trial) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, cell func(*trial) any) {
		for _, t := range trials {
			name += fmt.Sprint("\t", cell(t))
		}
		fmt.Fprintln(table, name)
	}
	figure := func(name string, cell func(*verdict) any) {
		row("  "+name, func(t *trial) any {
			if t.verdict == nil {
				return "-"
			}
			return cell(t.verdict)
		})
	}
	heading := func(name string) { row(name, func(*trial) any { return "" }) }
	seconds := func(d time.Duration) any { return fmt.Sprintf("%.1f s", d.Seconds()) }

	row("mode and seed", func(t *trial) any { return t.name })
	heading("Faults")
	names := slices.Collect(maps.Keys(cluster.counts))
	for _, t := range trials {
		names = slices.AppendSeq(names, maps.Keys(t.journal.counts))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		row("  "+name, func(t *trial) any { return cluster.counts[name] + t.journal.counts[name] })
	}
	heading("Traffic")
	figure("events committed", func(v *verdict) any { return v.committed })
	figure("events aborted", func(v *verdict) any { return v.uncommitted })
	figure("copies owed", func(v *verdict) any { return v.owed })
	figure("copies read", func(v *verdict) any { return v.arrived })
	figure("requests", func(v *verdict) any { return v.requests })
	figure("requests refused", func(v *verdict) any { return v.refusals })
	figure("slowest reply", func(v *verdict) any { return seconds(v.slowestReply) })
	figure("delay to healthy topics, median", func(v *verdict) any { return seconds(v.delay(0.5)) })
	figure("delay to healthy topics, longest", func(v *verdict) any { return seconds(v.delay(1)) })
	heading("Findings")
	for _, f := range findings() {
		figure(string(f), func(v *verdict) any { return len(v.found[f]) })
	}
	row("Result", func(t *trial) any {
		if t.failed() {
			return "FAILED"
		}
		return "passed"
	})
	table.Flush()

	for _, t := range trials {
		if !t.failed() {
			continue
		}
		fmt.Fprintf(out, "\n%s failed, with seed %d:\n", t.name, t.seed)
		if t.err != nil {
			fmt.Fprintf(out, "  %v\n", t.err)
		}
		if t.verdict != nil {
			fmt.Fprint(out, t.verdict.describe(t.verdict.breaks, 5))
		}
	}
}
