package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "Say whether the deployment is keeping up: lag, members, suspended clients, stale devices, dead letters, losses",
		Description: examples("cmrelay status", "cmrelay status -o json"),
		Flags:       clusterFlags(timeoutFlag(), outputFlag(), &cli.BoolFlag{Name: "clear-losses", Usage: "First remove the notes of losses, and end their alert"}),
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			if c.Bool("clear-losses") {
				if err := admin.ClearLosses(ctx, s.Config); err != nil {
					return err
				}
			}
			status, err := diagnose.ReadStatus(ctx, s.Config)
			if err != nil {
				return err
			}
			return output(c, status, func(w io.Writer) error {
				err := errors.Join(printSummary(w, status, s.Names), line(w, ""), printStages(w, status.Stages))
				if len(status.Suspended) == 0 {
					return err
				}
				return errors.Join(err, line(w, ""), printClients(c, status.Suspended))
			})
		}),
	}
}

func printSummary(w io.Writer, status diagnose.Status, names topics.Names) error {
	table := terminal.NewTable(w)
	table.Row("SUBSCRIPTIONS", status.Subscriptions)
	table.Row("CLIENTS", fmt.Sprintf("%d, %d suspended", status.Clients, len(status.Suspended)))
	table.Row("DEVICES", status.Devices)
	if status.Cache != nil {
		table.Row("CACHE", status.Cache.String())
		for _, device := range status.Cache.Troubled() {
			table.Row(" ", device)
		}
	}
	table.Row("DEAD LETTERS", fmt.Sprintf("%d in the last hour", status.DeadLetters))
	for _, plugin := range status.Plugins {
		table.Row("PLUGIN", diagnose.DescribePlugin(plugin))
	}
	if status.NCMP != nil {
		table.Row("NCMP", status.NCMP.String())
	}
	if names.Lifecycle != "" && !slices.ContainsFunc(status.Stages, func(s diagnose.Stage) bool { return s.Topic == names.Lifecycle }) {
		table.Row("LIFECYCLE", "the topic "+names.Lifecycle+" is missing or forbidden")
	}
	for _, lost := range loss.Summary(status.Losses, names) {
		table.Row("LOST", lost)
	}
	for _, s := range status.Stages {
		for _, member := range s.Foreign {
			table.Row("WARNING", fmt.Sprintf("%s is not cmrelay, and reads %s in the group %s: no client gets what it takes", member, s.Topic, s.Group))
		}
	}
	return table.Flush()
}

// printStages prints every stage, and then the partitions of the first, which reads the source.
func printStages(w io.Writer, stages []diagnose.Stage) error {
	summary := terminal.NewTable(w, "STAGE", "GROUP", "TOPIC", "STATE", "MEMBERS", "LAG")
	for _, s := range stages {
		summary.Row(s.Name, s.Group, s.Topic, s.State, s.Members, s.Lag)
	}
	err := errors.Join(summary.Flush(), line(w, ""))
	partitions := terminal.NewTable(w, "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "OWNER")
	for _, p := range stages[0].Partitions {
		committed := ""
		if p.Committed != nil {
			committed = fmt.Sprint(*p.Committed)
		}
		partitions.Row(stages[0].Topic, p.Partition, committed, p.End, p.Lag, p.Owner)
	}
	return errors.Join(err, partitions.Flush())
}
