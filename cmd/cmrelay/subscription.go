package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

func subscriptionCommand() *cli.Command {
	return &cli.Command{
		Name:        "subscription",
		Aliases:     []string{"subscriptions"},
		Usage:       "Create, change, delete and inspect subscriptions",
		Description: examples("cmrelay subscription create A-10 --target CH-1 --filter /p/c1", "cmrelay subscription list"),
		Subcommands: []*cli.Command{createCommand(), modifyCommand(), resyncCommand(), deleteCommand(), {
			Name:        "list",
			Usage:       "List the subscriptions",
			Description: examples("cmrelay subscription list", "cmrelay subscription list --target CH-1 -o json"),
			Flags: clusterFlags(
				&cli.StringFlag{Name: "client", Usage: "Only those of this `CLIENT`"},
				&cli.StringFlag{Name: "target", Aliases: []string{"t"}, Usage: "Only those that take this `TARGET`: a cm-handle in any way, a region by it or a wider one, or a property"},
				timeoutFlag(), outputFlag(),
			),
			Action: onCluster(listSubscriptions),
		}, {
			Name:        "get",
			Usage:       "Print one subscription. As JSON, it is what --file takes",
			ArgsUsage:   "ID",
			Description: examples("cmrelay subscription get A-10", "cmrelay subscription get A-10 -o json > A-10.json"),
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Before:      arguments(1, 1),
			Action:      onCluster(getSubscription),
		}},
	}
}

func readSubscriptions(ctx context.Context, s *settings.Settings) (*routing.Subscriptions, error) {
	return admin.ReadSubscriptions(ctx, s.Config)
}

type subscriptionRow struct {
	ID      string    `json:"subscriptionId"`
	Client  string    `json:"client"`
	Topic   string    `json:"topic"`
	Targets int       `json:"targetCount"`
	Devices int       `json:"deviceCount"`
	Filters int       `json:"filterCount"`
	Created time.Time `json:"created"`
}

func listSubscriptions(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	all, err := readSubscriptions(ctx, s)
	if err != nil {
		return err
	}
	onTarget := admin.Taking(all, c.String("target"))
	var rows []subscriptionRow
	devices := all.DeviceCounts()
	for _, sub := range all.List() {
		if (!c.IsSet("client") || sub.Client == c.String("client")) && (!c.IsSet("target") || onTarget[sub.ID]) {
			rows = append(rows, subscriptionRow{sub.ID, sub.Client, topicOf(sub, s), sub.TargetCount, devices[sub.ID], sub.FilterCount, sub.Created})
		}
	}
	if target := c.String("target"); c.IsSet("target") && admin.Unknown(all, target) {
		fmt.Fprintf(c.App.ErrWriter, "No device or subscription has the cm-handle %q. To see who would get its events, give --target '*'.\n", target)
	}
	return outputList(c, rows, []any{"ID", "CLIENT", "TOPIC", "TARGETS", "FILTERS", "DEVICES", "CREATED"}, func(r subscriptionRow) []any {
		return []any{r.ID, r.Client, r.Topic, r.Targets, r.Filters, r.Devices, timestamp(r.Created)}
	})
}

// topicOf gives the common topic for a data job without a client.
func topicOf(sub routing.Subscription, s *settings.Settings) string {
	if sub.Job.Clientless() {
		return s.Names.Common
	}
	return s.Names.ClientTopic(sub.Client)
}

func getSubscription(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	all, err := readSubscriptions(ctx, s)
	if err != nil {
		return err
	}
	id := c.Args().First()
	terms, found := all.Terms(id)
	if !found {
		return refused("there is no subscription %q: see cmrelay subscription list", id)
	}
	options := all.Options(id)
	body, err := request.EncodeBody(subscription.Request{ID: id, Terms: terms, Options: options})
	if err != nil {
		return err
	}
	return output(c, json.RawMessage(body), func(w io.Writer) error {
		list := all.List()
		sub := list[slices.IndexFunc(list, func(one routing.Subscription) bool { return one.ID == id })]
		table := terminal.NewTable(w)
		table.Row("ID", id)
		table.Row("CLIENT", sub.Client)
		table.Row("TOPIC", topicOf(sub, s))
		table.Row("DEVICES", all.DeviceCounts()[id])
		printOptions(table, options)
		for _, p := range terms {
			if sub.Job != nil {
				table.Row("SELECTOR", someOf(p.Targets, len(p.Targets), "target"))
				continue
			}
			table.Row("TARGETS", someOf(p.Targets, len(p.Targets), "target"))
			if p.Datastore != "" {
				table.Row("  DATASTORE", p.Datastore)
			}
			if len(p.Filters) == 0 {
				table.Row("  FILTER", "every path")
			}
			for _, filter := range p.Filters {
				table.Row("  FILTER", cmp.Or(filter, "/"))
			}
		}
		return table.Flush()
	})
}

// printOptions adds a row for each option that is set.
func printOptions(table terminal.Table, options subscription.Options) {
	if options.SyncOnStart {
		table.Row("SYNC ON START", "yes")
	}
	if options.OldValues {
		table.Row("OLD VALUES", "yes")
	}
	if options.Notified() {
		table.Row("NOTICES", "yes")
	}
	if options.Heartbeat != 0 {
		table.Row("HEARTBEAT", options.Heartbeat.String())
	}
	if !options.StopTime.IsZero() {
		table.Row("STOP TIME", timestamp(options.StopTime))
	}
	if len(options.ExcludedOperations) > 0 {
		table.Row("EXCLUDED", strings.Join(options.ExcludedOperations, " "))
	}
}
