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
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/mirror"
	"github.com/cmrelay/cmrelay/internal/routing"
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
			"It exits with 3, after printing what it has, if a device is missing or stale.\n\n" +
			examples("cmrelay mirror A", "cmrelay mirror A --read-only -o json"),
		Flags: clusterFlags(
			&cli.BoolFlag{Name: "read-only", Usage: "Send no request, and exit with 3 if one is needed"},
			&cli.DurationFlag{Name: "max-age", Value: 10 * time.Second, Usage: "With --read-only, the copy must be known to be current as of this `TIME` ago"},
			timeoutFlagOf(5*time.Minute), outputFlag(),
		),
		Before: arguments(1, 1),
		Action: onCluster(mirrorClient),
	}
}

func mirrorClient(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	all, err := readSubscriptions(ctx, s)
	if err != nil {
		return err
	}
	name := c.Args().First()
	cfg := mirror.Config{
		Connection: s.Connection, Topic: s.Names.ClientTopic(name), ReadOnly: c.Bool("read-only"),
		Log: slog.New(slog.NewTextHandler(c.App.ErrWriter, nil)),
	}
	if cfg.Subscriptions, cfg.Latest = syncing(all, name); cfg.Subscriptions == nil {
		return refused("the client %q has no subscription with syncOnStart: create or modify one with --sync-on-start", name)
	}
	since := time.Now().Add(-c.Duration("max-age"))
	if cfg.ReadOnly && haveHeartbeats(all, name) {
		cfg.Since = since
	}
	if cfg.Requests, err = requester.New(s.Connection, s.Names); err != nil {
		return err
	}
	defer cfg.Requests.Close()
	m := mirror.New(cfg)
	switch err := runUntilSynced(ctx, m); {
	case errors.Is(err, mirror.ErrNeedsResync):
		return refused("%w: leave out --read-only to ask for a resync", err)
	case errors.Is(err, mirror.ErrEnded):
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

// syncing lists a client's subscriptions with syncOnStart, and the ce_id of each one's latest request for snapshots or a replay.
func syncing(all *routing.Subscriptions, name string) (subscriptions []subscription.Request, latest map[string]string) {
	latest = map[string]string{}
	for _, sub := range all.Streams().Of(name) {
		if sub.Options.SyncOnStart && sub.Ended == "" {
			subscriptions, latest[sub.ID] = append(subscriptions, subscription.Request{ID: sub.ID}), sub.Sync.RequestID
		}
	}
	return subscriptions, latest
}

// haveHeartbeats reports whether waiting will bring a newer time for all of a client's copy.
func haveHeartbeats(all *routing.Subscriptions, name string) bool {
	return !slices.ContainsFunc(all.Streams().Of(name), func(sub stream.Subscription) bool {
		return sub.Options.SyncOnStart && sub.Ended == "" && sub.Options.Heartbeat == 0
	})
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
