package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func auditCommand() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "List who changed what and when, oldest first",
		Description: examples("cmrelay audit --since 24h", "cmrelay audit --client A --last 20 -o json"),
		Flags: clusterFlags(
			&cli.StringFlag{Name: "client", Usage: "Only what this `CLIENT` asked for, or what concerns it"},
			&cli.StringFlag{Name: "subject", Usage: "Only what concerns the subscription, device or schema with this `ID`"},
			&cli.StringFlag{Name: "since", Usage: "Only from this `TIME` on: RFC 3339, or how long ago, such as 24h"},
			&cli.UintFlag{Name: "last", Usage: "Only this `NUMBER` of the newest", DefaultText: "all"},
			timeoutFlag(), outputFlag(),
		),
		Action: func(c *cli.Context) error {
			since, err := pastTime(c, "since")
			if err != nil {
				return err
			}
			return onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
				return admin.Connect(ctx, s.Config, func(d admin.Deployment) error {
					entries, err := d.Audit(ctx, admin.AuditQuery{Client: c.String("client"), Subject: c.String("subject"), Since: since, Last: int(c.Uint("last"))})
					if err != nil {
						return err
					}
					return outputList(c, entries, []any{"TIME", "SOURCE", "ACTION", "SUBJECT", "VERDICT", "DETAIL"}, func(e audit.Entry) []any {
						return []any{timestamp(e.At), e.Source, e.Action, e.Subject, e.Verdict, e.Detail}
					})
				})
			})(c)
		},
	}
}
