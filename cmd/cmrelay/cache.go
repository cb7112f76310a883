package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func cacheCommand() *cli.Command {
	return &cli.Command{
		Name: "cache", Usage: "Switch, load, read and verify the data cache",
		Description: examples("cmrelay cache enable CH-1", "cmrelay cache load CH-1 -f device.json", "cmrelay cache get CH-1 /p/c1"),
		Subcommands: []*cli.Command{
			dataSyncCommand("enable", "Turn data sync on: later events are applied to the cache", true),
			dataSyncCommand("disable", "Turn data sync off, and drop what is cached", false),
			{
				Name: "get", Usage: "Print a cached node, as NCMP's route gives it", ArgsUsage: "CM-HANDLE [PATH]",
				Description: examples("cmrelay cache get CH-1 --include-descendants", `cmrelay cache get CH-1 "/site/cell[@id='4']"`) +
					"\n\nThe replica that owns the device answers, through Kafka.",
				Flags: clusterFlags(
					&cli.BoolFlag{Name: "include-descendants", Aliases: []string{"r"}, Usage: "Give the whole subtree, not just the node's leaves"},
					timeoutFlagOf(5*time.Minute), outputFlag(),
				),
				Before: arguments(1, 2),
				Action: onCluster(getCached),
			},
			{
				Name: "load", Usage: "Replace a device's cached data with a file's. Events not yet applied go on top", ArgsUsage: "CM-HANDLE",
				Description: examples("cmrelay cache load CH-1 -f device.json", "cmrelay cache load CH-1 --since 10m < device.json"),
				Flags: clusterFlags(
					&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Value: "-", TakesFile: true, Usage: "JSON `FILE` with an object of the top nodes; - is standard input"},
					&cli.DurationFlag{Name: "since", Usage: "Also apply again the events of this last `TIME`: at least the file's age"},
					timeoutFlagOf(5*time.Minute), outputFlag(),
				),
				Before: arguments(1, 1),
				Action: onCluster(loadCache),
			},
			verifyCommand(),
		},
	}
}

type dataSync struct {
	Handle  string `json:"cmHandle"`
	Enabled bool   `json:"dataSyncEnabled"`
	Loaded  int    `json:"bytes,omitempty"`
}

func dataSyncCommand(name, help string, on bool) *cli.Command {
	return &cli.Command{
		Name: name, Usage: help, ArgsUsage: "CM-HANDLE...",
		Description: examples("cmrelay cache "+name+" CH-1", "cmrelay cache "+name+" CH-1 CH-4 -o json"),
		Flags:       clusterFlags(timeoutFlag(), outputFlag()),
		Before:      arguments(1, -1),
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error { return setDataSync(ctx, c, d, name, on) })
		}),
	}
}

// setDataSync prints a line for each cm-handle once its outcome is known, which is also the command's progress.
func setDataSync(ctx context.Context, c *cli.Context, d admin.Deployment, verb string, on bool) error {
	handles := c.Args().Slice()
	if len(handles) > 1 && c.String("output") != "json" {
		_ = line(c.App.ErrWriter, "switching data sync for %s", terminal.Count(len(handles), "cm-handle"))
	}
	var failed int
	var first, printErr error
	d.SetDataSyncOfAll(ctx, handles, on, func(handle string, err error) {
		if err != nil {
			err = cacheFault(handle, err)
			if failed, first = failed+1, cmp.Or(first, err); len(handles) > 1 {
				_ = line(c.App.ErrWriter, "%v", err)
			}
		} else if printErr == nil {
			printErr = output(c, dataSync{Handle: handle, Enabled: on}, func(w io.Writer) error { return line(w, "data sync is %sd for %s", verb, handle) })
		}
	})
	if failed > 0 && len(handles) > 1 {
		return exitError{fmt.Errorf("%d of %d cm-handles failed, and are named above", failed, len(handles)), exitCode(first)}
	}
	return cmp.Or(first, printErr)
}

func getCached(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	q := device.Query{Handle: c.Args().First(), Path: c.Args().Get(1), Window: device.WindowOf(c.Bool("include-descendants"))}
	err := admin.WithTables(ctx, s.Config, func(d admin.Deployment) error {
		return outputJSON(c, func(w io.Writer) error {
			var first sync.Once
			return d.Reader().Stream(ctx, q, func(piece device.Reading) error {
				if len(piece.Node) > 0 {
					first.Do(func() { warnOfDoubt(c.App.ErrWriter, q.Handle, piece.Status) })
				}
				_, err := w.Write(piece.Node)
				return err
			})
		})
	})
	if err != nil {
		return cacheFault(q.Handle, err)
	}
	return nil
}

// cachedOf lists the cached devices of some targets. A target without any is more likely a mistake than an answer.
func cachedOf(d admin.Deployment, targets []string) (handles []string, err error) {
	for _, target := range targets {
		cached := d.CachedOf(target)
		if len(cached) == 0 {
			return nil, refused("%q takes no device with data sync on: see cmrelay device list", target)
		}
		handles = append(handles, cached...)
	}
	return handles, nil
}

func warnOfDoubt(w io.Writer, handle string, status device.Status) {
	switch status.State {
	case device.Unloaded:
		_ = line(w, "%s is unloaded: the cache has only what its events have brought", handle)
	case device.Stale:
		_ = line(w, "%s is stale since %s (%s): the device may have other data", handle, timestamp(status.Since), status.Reason)
	}
}

func loadCache(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	data, err := textfile.Read(c.String("file"), device.MaxLoadBytes)
	if err != nil {
		return usage("%w", err)
	}
	if err := device.CheckLoad(data, s.ListKeys); err != nil {
		return usage("%s is not a device's data: %w", c.String("file"), err)
	}
	handle := c.Args().First()
	var applied *kafka.Record
	err = admin.WithTables(ctx, s.Config, func(d admin.Deployment) (err error) {
		handle = d.Subscriptions.Handle(handle)
		applied, err = d.LoadCache(ctx, handle, data, c.Duration("since"))
		return err
	})
	verdict := "sent %d bytes for %s: they are loaded when a replica runs the cache"
	if applied != nil {
		verdict, err = "loaded %d bytes for %s", setAside(ctx, s, applied)
	}
	if err != nil {
		return cacheFault(handle, err)
	}
	return output(c, dataSync{handle, true, len(data)}, func(w io.Writer) error { return line(w, verdict, len(data), handle) })
}

// setAside says why the cache refused a record. It may have a schema or --list-keys that this command lacks.
func setAside(ctx context.Context, s *settings.Settings, record *kafka.Record) error {
	recent := deadletters.Selection{Range: records.Range{Last: 100}, Cause: string(deadletter.Uncached)}
	return deadletters.Each(ctx, s.Config, recent, func(l deadletters.Letter) error {
		if l.Source == deadletter.Source(record.Topic, record.Partition, record.Offset) {
			return refused("the cache has set the data aside: %s", l.Detail)
		}
		return nil
	})
}

func cacheFault(handle string, err error) error {
	switch {
	case errors.Is(err, device.ErrInvalid):
		return usage("%w", err)
	case errors.Is(err, device.ErrOff):
		return refused("%s: %w: turn it on with cmrelay cache enable", handle, err)
	case errors.Is(err, tree.ErrNotFound):
		return refused("%s: %w", handle, err)
	}
	return fmt.Errorf("%s: %w", handle, err)
}
