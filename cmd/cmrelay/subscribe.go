package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/subfile"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

func createCommand() *cli.Command {
	return termsCommand(subscription.Create, "The id names the client: A-10 and A:cells are both A's.\n\n"+examples(
		"cmrelay subscription create A-10 --target CH-1 --filter /p/c1 --filter /p/c2",
		"cmrelay subscription create A:west --target /SubNetwork=Europe/SubNetwork=West --sync-on-start",
		"cmrelay subscription create audit:all --target '*' --exclude-operation move --stop-time 8h",
		"cmrelay subscription create fault-app:cells --targets-from handles.txt --filter //cell",
		"cmrelay subscription create -f subscriptions.yaml",
	))
}

func modifyCommand() *cli.Command {
	return termsCommand(subscription.Modify, "It replaces all the terms at one instant, so repeat those that are to stay, --sync-on-start included.\n\n"+examples(
		"cmrelay subscription modify A-10 --target CH-1 --target CH-2 --filter /p/c1",
		"cmrelay subscription get A-10 -o json > A-10.json",
		"cmrelay subscription modify -f A-10.json",
	))
}

func targetFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "target", Aliases: []string{"t"}, Usage: "A `TARGET`: a cm-handle id, a region such as /SubNetwork=West, a property such as @site=west, or * for all"},
		&cli.StringFlag{Name: "targets-from", TakesFile: true, Usage: "`FILE` of cm-handle ids; - is standard input"},
	}
}

// termsFlags are those that a file of subscriptions takes the place of.
func termsFlags() []cli.Flag {
	return append(targetFlags(),
		&cli.StringSliceFlag{Name: "filter", Usage: "A `PATH` to subscribe to. Without any, every path"},
		&cli.StringFlag{Name: "datastore", Usage: "The `DATASTORE` to record; it doesn't filter"},
		&cli.BoolFlag{Name: "sync-on-start", Usage: "Deliver a snapshot of each device before its changes. It implies --notices"},
		&cli.BoolFlag{Name: "old-values", Usage: "Have each edit say what the client held before. It needs --sync-on-start"},
		&cli.BoolFlag{Name: "notices", Usage: "Tell the client of gaps, removed devices, finished syncs and the subscription's end"},
		&cli.DurationFlag{Name: "heartbeat", Usage: "Tell the client every `TIME`, of at least 1s, up to when it has all changes. It implies --notices"},
		&cli.StringFlag{Name: "stop-time", Usage: "`WHEN` the subscription ends: an RFC 3339 time, or a time from now such as 8h"},
		&cli.StringSliceFlag{Name: "exclude-operation", Usage: "An `OPERATION` to leave out: " + strings.Join(subscription.Operations(), ", ")},
	)
}

// termsCommand sends requests that set subscriptions' terms.
func termsCommand(kind subscription.Kind, description string) *cli.Command {
	return &cli.Command{
		Name:        string(kind),
		Usage:       "Send a " + string(kind) + " request, and wait for the reply",
		ArgsUsage:   "[ID]",
		Description: description,
		Flags: clusterFlags(append(termsFlags(),
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "YAML or JSON `FILE` of one subscription or many; - is standard input"},
			timeoutFlag(), outputFlag(),
		)...),
		Before: arguments(0, 1),
		Action: func(c *cli.Context) error {
			requests, err := termsRequests(c)
			if err != nil {
				return usage("%w", err)
			}
			for i := range requests {
				requests[i].Kind = kind
			}
			return ask(c, requests)
		},
	}
}

func termsRequests(c *cli.Context) ([]subscription.Request, error) {
	if c.IsSet("file") {
		if c.Args().Present() {
			return nil, usage("--file holds whole subscriptions: give no id with it")
		}
		for _, flag := range termsFlags() {
			if name := flag.Names()[0]; c.IsSet(name) {
				return nil, usage("--file holds whole subscriptions: give no --%s with it", name)
			}
		}
		return subfile.Load(c.String("file"))
	}
	if !c.Args().Present() || !c.IsSet("target") && !c.IsSet("targets-from") {
		return nil, usage("give an id and --target or --targets-from, or else --file: see %s --help", c.Command.HelpName)
	}
	// An unset shell variable would otherwise subscribe to everything.
	if slices.Contains(c.StringSlice("filter"), "") {
		return nil, usage("--filter is empty: leave it out to subscribe to every path")
	}
	targets, err := targetsOf(c)
	if err != nil {
		return nil, err
	}
	options, err := optionsOf(c)
	terms := subscription.Terms{{Targets: targets, Datastore: c.String("datastore"), Filters: c.StringSlice("filter")}}
	return []subscription.Request{{ID: c.Args().First(), Terms: terms, Options: options}}, err
}

// targetsOf reads targetFlags.
func targetsOf(c *cli.Context) ([]string, error) {
	targets := c.StringSlice("target")
	for _, target := range targets {
		if subfile.UnlikelyTarget(target) {
			return nil, usage("--target %q doesn't look like one cm-handle id: repeat --target for each, or give this one in a JSON file", target)
		}
	}
	if !c.IsSet("targets-from") {
		return targets, nil
	}
	listed, err := subfile.Targets(c.String("targets-from"))
	return append(targets, listed...), err
}

func optionsOf(c *cli.Context) (subscription.Options, error) {
	options := subscription.Options{
		SyncOnStart: c.Bool("sync-on-start"), OldValues: c.Bool("old-values"), Notices: c.Bool("notices"),
		Heartbeat: subscription.Interval(c.Duration("heartbeat")), ExcludedOperations: c.StringSlice("exclude-operation"),
	}
	for _, name := range options.ExcludedOperations {
		if err := oneOf("exclude-operation", subscription.Operations()...)(c, name); err != nil {
			return options, err
		}
	}
	if !c.IsSet("stop-time") {
		return options, nil
	}
	when := c.String("stop-time")
	if left, err := time.ParseDuration(when); err == nil {
		options.StopTime = time.Now().Add(left).UTC()
	} else if options.StopTime, err = time.Parse(time.RFC3339, when); err != nil || options.StopTime.IsZero() {
		return options, usage("--stop-time %q is not valid: use a time from now such as 8h, or a time such as 2026-01-31T08:00:00Z", when)
	}
	return options, nil
}

func resyncCommand() *cli.Command {
	return &cli.Command{
		Name:      "resync",
		Usage:     "Ask for a subscription's snapshots again or, with --from, for its client's changes since a time",
		ArgsUsage: "ID",
		Description: "It returns with the reply. A client with notices gets a synced notice when all is delivered.\n\n" + examples(
			"cmrelay subscription resync A-10",
			"cmrelay subscription resync A-10 --target CH-1 --target /SubNetwork=West",
			"cmrelay subscription resync A-10 --partition 0 --partition 3",
			"cmrelay subscription resync A-10 --from 24h",
		),
		Flags: clusterFlags(append(targetFlags(),
			&cli.StringSliceFlag{Name: "partition", Usage: "Only the devices whose records go to the partition with this `NUMBER` in the client's topic"},
			&cli.StringFlag{Name: "from", Usage: "Deliver the source again from this `TIME`: start, an age such as 24h, or an RFC 3339 time"},
			timeoutFlag(), outputFlag(),
		)...),
		Before: arguments(1, 1),
		Action: resync,
	}
}

func resync(c *cli.Context) error {
	request := subscription.Request{Kind: subscription.Resync, ID: c.Args().First()}
	targets, err := targetsOf(c)
	if err != nil {
		return usage("%w", err)
	} else if len(targets) > 0 {
		request.Terms = subscription.Terms{{Targets: targets}}
	}
	for _, text := range c.StringSlice("partition") {
		number, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return usage("--partition %q is not valid: use a number from 0, and repeat the flag for each", text)
		} else if request.Terms != nil || c.IsSet("from") {
			return usage("--partition can't go with targets or --from: send a request for each")
		}
		request.Partitions = append(request.Partitions, int32(number))
	}
	if c.IsSet("from") {
		part, err := rangeFrom(c, "")
		switch request.From = part.Since.UTC(); {
		case err != nil || part.OnlyNew:
			return usage("--from %q is not valid: use start, an age such as 24h, or a time such as 2026-01-31T08:00:00Z", c.String("from"))
		case request.Terms != nil:
			return usage("a replay is of all the client's devices: leave out the targets, or leave out --from to get snapshots")
		case part.Since.IsZero():
			request.From = time.Unix(0, 0).UTC()
		}
	}
	return ask(c, []subscription.Request{request})
}

func deleteCommand() *cli.Command {
	return &cli.Command{
		Name:        "delete",
		Usage:       "Send a delete request, and wait for the reply",
		ArgsUsage:   "ID...",
		Description: examples("cmrelay subscription delete A-10", "cmrelay subscription delete --client A"),
		Flags: clusterFlags(
			&cli.StringFlag{Name: "client", Usage: "Delete all the subscriptions of this `CLIENT`. It needs cmrelay's own rights"},
			timeoutFlag(), outputFlag(),
		),
		Before: func(c *cli.Context) error {
			if c.String("client") != "" {
				return arguments(0, 0)(c)
			}
			return arguments(1, -1)(c)
		},
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return onCluster(deleteOfClient)(c)
			}
			var requests []subscription.Request
			for _, id := range c.Args().Slice() {
				requests = append(requests, subscription.Request{Kind: subscription.Delete, ID: id})
			}
			return ask(c, requests)
		},
	}
}

func deleteOfClient(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	return admin.Connect(ctx, s.Config, func(d admin.Deployment) error {
		ids, err := d.DeleteSubscriptions(ctx, c.String("client"), false)
		if err != nil {
			return err
		}
		return printDeleted(c, "", ids)
	})
}
