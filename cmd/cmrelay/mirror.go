package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/mirror"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

func mirrorCommand() *cli.Command {
	return &cli.Command{
		Name:      "mirror",
		Usage:     "Print, as JSON, the tree of each device that a client's topic adds up to, once it is synced",
		ArgsUsage: "CLIENT",
		Description: "The client needs a subscription with --sync-on-start. If its topic doesn't hold the whole state, a resync is asked for.\n" +
			"It exits with 3, after printing what it has, if a device is missing or stale.\n\n" + examples(
			"cmrelay mirror A",
			"cmrelay mirror A --read-only -o json",
			"cmrelay mirror A --state-dir /var/lib/copy-of-a",
			"cmrelay mirror A --subscription-topic cm-requests-A --response-topic cm-responses-A",
		),
		Flags: clusterFlags(
			&cli.StringSliceFlag{Name: "subscription", Usage: "The `ID` of one of the client's subscriptions with syncOnStart. Without any, they are looked for"},
			&cli.StringFlag{Name: "state-dir", TakesFile: true, Usage: "Keep the copy in this `FOLDER`, so that the next run reads on from there"},
			&cli.StringFlag{Name: "consumer-group", Usage: "Join this `GROUP`, and print only the devices of the partitions that it gives"},
			&cli.BoolFlag{Name: "read-only", Usage: "Send no request, and exit with 3 if one is needed"},
			&cli.DurationFlag{Name: "max-age", Value: 10 * time.Second, Usage: "With --read-only, the copy must be known to be current as of this `TIME` ago"},
			timeoutFlagOf(5*time.Minute), outputFlag(),
		),
		Before: func(c *cli.Context) error {
			if err := arguments(1, 1)(c); err != nil {
				return err
			}
			for _, id := range c.StringSlice("subscription") {
				if name, _ := subscription.ClientOf(id); name != c.Args().First() {
					return usage("--subscription %q is not an id of the client %q", id, c.Args().First())
				}
			}
			if c.Bool("read-only") && c.String("state-dir")+c.String("consumer-group") != "" {
				return usage("--state-dir and --consumer-group need to send requests: leave out --read-only")
			}
			return nil
		},
		Action: onCluster(mirrorClient),
	}
}

func mirrorClient(ctx context.Context, c *cli.Context, s *settings.Settings) (err error) {
	name := c.Args().First()
	cfg := mirror.Config{
		Connection: s.Connection, Topic: s.Names.ClientTopic(name), FromStart: true, ReadOnly: c.Bool("read-only"),
		StateDir: c.String("state-dir"), Group: c.String("consumer-group"), Log: slog.New(slog.NewTextHandler(c.App.ErrWriter, nil)),
	}
	if cfg.Group == s.Names.Group || strings.HasPrefix(cfg.Group, s.Names.Group+"-") {
		return usage("--consumer-group %s has the name of one of cmrelay's own groups: choose another", cfg.Group)
	}
	if cfg.Requests, err = requester.New(s.Connection, s.Names); err != nil {
		return err
	}
	defer cfg.Requests.Close()
	found, err := findSynced(ctx, s, cfg, name, c.StringSlice("subscription"))
	if err != nil {
		return err
	}
	for _, id := range found.ids {
		cfg.Subscriptions = append(cfg.Subscriptions, subscription.Request{ID: id})
	}
	since := time.Now().Add(-c.Duration("max-age"))
	if cfg.Latest = found.latest; cfg.ReadOnly && found.heartbeats {
		cfg.Since = since
	}
	m := mirror.New(cfg)
	switch err := runUntilSynced(ctx, m); {
	case errors.Is(err, mirror.ErrNeedsResync):
		return refused("%w: leave out --read-only to ask for a resync", err)
	case errors.Is(err, mirror.ErrEnded), errors.Is(err, mirror.ErrPlain), errors.As(err, new(*requester.RefusedError)):
		return refused("%w", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the client's copy was not synced (is cmrelay running?): %w", err)
	case err != nil:
		return fmt.Errorf("the client's copy was not synced: %w", err)
	}
	if err := printMirror(c, m); err != nil {
		return err
	}
	faults := deviceFaults(m)
	// Without --read-only, cmrelay has just answered a request.
	if cfg.ReadOnly && faults == nil && m.Unsure() {
		faults = append(faults, "a heartbeat counts missing or stale devices: leave out --read-only to have them named")
	}
	if cfg.ReadOnly && m.AsOf().Before(since) {
		faults = append(faults, "it is known to be current only as of "+m.AsOf().UTC().Format(millisecondTime)+
			": leave out --read-only, give the subscription a --heartbeat, or raise --max-age")
	}
	if faults != nil {
		return refused("the copy can't be trusted: %s", strings.Join(faults, "; "))
	}
	return nil
}

// runUntilSynced leaves the mirror stopped, so that its trees stay as they are.
func runUntilSynced(ctx context.Context, m *mirror.Mirror) error {
	running, stop := context.WithCancel(ctx)
	var done sync.WaitGroup
	defer done.Wait()
	defer stop()
	done.Go(func() { _ = m.Run(running) }) // Synced has the same error.
	return m.Synced(ctx)
}

func printMirror(c *cli.Context, m *mirror.Mirror) (err error) {
	trees := map[string]json.RawMessage{}
	for _, handle := range m.Devices() {
		if trees[handle], err = m.Read(handle, "/"); err != nil {
			return fmt.Errorf("%s: %w", handle, err)
		}
	}
	var state bytes.Buffer
	if err := writeJSON(&state, trees, ""); err != nil {
		return err
	}
	return outputJSON(c, func(w io.Writer) error {
		_, err := state.WriteTo(w)
		return err
	})
}

// deviceFaults names the devices that are missing or stale.
func deviceFaults(m *mirror.Mirror) (faults []string) {
	name := func(handles []string, what string) {
		if count := len(handles); count > 0 {
			faults = append(faults, terminal.Count(count, "device")+" "+what+": "+strings.Join(handles, " "))
		}
	}
	var absent, unloaded []string
	devices := m.Devices()
	for _, handle := range m.Missing() {
		if _, has := slices.BinarySearch(devices, handle); has {
			unloaded = append(unloaded, handle)
		} else {
			absent = append(absent, handle)
		}
	}
	name(absent, "without a snapshot")
	name(unloaded, "not loaded, with only what events have brought")
	name(m.Stale(), "stale")
	return faults
}
