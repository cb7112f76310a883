package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

func clientCommand() *cli.Command {
	const example = "cmrelay client set A --allow-target /SubNetwork=West --allow-filter //NRCellDU --max-subscriptions 100"
	help := examples("cmrelay client list", "cmrelay client list -o json")
	quota := func(noun string) cli.Flag {
		return &cli.IntFlag{Name: "max-" + noun, DefaultText: "no limit", Usage: "The `NUMBER` of " + noun + " that it may have in all"}
	}
	return &cli.Command{
		Name: "client", Aliases: []string{"clients"}, Usage: "Register, inspect and delete clients", Description: examples(example, "cmrelay client list"),
		Subcommands: []*cli.Command{{
			Name: "set", Usage: "Register a client, or replace all that was set for it", ArgsUsage: "NAME", Description: examples(example),
			Flags: clusterFlags(
				&cli.StringSliceFlag{Name: "allow-target", KeepSpace: true, Usage: "A `TARGET` whose devices it may see; repeatable. Without any, all"},
				&cli.StringSliceFlag{Name: "allow-filter", KeepSpace: true, Usage: "A `PATH` that it may see; repeatable. Without any, all"},
				quota("subscriptions"), quota("targets"), quota("filters"), timeoutFlag(), outputFlag(),
			),
			Before: arguments(1, 1),
			Action: setClient,
		}, {
			Name: "get", Usage: "Print a registered client's grant, quotas and topics", ArgsUsage: "NAME", Description: examples("cmrelay client get A"),
			Flags:  clusterFlags(timeoutFlag(), outputFlag()),
			Before: arguments(1, 1),
			Action: onCluster(getClient),
		}, {
			Name: "delete", Usage: "End a registered client's subscriptions, and forget it", ArgsUsage: "NAME", Description: examples("cmrelay client delete A"),
			Flags:  clusterFlags(timeoutFlag(), outputFlag()),
			Before: arguments(1, 1),
			Action: onCluster(deleteClient),
		}, {
			Name:        "list",
			Usage:       "List the clients: who is suspended, why, since when, and how many events are held",
			Description: help,
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
				clients, err := diagnose.Clients(ctx, s.Config)
				if err != nil {
					return err
				}
				return printClients(c, clients)
			}),
		}},
	}
}

func printClients(c *cli.Context, clients []diagnose.Client) error {
	headings := []any{"CLIENT", "TOPIC", "SUBSCRIPTIONS", "STATE", "REASON", "SINCE", "HELD"}
	return outputList(c, clients, headings, func(r diagnose.Client) []any {
		return []any{r.Name, r.Topic, r.Subscriptions, r.State, r.Reason, timestamp(r.Since), r.Held}
	})
}

func setClient(c *cli.Context) error {
	quota := func(name string) *int {
		if c.IsSet(name) {
			return new(c.Int(name))
		}
		return nil
	}
	name, set := c.Args().First(), tenant.Settings{
		Grant:  tenant.Grant{Targets: c.StringSlice("allow-target"), Filters: c.StringSlice("allow-filter")},
		Quotas: tenant.Quotas{Subscriptions: quota("max-subscriptions"), Targets: quota("max-targets"), Filters: quota("max-filters")},
	}
	if err := set.Check(); err != nil {
		return usage("%w", err)
	}
	return onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
		if err := admin.CheckClientName(name, s.Names); err != nil {
			return usage("%w", err)
		}
		return admin.Open(s.Config, func(d admin.Deployment) error {
			if _, err := d.SetClients(ctx, map[string]tenant.Settings{name: set}); err != nil {
				return err
			}
			described := describeClient(name, set, s)
			return output(c, described, described.print)
		})
	})(c)
}

type registeredClient struct {
	Name string `json:"client"`
	tenant.Settings
	Topic         string        `json:"topic"`
	RequestTopic  string        `json:"requestTopic,omitempty"`
	ResponseTopic string        `json:"responseTopic,omitempty"`
	Usage         *tenant.Usage `json:"usage,omitempty"`
}

func describeClient(name string, set tenant.Settings, s *settings.Settings) *registeredClient {
	r := &registeredClient{Name: name, Settings: set, Topic: s.Names.ClientTopic(name)}
	if s.Names.ClientRequest != "" {
		r.RequestTopic, r.ResponseTopic = s.Names.ClientRequestTopic(name), s.Names.ClientResponseTopic(name)
	}
	return r
}

func (r *registeredClient) print(w io.Writer) error {
	table := terminal.NewTable(w)
	table.Row("CLIENT", r.Name)
	table.Row("TOPIC", r.Topic)
	if r.RequestTopic != "" {
		table.Row("REQUEST TOPIC", r.RequestTopic)
		table.Row("RESPONSE TOPIC", r.ResponseTopic)
	}
	table.Row("ALLOWED TARGETS", cmp.Or(someOf(r.Grant.Targets, len(r.Grant.Targets), "target"), "every device"))
	table.Row("ALLOWED FILTERS", cmp.Or(someOf(r.Grant.Filters, len(r.Grant.Filters), "filter"), "every path"))
	used := cmp.Or(r.Usage, &tenant.Usage{})
	quota := func(heading string, used int, most *int) {
		text := "no limit"
		if most != nil {
			text = fmt.Sprint("at most ", *most)
		}
		if r.Usage != nil {
			text = fmt.Sprintf("%d, %s", used, text)
		}
		table.Row(heading, text)
	}
	quota("SUBSCRIPTIONS", used.Subscriptions, r.Subscriptions)
	quota("TARGETS", used.Targets, r.Quotas.Targets)
	quota("FILTERS", used.Filters, r.Quotas.Filters)
	return table.Flush()
}

func noSuchClient(name string) error {
	return refused("there is no registered client %q: see cmrelay client set --help", name)
}

func getClient(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	return admin.Open(s.Config, func(d admin.Deployment) error {
		name := c.Args().First()
		all, err := d.ReadTables(ctx, d.Names.ClientsTable(), d.Names.RegistryTable())
		if err != nil {
			return err
		}
		row, found := all.Registered(name)
		if !found {
			return noSuchClient(name)
		} else if row.Revoked {
			return refused("the client %q may see nothing, because its deletion was broken off: delete it again, or set it", name)
		}
		described := describeClient(name, row.Settings, s)
		described.Usage = new(all.Usage(name))
		return output(c, described, described.print)
	})
}

func deleteClient(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	return admin.Open(s.Config, func(d admin.Deployment) error {
		ids, err := d.DeleteClient(ctx, c.Args().First())
		if errors.Is(err, admin.ErrNoClient) {
			return noSuchClient(c.Args().First())
		} else if err != nil {
			return err
		}
		return printDeleted(c, "the client "+c.Args().First()+" and ", ids)
	})
}

func printDeleted(c *cli.Context, also string, ids []string) error {
	return output(c, map[string][]string{"deleted": append([]string{}, ids...)}, func(w io.Writer) error {
		return line(w, "deleted %s%s", also, terminal.Count(len(ids), "subscription"))
	})
}
