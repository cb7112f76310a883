package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

func loadtestCommand() *cli.Command {
	return &cli.Command{
		Name:  "loadtest",
		Usage: "Measure one replica on your cluster, verify every copy, and size a deployment",
		Description: "It works flat out through a backlog, and then takes steady traffic. It uses only topics of its own, and deletes them.\n" +
			"Give it the replicas' settings. It ignores their names, roles, instance id, splitting, key rule, plugins, NCMP and --registered-only.\n\n" + examples(
			"cmrelay loadtest --brokers kafka:9092",
			"cmrelay loadtest --brokers kafka:9092 --exactly-once --events 0 --rate 27778",
			"cmrelay loadtest --brokers kafka:9092 --workload profile --events 50000 --daily 1e9 --peak 50000",
			"cmrelay loadtest --brokers kafka:9092 --workload synced --cm-handles 5000 --events 100000 --network 1000000",
		),
		Flags: allSettingFlags(
			&cli.StringFlag{Name: "workload", Value: "overlap", Usage: "`NAME`: overlap (1.33 copies of each event), profile (18.5) or synced (overlap, with cached devices of 20 kB)"},
			&cli.IntFlag{Name: "cm-handles", Value: 50_000, Usage: "The `NUMBER` of devices"},
			&cli.IntFlag{Name: "partitions", Value: 8, Usage: "The test source's `NUMBER` of partitions"},
			&cli.IntFlag{Name: "events", Value: 400_000, Usage: "The backlog's `NUMBER` of 1 kB events; 0 skips the flat-out step"},
			&cli.IntFlag{Name: "rate", Usage: "`EVENTS` a second of steady traffic", DefaultText: "half the flat-out rate"},
			&cli.DurationFlag{Name: "duration", Value: 10 * time.Second, Usage: "The steady traffic's `TIME`"},
			&cli.Float64Flag{Name: "daily", Value: 150e6, Usage: "Size for this many `EVENTS` a day", DefaultText: "150e6"},
			&cli.Float64Flag{Name: "peak", Value: 27_778, Usage: "Size for this many `EVENTS` a second"},
			&cli.IntFlag{Name: "network", Usage: "With the synced workload, size the cache for this `NUMBER` of devices", DefaultText: "--cm-handles"},
			&cli.StringFlag{Name: "topic-prefix", Value: "cmrelay-loadtest-", Usage: "The `START` of the test's topics and groups; a random part follows"},
			outputFlag(),
		),
		Before: arguments(0, 0),
		Action: runLoadtest,
	}
}

func runLoadtest(c *cli.Context) error {
	load, err := workload.New(workload.Kind(c.String("workload")), c.Int("cm-handles"), 1)
	if err != nil {
		return usage("%w", err)
	}
	plan := loadtest.Plan{
		Workload: load, Prefix: c.String("topic-prefix"), Partitions: c.Int("partitions"), Events: c.Int("events"),
		Rate: c.Int("rate"), Duration: c.Duration("duration"), Daily: c.Float64("daily"), Peak: c.Float64("peak"),
		Network: cmp.Or(c.Int("network"), c.Int("cm-handles")),
	}
	switch {
	case plan.Events < 0 || plan.Rate < 0 || plan.Events+plan.Rate == 0:
		return usage("give --events, --rate or both, above 0")
	case plan.Partitions < 1 || plan.Duration <= 0 || plan.Daily < 0 || plan.Peak < 0:
		return usage("--partitions and --duration must be above 0, and --daily and --peak not below")
	case c.IsSet("network") && (c.Int("network") < 1 || !load.IsSynced()):
		return usage("--network must be above 0, and needs --workload synced")
	}
	s, err := connect(c)
	if err != nil {
		return err
	}
	warnings := slog.New(slog.NewTextHandler(c.App.ErrWriter, &slog.HandlerOptions{Level: slog.LevelWarn}))
	report, err := loadtest.Test(c.Context, s.Config, plan, warnings, func(step string) { _ = line(c.App.ErrWriter, "%s", step) })
	if err == nil {
		err = output(c, report, func(w io.Writer) error { return printLoadtest(w, report) })
	}
	if err != nil {
		return err
	}
	return report.Copies.Err(s.ExactlyOnce)
}

func printLoadtest(w io.Writer, r loadtest.Report) error {
	var text, cpuOf string
	if c := r.Cache; c != nil {
		text = fmt.Sprintf("A device  %.1f ms to load, %.1f ms for its snapshots, %.0f kB on disk\n", c.LoadMillis, c.SnapshotMillis, c.DiskBytes/1e3)
		cpuOf = ", with the test's own sending and checking"
	}
	if r.FlatOutRate > 0 {
		text += fmt.Sprintf("Flat out  %.0f events/s, %.1f µs of CPU each%s\n", r.FlatOutRate, r.CPUMicrosPerEvent, cpuOf)
	}
	text += fmt.Sprintf("Steady    %.0f events/s, delay p50 %.1f ms, p99 %.1f ms, lag at the end %d\nVerified  %s\n",
		r.SteadyRate, r.P50Millis, r.P99Millis, r.Lag, r.Copies)
	if s := r.Sizing; s != nil {
		text += fmt.Sprintf("Sizing    for %.0f events/s at %.0f a replica: %d replicas, one of them spare, and at least %d partitions\n", s.Rate, s.PerReplica, s.Replicas, s.Partitions)
		if c := s.Cache; c != nil {
			text += fmt.Sprintf("          for %d devices: --cache-partitions %d, %.1f GB of disk a replica, and %.0f s to load them and send their snapshots\n",
				c.Devices, c.Partitions, c.DiskBytes/1e9, c.FillSeconds)
			if s.Replicas-1 > c.Partitions {
				text += "          No more replicas than that can share the cache, so this rate needs several deployments.\n"
			}
		}
		text += "          This is derived: it takes replicas to add up, and the brokers to keep pace.\n"
	} else {
		text += "Sizing    none: the replica did not keep up with this rate. Lower it, or give --events\n"
	}
	_, err := io.WriteString(w, text)
	return err
}
