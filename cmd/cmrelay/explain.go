package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/subfile"
	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		Usage:     "Show who gets which edits of an event, and why the others don't. Nothing is written",
		ArgsUsage: "CM-HANDLE",
		Description: examples(
			"cmrelay explain CH-1 -f event.json",
			"cmrelay explain CH-1 --client A -o json < event.json",
			"cmrelay explain CH-1 -f event.json --subscriptions subscriptions.yaml --yang yang/",
		) + "\n\nGive the --list-keys that the replicas have. The exit code is 3 if the event is unreadable.",
		Flags: clusterFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Value: "-", TakesFile: true, Usage: "`FILE` with an event's body, or a structured CloudEvent; - is standard input"},
			&cli.StringFlag{Name: "subscriptions", Aliases: []string{"s"}, TakesFile: true, Usage: "Work offline, with the subscriptions in this YAML or JSON `FILE`"},
			&cli.StringFlag{Name: "devices", TakesFile: true, Usage: "With --subscriptions, the inventory: a `FILE` as device import takes"},
			&cli.StringSliceFlag{Name: "yang", TakesFile: true, Usage: "Use the YANG modules in this file or folder `PATH`, in place of the cluster's schema"},
			&cli.StringSliceFlag{Name: "client", Usage: "Explain only for the client of this `NAME`"},
			timeoutFlag(), outputFlag(),
		),
		Before: arguments(1, 1),
		Action: explain,
	}
}

type explanation struct {
	match.Explanation
	Device *takenDevice `json:"device,omitempty"`
}

func explain(c *cli.Context) error {
	if c.String("file") == "-" && c.String("subscriptions") == "-" {
		return usage("standard input can't hold both the event and the subscriptions: give the event with --file")
	}
	if c.IsSet("devices") && !c.IsSet("subscriptions") {
		return usage("--devices is for working offline: give --subscriptions too")
	}
	if c.String("devices") == "-" && (c.String("file") == "-" || c.String("subscriptions") == "-") {
		return usage("standard input can't hold both the devices and the event or the subscriptions: give --devices a file")
	}
	value, err := textfile.Read(c.String("file"), jsontree.MaxBytes)
	if err != nil {
		return usage("%w", err)
	}
	all, err := subscriptionsToExplain(c)
	if err != nil {
		return err
	}
	handle := c.Args().First()
	device := all.Device([]byte(handle))
	if c.IsSet("yang") {
		if _, device.Schema, err = readModules(c.StringSlice("yang")); err != nil {
			return err
		}
	}
	subscribers, err := onlyClients(all.Candidates(handle), c.StringSlice("client"))
	if err != nil {
		return err
	}
	x := explanation{match.Explain(device, value, subscribers), nil}
	if described := describeDevice(all, handle); !described.NotInInventory {
		x.Device = &described
	}
	if x.Device == nil && all.FollowsInventory() {
		if err := line(c.App.ErrWriter, "The inventory lacks %s, so no region, property or data job takes it.", handle); err != nil {
			return err
		}
	}
	if err := output(c, x, func(w io.Writer) error { return printExplanation(w, x) }); err != nil {
		return err
	}
	if x.Unreadable != "" {
		return refused("no client gets this event, as it is unreadable: %s", x.Unreadable)
	}
	return nil
}

// subscriptionsToExplain reads the cluster's subscriptions, or those of --subscriptions.
func subscriptionsToExplain(c *cli.Context) (*routing.Subscriptions, error) {
	if !c.IsSet("subscriptions") {
		s, err := connect(c)
		if err != nil {
			return nil, err
		}
		ctx, cancel := bounded(c)
		defer cancel()
		return readSubscriptions(ctx, s)
	}
	s, err := loadSettings(c)
	if err != nil {
		return nil, err
	}
	requests, err := subfile.Load(c.String("subscriptions"))
	if err != nil {
		return nil, usage("%w", err)
	}
	var devices map[string]inventory.Change
	if c.IsSet("devices") {
		if devices, err = subfile.Devices(c.String("devices")); err != nil {
			return nil, usage("%w", err)
		}
	}
	all, err := admin.Offline(s.Config, requests, devices)
	if err != nil {
		return nil, usage("%w", err)
	}
	return all, nil
}

func onlyClients(subscribers []match.Subscriber, clients []string) ([]match.Subscriber, error) {
	for _, client := range clients {
		if !slices.ContainsFunc(subscribers, func(s match.Subscriber) bool { return s.Client == client }) {
			return nil, refused("the client %q has no subscription", client)
		}
	}
	return slices.DeleteFunc(subscribers, func(s match.Subscriber) bool {
		return len(clients) > 0 && !slices.Contains(clients, s.Client)
	}), nil
}

func printExplanation(w io.Writer, x explanation) error {
	if x.Unreadable != "" {
		return nil // the error says it all
	}
	if x.Device != nil {
		if err := cmp.Or(x.Device.print(w), line(w, "")); err != nil {
			return err
		}
	}
	edits := terminal.NewTable(w, "EDIT", "OPERATION", "TARGET")
	for i, edit := range x.Edits {
		edits.Row(i+1, edit.Operation, cmp.Or(edit.Target, "/"))
	}
	if err := cmp.Or(edits.Flush(), line(w, "")); err != nil {
		return err
	}
	if len(x.Clients) == 0 {
		return line(w, "Nobody gets this event: there are no subscriptions.")
	}
	verdicts := terminal.NewTable(w, "CLIENT", "SUBSCRIPTIONS", "EDIT", "GETS", "WHY")
	for _, v := range x.Clients {
		ids := strings.Join(v.Subscriptions, ",")
		if v.Reason != "" {
			verdicts.Row(v.Client, ids, "", v.Outcome, v.Reason)
		}
		for i, edit := range v.Edits {
			verdicts.Row(v.Client, ids, i+1, edit.Outcome, edit.Reason)
		}
	}
	if err := verdicts.Flush(); err != nil {
		return err
	}
	return printCutCopies(w, x.Clients)
}

func printCutCopies(w io.Writer, verdicts []match.Verdict) error {
	for _, v := range verdicts {
		if v.Copy == nil {
			continue
		}
		var oneLine bytes.Buffer
		if err := json.Compact(&oneLine, v.Copy); err != nil {
			return err
		}
		if err := cmp.Or(line(w, ""), line(w, "The copy for %s:", v.Client), line(w, "%s", &oneLine)); err != nil {
			return err
		}
	}
	return nil
}
