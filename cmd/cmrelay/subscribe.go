package main

import (
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/subfile"
	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/client"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

func createCommand() *cli.Command {
	return &cli.Command{
		Name:      "create",
		Usage:     "Send a create request, and wait for the reply",
		ArgsUsage: "[ID]",
		Description: "The id names the client: A-10 and A:cells are both A's.\n\n" + examples(
			"cmrelay subscription create A-10 --target CH-1 --filter /p/c1 --filter /p/c2",
			"cmrelay subscription create A:west --target /SubNetwork=Europe/SubNetwork=West",
			"cmrelay subscription create audit:all --target '*'",
			"cmrelay subscription create fault-app:cells --targets-from handles.txt --filter //cell",
			"cmrelay subscription create -f subscriptions.yaml",
		),
		Flags: clusterFlags(
			&cli.StringSliceFlag{Name: "target", Aliases: []string{"t"}, Usage: "A `TARGET`: a cm-handle id, a region such as /SubNetwork=West, a property such as @site=west, or * for all"},
			&cli.StringFlag{Name: "targets-from", TakesFile: true, Usage: "`FILE` of cm-handle ids; - is standard input"},
			&cli.StringSliceFlag{Name: "filter", Usage: "A `PATH` to subscribe to. Without any, every path"},
			&cli.StringFlag{Name: "datastore", Usage: "The `DATASTORE` to record; it doesn't filter"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "YAML or JSON `FILE` of one subscription or many; - is standard input"},
			timeoutFlag(), outputFlag(),
		),
		Before: arguments(0, 1),
		Action: func(c *cli.Context) error {
			requests, err := createRequests(c)
			if err != nil {
				return usage("%w", err)
			}
			return ask(c, requests)
		},
	}
}

func createRequests(c *cli.Context) ([]subscription.Request, error) {
	if c.IsSet("file") {
		if c.Args().Present() || slices.ContainsFunc([]string{"target", "targets-from", "filter", "datastore"}, c.IsSet) {
			return nil, usage("--file holds whole subscriptions: give no id, --target, --targets-from, --filter or --datastore with it")
		}
		return subfile.Load(c.String("file"))
	}
	if !c.Args().Present() || !c.IsSet("target") && !c.IsSet("targets-from") {
		return nil, usage("give an id and --target or --targets-from, or else --file: see %s --help", c.Command.HelpName)
	}
	predicate := subscription.Predicate{Targets: c.StringSlice("target"), Datastore: c.String("datastore"), Filters: c.StringSlice("filter")}
	for _, target := range predicate.Targets {
		if subfile.Doubtful(target) {
			return nil, usage("--target %q doesn't look like one cm-handle id: repeat --target for each, or give this one in --file", target)
		}
	}
	// An unset shell variable would otherwise subscribe to everything.
	if slices.Contains(predicate.Filters, "") {
		return nil, usage("--filter is empty: leave it out to subscribe to every path")
	}
	if c.IsSet("targets-from") {
		listed, err := subfile.Targets(c.String("targets-from"))
		if err != nil {
			return nil, err
		}
		predicate.Targets = append(predicate.Targets, listed...)
	}
	return []subscription.Request{{Kind: subscription.Create, ID: c.Args().First(), Terms: subscription.Terms{predicate}}}, nil
}

func deleteCommand() *cli.Command {
	return &cli.Command{
		Name:        "delete",
		Usage:       "Send a delete request, and wait for the reply",
		ArgsUsage:   "ID...",
		Description: examples("cmrelay subscription delete A-10"),
		Flags:       clusterFlags(timeoutFlag(), outputFlag()),
		Before:      arguments(1, -1),
		Action: func(c *cli.Context) error {
			var requests []subscription.Request
			for _, id := range c.Args().Slice() {
				requests = append(requests, subscription.Request{Kind: subscription.Delete, ID: id})
			}
			return ask(c, requests)
		},
	}
}

// ask sends requests in turn, each within --timeout, and prints each reply.
func ask(c *cli.Context, requests []subscription.Request) error {
	s, err := connect(c)
	if err != nil {
		return err
	}
	requester, err := client.New(s.Connection, s.Names)
	if err != nil {
		return err
	}
	defer requester.Close()
	refusals := 0
	for _, request := range requests {
		ctx, cancel := bounded(c)
		reply, err := requester.Ask(ctx, request)
		cancel()
		if err == nil {
			err = printReply(c, reply, s.Names.ClientTopic)
		}
		if err != nil {
			return err
		}
		if reply.Refusal != nil {
			refusals++
		}
	}
	if refusals > 0 {
		return refused("%s refused", terminal.Count(refusals, "request"))
	}
	return nil
}

func printReply(c *cli.Context, reply subscription.Reply, topicOf func(client string) string) error {
	view := struct {
		ID       string   `json:"subscriptionId"`
		Accepted bool     `json:"accepted"`
		Targets  []string `json:"targets"`
		Pending  []string `json:"pendingTargets,omitempty"`
		Rejected []string `json:"rejectedTargets,omitempty"`
		Warning  string   `json:"warning,omitempty"`
		*subscription.Refusal
	}{reply.ID, reply.Refusal == nil, append([]string{}, reply.Targets...), reply.Pending, reply.Rejected, reply.Warning, reply.Refusal}
	return output(c, view, func(w io.Writer) error {
		switch {
		case reply.Refusal != nil:
			return line(w, "%s refused (%s): %s", reply.ID, reply.Refusal.Reason, reply.Refusal.Detail)
		case reply.Kind == subscription.Delete:
			return line(w, "%s deleted", reply.ID)
		}
		name, _ := subscription.ClientOf(reply.ID) // an accepted id has one
		err := line(w, "%s accepted: changes on %s go to %s", reply.ID, terminal.Count(len(reply.Targets), "target"), topicOf(name))
		if err == nil && len(reply.Pending) > 0 {
			err = line(w, "%s has %s pending: a plugin has yet to accept, and `cmrelay status` shows which", reply.ID, terminal.Count(len(reply.Pending), "target"))
		}
		if err == nil && len(reply.Rejected) > 0 {
			err = line(w, "%s has %s that a plugin rejected: send the request again to have it asked again", reply.ID, terminal.Count(len(reply.Rejected), "target"))
		}
		if err != nil || reply.Warning == "" {
			return err
		}
		return line(w, "%s has a warning: %s", reply.ID, reply.Warning)
	})
}
