package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name: "verify", Usage: "Have devices read again through NCMP, and print what differed", ArgsUsage: "[ID...]",
		Description: "The replicas read them, and need --ncmp-url. The trees are kept meanwhile, and synced clients get the differences.\n\n" +
			examples("cmrelay cache verify ch-1 ch-2", "cmrelay cache verify --target /SubNetwork=West -o json"),
		Flags: clusterFlags(
			&cli.StringSliceFlag{Name: "target", Aliases: []string{"t"}, Usage: "Also verify the cached devices that a `TARGET` takes: a region, a property, or * for all"},
			timeoutFlagOf(time.Hour), outputFlag(),
		),
		Before: func(c *cli.Context) error {
			if !c.Args().Present() && !c.IsSet("target") {
				return usage("name a device, or a --target: see %s --help", c.Command.HelpName)
			}
			return arguments(0, -1)(c)
		},
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error { return verify(ctx, c, d) })
		}),
	}
}

func verify(ctx context.Context, c *cli.Context, d admin.Deployment) error {
	handles, err := cachedOf(d, c.StringSlice("target"))
	if err != nil {
		return err
	}
	for _, id := range c.Args().Slice() {
		handles = append(handles, d.Subscriptions.Handle(id))
	}
	slices.Sort(handles)
	handles = slices.Compact(handles)
	var differed, failed int
	var printErr error
	err = d.Verify(ctx, handles, func(found device.Verified) {
		if found.Error != "" {
			failed++
		} else if found.Differs() {
			differed++
		}
		printErr = cmp.Or(printErr, output(c, found, func(w io.Writer) error { return printVerified(w, found) }))
	})
	switch all := terminal.Count(len(handles), "device"); {
	case err != nil || printErr != nil:
		return cmp.Or(err, printErr)
	case failed > 0:
		return refused("%d of %s could not be read, and %d differed", failed, all, differed)
	case len(handles) > 1 && c.String("output") != "json":
		return line(c.App.Writer, "%d of %s differed", differed, all)
	}
	return nil
}

func printVerified(w io.Writer, found device.Verified) error {
	verdict, edits := admin.Verdict(found)
	err := line(w, "%s: %s", found.Handle, verdict)
	for _, edit := range edits {
		text := fmt.Sprintf("  %s %s", edit.Operation, edit.Target)
		if edit.Value != nil {
			text += fmt.Sprintf(" %s", edit.Value)
		}
		if edit.OldValue != nil {
			text += fmt.Sprintf(", was %s", edit.OldValue)
		}
		err = cmp.Or(err, line(w, "%s", text))
	}
	return err
}
