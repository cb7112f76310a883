package main

import (
	"context"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/subfile"
	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

func deviceCommand() *cli.Command {
	return &cli.Command{
		Name: "device", Aliases: []string{"devices"}, Usage: "Import, inspect and delete the inventory's devices",
		Description: examples("cmrelay device import -f devices.csv", "cmrelay device list /SubNetwork=Europe"),
		Subcommands: []*cli.Command{{
			Name: "import", Usage: "Add or change devices, and wait until they count for every later event",
			Description: "The file is NCMP's search result, or a table with the headings cm-handle, alternate-id, module-set-tag and plugin.\n" +
				"Its other columns are properties. What the file leaves out stays as it is.\n\n" + examples("cmrelay device import -f devices.csv"),
			Flags: clusterFlags(
				&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "The `FILE` of devices; - is standard input"},
				timeoutFlag(), outputFlag(),
			),
			Action: importDevices,
		}, {
			Name: "list", Usage: "List the devices, or those that a target takes. As JSON, it is what import takes", ArgsUsage: "[TARGET]",
			Description: examples("cmrelay device list", "cmrelay device list /SubNetwork=Europe/SubNetwork=West", "cmrelay device list @site=west -o json"),
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Before:      arguments(0, 1),
			Action:      onCluster(listDevices),
		}, {
			Name: "get", Usage: "Print one device, the state of its cached tree, and the subscriptions that take it", ArgsUsage: "ID",
			Description: "The id is a cm-handle id or an alternate id.\n\n" + examples("cmrelay device get ch-1"),
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Before:      arguments(1, 1),
			Action:      onCluster(getDevice),
		}, {
			Name: "refresh", Usage: "Have NCMP's inventory read now, and wait for that",
			Description: "A replica with --ncmp-url does the reading, so this command needs no login at NCMP.\n\n" + examples("cmrelay device refresh"),
			Flags:       clusterFlags(timeoutFlagOf(10*time.Minute), outputFlag()),
			Before:      arguments(0, 0),
			Action:      onCluster(refreshDevices),
		}, {
			Name: "delete", Usage: "Delete devices from the inventory", ArgsUsage: "ID...",
			Description: "Each id is a cm-handle id or an alternate id.\n\n" + examples("cmrelay device delete ch-1 ch-2"),
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Before:      arguments(1, -1),
			Action:      onCluster(deleteDevices),
		}},
	}
}

func importDevices(c *cli.Context) error {
	if !c.IsSet("file") {
		return usage("--file is missing: see %s --help", c.Command.HelpName)
	}
	changes, err := subfile.Devices(c.String("file"))
	if err != nil {
		return usage("%w", err)
	}
	return onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
		return admin.Connect(ctx, s.Config, func(d admin.Deployment) error { return changeDevices(c, d, changes, "imported") })
	})(c)
}

func changeDevices(c *cli.Context, d admin.Deployment, changes map[string]inventory.Change, done string) error {
	if err := d.SetDevices(c.Context, "device "+c.Command.Name, changes, c.Duration("timeout")); err != nil {
		return err
	}
	return output(c, map[string]int{done: len(changes)}, func(w io.Writer) error {
		return line(w, "%s %s", done, terminal.Count(len(changes), "device"))
	})
}

func refreshDevices(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	report, err := admin.RefreshDevices(ctx, s.Config)
	if err != nil {
		return err
	}
	return output(c, map[string]int{"read": report.Devices}, func(w io.Writer) error {
		return line(w, "read %s from NCMP", terminal.Count(report.Devices, "device"))
	})
}

func listDevices(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	all, err := readSubscriptions(ctx, s)
	if err != nil {
		return err
	}
	target := subscription.AnyTarget
	if c.Args().Present() {
		target = c.Args().First()
	}
	var rows []inventory.Public
	for handle, facts := range all.DevicesOf(target) {
		rows = append(rows, facts.Public(handle))
	}
	return outputList(c, rows, []any{"CM-HANDLE", "ALTERNATE ID", "MODULE SET TAG", "PLUGIN", "PROPERTIES"}, func(d inventory.Public) []any {
		return []any{d.Handle, d.AlternateID, d.ModuleSetTag, d.Plugin, d.Properties}
	})
}

func noSuchDevice(id string) error {
	return refused("there is no device %q: see cmrelay device list", id)
}

func deleteDevices(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error {
		changes := map[string]inventory.Change{}
		for _, id := range c.Args().Slice() {
			handle, _, known := d.Subscriptions.Facts(id)
			if !known {
				return noSuchDevice(id)
			}
			changes[handle] = inventory.Change{Deleted: true}
		}
		return changeDevices(c, d, changes, "deleted")
	})
}
