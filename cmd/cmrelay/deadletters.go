package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func deadLettersCommand() *cli.Command {
	causes := deadletter.Causes()
	selecting := func(ofClient string, own ...cli.Flag) []cli.Flag {
		return clusterFlags(append(own,
			&cli.StringFlag{Name: "cause", Usage: "Only this `CAUSE`: " + strings.Join(causes, ", "), Action: oneOf("cause", causes...)},
			&cli.StringFlag{Name: "client", Usage: ofClient},
			&cli.StringFlag{Name: "from", DefaultText: "start", Usage: "Only letters since `WHEN`: an age such as 2h, or an RFC 3339 time"},
			timeoutFlag(), outputFlag(),
		)...)
	}
	return &cli.Command{
		Name:        "dead-letters",
		Usage:       "Inspect and replay the records that could not be read or delivered",
		Description: examples("cmrelay dead-letters list", "cmrelay dead-letters replay 17 --execute"),
		Subcommands: []*cli.Command{{
			Name:  "list",
			Usage: "List the dead letters, oldest first",
			Description: "With --client, give it the replicas' --key-rule.\n\n" +
				examples("cmrelay dead-letters list", "cmrelay dead-letters list --client A --from 2h -o json"),
			Flags:  selecting("Only what this `CLIENT` missed: its copies, and events of the devices that it takes now"),
			Action: onCluster(listLetters),
		}, {
			Name:        "show",
			Usage:       "Print one dead letter, with the original's key, headers and value",
			ArgsUsage:   "ID",
			Description: examples("cmrelay dead-letters show 17"),
			Flags:       clusterFlags(timeoutFlag(), outputFlag()),
			Before:      arguments(1, 1),
			Action:      onCluster(showLetter),
		}, {
			Name:      "replay",
			Usage:     "Deliver dead letters to those who missed them, by today's subscriptions. It previews until --execute",
			ArgsUsage: "[ID...]",
			Description: "Without ids, it takes all letters. Give it the replicas' --key-rule, --list-keys and --compression.\n\n" +
				examples("cmrelay dead-letters replay --client A", "cmrelay dead-letters replay 17 18 --execute"),
			Flags: selecting("Only letters about a copy for this `CLIENT`",
				&cli.BoolFlag{Name: "execute", Usage: "Write the copies"},
				&cli.BoolFlag{Name: "again", Usage: "Also deliver copies that were replayed before"},
			),
			Action: onCluster(replayLetters),
		}},
	}
}

func eachLetter(ctx context.Context, c *cli.Context, s *settings.Settings, client string, visit func(deadletters.Letter) error) error {
	part, err := rangeFrom(c, "start")
	if err != nil {
		return err
	}
	if c.IsSet("from") && c.Args().Present() {
		return usage("give ids or --from, not both")
	}
	err = deadletters.Each(ctx, s.Config, deadletters.Selection{IDs: c.Args().Slice(), Range: part, Cause: c.String("cause"), Client: client}, visit)
	if errors.Is(err, deadletters.ErrNotFound) {
		return refused("%w", err)
	}
	return err
}

type letterRow struct {
	ID       string        `json:"id"`
	Time     string        `json:"time"`
	Cause    string        `json:"cause"`
	Detail   string        `json:"detail"`
	Source   string        `json:"source"`
	Key      string        `json:"key"`
	Client   string        `json:"client,omitempty"`
	Topic    string        `json:"topic,omitempty"`
	Omitted  string        `json:"omitted,omitempty"`
	Replayed []string      `json:"replayedTo"`
	Record   *records.View `json:"record,omitempty"`
}

func rowOf(l deadletters.Letter, ledger *deadletters.Ledger) letterRow {
	return letterRow{
		ID: l.ID, Time: timestamp(l.Record.Timestamp), Cause: string(l.Cause), Detail: l.Detail, Source: l.Source, Key: string(l.Record.Key),
		Client: l.Client, Topic: l.Topic, Omitted: string(l.Omitted), Replayed: append([]string{}, ledger.Replayed(l)...),
	}
}

func listLetters(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	ledger, err := deadletters.ReadLedger(ctx, s.Config)
	if err != nil {
		return err
	}
	var missed func(deadletters.Summary) bool
	if client := c.String("client"); client != "" {
		all, err := readSubscriptions(ctx, s)
		if err != nil {
			return err
		}
		missed = deadletters.MissedBy(all, client)
	}
	var rows []letterRow
	err = eachLetter(ctx, c, s, "", func(l deadletters.Letter) error {
		if missed == nil || missed(l.Summary(s.KeyRule)) {
			rows = append(rows, rowOf(l, ledger))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return outputList(c, rows, []any{"ID", "TIME", "CAUSE", "SOURCE", "KEY", "MISSED BY", "REPLAYED TO", "DETAIL"}, func(r letterRow) []any {
		return []any{r.ID, r.Time, r.Cause, r.Source, fmt.Sprintf("%.40s", r.Key), cmp.Or(r.Client, r.Topic), strings.Join(r.Replayed, ","), fmt.Sprintf("%.80s", r.Detail)}
	})
}

func showLetter(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	ledger, err := deadletters.ReadLedger(ctx, s.Config)
	if err != nil {
		return err
	}
	return eachLetter(ctx, c, s, "", func(l deadletters.Letter) error {
		r := rowOf(l, ledger)
		r.Record = new(records.ViewOf(l.Record))
		return output(c, r, func(w io.Writer) error {
			table := terminal.NewTable(w)
			for _, field := range [][]any{
				{"ID", r.ID}, {"TIME", r.Time}, {"CAUSE", r.Cause}, {"DETAIL", r.Detail}, {"SOURCE", r.Source}, {"CLIENT", r.Client},
				{"TOPIC", r.Topic}, {"REPLAYED TO", strings.Join(r.Replayed, ",")}, {"LEFT OUT", r.Omitted}, {"KEY", r.Key},
			} {
				table.Row(field...)
			}
			for _, h := range r.Record.Headers {
				table.Row("HEADER", h.Key+"="+h.Value)
			}
			table.Row("VALUE", string(l.Record.Value))
			return table.Flush()
		})
	})
}

func replayLetters(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	replayer, err := deadletters.NewReplayer(ctx, s.Config, deadletters.Options{Execute: c.Bool("execute"), Again: c.Bool("again")})
	if err != nil {
		return err
	}
	defer replayer.Close()
	var all []deadletters.Outcome
	counts := map[deadletters.Result]int{}
	// Here --timeout is for each letter, and Ctrl-C waits for the one in hand.
	err = eachLetter(c.Context, c, s, c.String("client"), func(l deadletters.Letter) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Duration("timeout"))
		defer cancel()
		outcomes, err := replayer.Replay(ctx, l)
		for _, outcome := range outcomes {
			all = append(all, outcome)
			counts[outcome.Result]++
		}
		return cmp.Or(err, c.Err())
	})
	if err == nil || len(all) > 0 {
		err = errors.Join(err, outputList(c, all, []any{"LETTER", "TOPIC", "RESULT", "DETAIL"}, func(o deadletters.Outcome) []any {
			return []any{o.Letter, o.Topic, o.Result, o.Detail}
		}))
	}
	if counts[deadletters.WouldDeliver] > 0 {
		err = errors.Join(err, line(c.App.ErrWriter, "This was a preview: add --execute to deliver."))
	}
	if failed := counts[deadletters.Failed]; failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of the copies can't be delivered", failed))
	}
	return err
}
