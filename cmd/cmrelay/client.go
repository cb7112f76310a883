package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func clientCommand() *cli.Command {
	help := examples("cmrelay client list", "cmrelay client list -o json")
	return &cli.Command{
		Name: "client", Aliases: []string{"clients"}, Usage: "Inspect clients", Description: help,
		Subcommands: []*cli.Command{{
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
