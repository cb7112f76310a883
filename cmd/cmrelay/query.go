package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

const (
	// shownValueBytes is how much of a value a table shows.
	shownValueBytes = 120
	// A table's rows wait until there are so many, or for about so long, to be lined up.
	alignedRows = 1000
	alignedFor  = 500 * time.Millisecond
)

// errLimit ends a query that has printed enough.
var errLimit = errors.New("the limit is reached")

func queryCommand() *cli.Command {
	return &cli.Command{
		Name: "query", Usage: "Print the nodes that a filter takes, of every cached device", ArgsUsage: "FILTER",
		Description: "Devices that are stale or unloaded are named on standard error. If the exit code is not 0, the answer is not whole.\n\n" + examples(
			`cmrelay query "//NRCellDU[attributes/administrativeState='LOCKED']"`,
			"cmrelay query --target /SubNetwork=West --limit 100 -o json //NRCellDU/attributes/nRPCI",
		),
		Flags: clusterFlags(
			&cli.StringSliceFlag{Name: "target", Aliases: []string{"t"}, Usage: "Ask only the cached devices that a `TARGET` takes: an id, a region or a property"},
			&cli.UintFlag{Name: "limit", Usage: "Stop after this `NUMBER` of nodes", DefaultText: "none"},
			timeoutFlagOf(time.Hour), outputFlag(),
		),
		Before: func(c *cli.Context) error {
			if err := arguments(1, 1)(c); err != nil {
				return err
			} else if strings.TrimSpace(c.Args().First()) == "" {
				return usage("the filter is empty: write / for whole trees")
			} else if err := path.CheckFilter(c.Args().First()); err != nil {
				return usage("the filter is not valid: %w", err)
			}
			return nil
		},
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error { return query(ctx, c, d) })
		}),
	}
}

func query(ctx context.Context, c *cli.Context, d admin.Deployment) error {
	handles, err := cachedOf(d, c.StringSlice("target"))
	if err != nil {
		return err
	}
	if !c.IsSet("target") {
		if handles = d.CachedOf(subscription.AnyTarget); len(handles) == 0 {
			_ = line(c.App.ErrWriter, "no device has data sync on: turn it on with cmrelay cache enable")
		}
	}
	out := bufio.NewWriterSize(c.App.Writer, 64<<10)
	p := &findings{out: out, warnings: c.App.ErrWriter, limit: c.Uint("limit"), flushed: time.Now()}
	if c.String("output") != "json" {
		p.table = new(terminal.NewTable(out, "CM-HANDLE", "ALTERNATE ID", "TARGET", "VALUE"))
	}
	err = d.Query(ctx, c.Args().First(), handles, p)
	if err == nil || errors.Is(err, errLimit) {
		return p.end()
	}
	_ = p.flush() // The array stays open, so that no program takes it for the whole answer.
	if c.Err() != nil {
		err = errors.New("it was interrupted")
	}
	if err = fmt.Errorf("the answer is not whole: %w", err); errors.Is(err, device.ErrNoOwner) {
		return exitError{err, exitTimeout}
	}
	return err
}

// findings prints a query's answer as it comes.
type findings struct {
	// out keeps its first error for Flush.
	out      *bufio.Writer
	table    *terminal.Table // nil for JSON
	warnings io.Writer
	flushed  time.Time

	device       device.Queried
	count, limit uint
}

func (p *findings) Device(next device.Queried) error {
	p.device = next
	warnOfDoubt(p.warnings, next.Handle, next.Status)
	if p.table == nil || p.count > 0 && time.Since(p.flushed) > alignedFor {
		return p.flush()
	}
	return nil
}

func (p *findings) Node(target string, value io.Reader) (err error) {
	if p.count++; p.table != nil {
		err = p.row(target, value)
	} else {
		err = p.element(target, value)
	}
	if err == nil && p.count == p.limit {
		return errLimit
	}
	return err
}

func (p *findings) row(target string, value io.Reader) error {
	shown, err := io.ReadAll(io.LimitReader(value, shownValueBytes+1))
	if len(shown) > shownValueBytes {
		shown = []byte(strings.ToValidUTF8(string(shown[:shownValueBytes]), "") + "...")
	}
	if p.table.Row(p.device.Handle, p.device.AlternateID, target, string(shown)); p.count%alignedRows == 0 {
		return cmp.Or(err, p.flush())
	}
	return err
}

func (p *findings) element(target string, value io.Reader) error {
	start := ",\n"
	if p.count == 1 {
		start = "[\n"
	}
	_, _ = fmt.Fprintf(p.out, `%s{"cmHandle":%s,"alternateId":%s,"target":%s,"value":`, start, quoted(p.device.Handle), quoted(p.device.AlternateID), quoted(target))
	if _, err := p.out.ReadFrom(value); err != nil {
		return err
	}
	return p.out.WriteByte('}')
}

func quoted(text string) []byte {
	out, _ := jsontext.AppendQuote(nil, text) // What isn't UTF-8 becomes U+FFFD.
	return out
}

func (p *findings) end() error {
	if p.table == nil && p.count == 0 {
		_, _ = p.out.WriteString("[]\n")
	} else if p.table == nil {
		_, _ = p.out.WriteString("\n]\n")
	}
	return p.flush()
}

func (p *findings) flush() error {
	if p.flushed = time.Now(); p.table != nil {
		_ = p.table.Flush() // It writes to out.
	}
	return p.out.Flush()
}
