package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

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

// add keeps a trial's result, and prints the measures that it completes or changes. So an interrupted run has its figures.
func (b *bench) add(trial string, r *result) {
	before := b.targetRows()
	if b.results[trial] == nil {
		b.order = append(b.order, trial)
	}
	b.results[trial] = append(b.results[trial], r)
	for _, row := range b.targetRows() {
		if !slices.Contains(before, row) {
			log.Print(row)
		}
	}
}

// report gives Markdown tables of the figures, and of the targets whose trials ran.
func (b *bench) report() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n| Trial | Events/s | CPU per event, µs | Peak memory, MB | Start to ready, s | At %d/s: p50 / p99, CPU | At %d/s |\n|---|--:|--:|--:|--:|--:|--:|\n",
		meanRate, peakRate)
	for _, name := range b.order {
		for _, r := range b.results[name] {
			if name != brokerWarmUp && (r.window.Events > 0 || len(r.paced) > 0) {
				fmt.Fprintln(&out, r.row(name))
			}
		}
	}
	fmt.Fprintf(&out, "\n| Measure | Measured | Target | |\n|---|--:|--:|---|\n%s\n", strings.Join(b.targetRows(), "\n"))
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
