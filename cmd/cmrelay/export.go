package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
)

// maxExportBytes has room for several million devices.
const maxExportBytes = 1 << 30

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "Print all that people have set, as JSON: subscriptions, clients, devices, schemas and data sync",
		Description: examples("cmrelay export > backup.json"),
		Flags:       clusterFlags(timeoutFlag(), outputFlag()),
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error {
				export, err := d.Export(ctx)
				if err != nil {
					return err
				}
				return output(c, export, func(w io.Writer) error { return writeJSON(w, export, " ") })
			})
		}),
	}
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", Usage: "Put an export into this deployment. It changes only what differs, and deletes nothing",
		Description: examples("cmrelay import -f backup.json", "cmrelay import -f backup.json --replay-from 2h"),
		Flags: clusterFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "The `FILE` that export has printed; - is standard input"},
			&cli.StringFlag{Name: "replay-from", Usage: "Then give each client a replay from this `TIME`: RFC 3339, or how long ago, such as 2h"},
			timeoutFlag(), outputFlag(),
		),
		Action: importExport,
	}
}

func importExport(c *cli.Context) error {
	if !c.IsSet("file") {
		return usage("--file is missing: see %s --help", c.Command.HelpName)
	}
	from, err := pastTime(c, "replay-from")
	if err != nil {
		return err
	} else if from.After(time.Now()) {
		return usage("--replay-from is yet to come: give an earlier time")
	}
	s, err := loadSettings(c)
	if err != nil {
		return err
	}
	text, err := textfile.Read(c.String("file"), maxExportBytes)
	if err != nil {
		return usage("%w", err)
	}
	export, err := admin.ReadExport(text, s.Names)
	if err != nil {
		return usage("%s: %w", c.String("file"), err)
	}
	return onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
		return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error {
			done, err := d.Import(c.Context, export, from, c.Duration("timeout"))
			if err == nil {
				err = output(c, done, func(w io.Writer) error { return printImported(w, done) })
			}
			if err == nil && len(done.Refused) > 0 {
				return refused("%s could not be imported", terminal.Count(len(done.Refused), "subscription"))
			}
			return err
		})
	})(c)
}

func printImported(w io.Writer, done admin.Imported) error {
	table := terminal.NewTable(w, "CHANGED", "COUNT")
	table.Row("clients", done.Clients)
	table.Row("schemas", done.Schemas)
	table.Row("devices", done.Devices)
	table.Row("data sync", done.DataSync)
	table.Row("subscriptions", done.Subscriptions)
	table.Row("replays", done.Replays)
	err := table.Flush()
	for _, id := range slices.Sorted(maps.Keys(done.Refused)) {
		err = cmp.Or(err, line(w, "%s was refused: %s", id, done.Refused[id]))
	}
	return err
}
