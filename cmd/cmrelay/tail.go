package main

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/mirror"
)

const millisecondTime = "2006-01-02T15:04:05.000Z"

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:      "tail",
		Usage:     "Print a client's events, snapshots and notices as they arrive. It joins no group, and commits nothing",
		ArgsUsage: "CLIENT",
		Description: examples(
			"cmrelay tail A",
			"cmrelay tail A --from 10m --target CH-1",
			"cmrelay tail A --exit -o json",
		),
		Flags: clusterFlags(
			&cli.StringFlag{Name: "from", DefaultText: "end; with --exit, start", Usage: "`WHEN` to begin: start, end, an age such as 10m, or an RFC 3339 time"},
			&cli.BoolFlag{Name: "exit", Aliases: []string{"e"}, Usage: "Exit at the topic's present end"},
			&cli.UintFlag{Name: "count", Aliases: []string{"c", "n"}, Usage: "Exit after this `NUMBER` of records"},
			&cli.StringFlag{Name: "target", Aliases: []string{"t"}, Usage: "Only records whose key is this `CM-HANDLE`"},
			outputFlag(),
		),
		Before: arguments(1, 1),
		Action: tail,
	}
}

func tail(c *cli.Context) error {
	fallback := "end"
	if c.Bool("exit") {
		fallback = "start"
	}
	part, err := rangeFrom(c, fallback)
	if err != nil {
		return err
	}
	part.Follow = !c.Bool("exit")
	s, err := connect(c)
	if err != nil {
		return err
	}
	var printed uint
	var printErr error
	err = records.Each(c.Context, s.Connection, s.Names.ClientTopic(c.Args().First()), part, func(record *kgo.Record) bool {
		_, handle, hasOrigin := stream.ReadOrigin(record) // The key may be the device's alternate id.
		if target := c.String("target"); c.IsSet("target") && string(record.Key) != target && (!hasOrigin || handle != target) {
			return true
		}
		printed++
		printErr = output(c, records.ViewOf(record), func(w io.Writer) error { return printRecord(w, record) })
		return printErr == nil && printed != c.Uint("count")
	})
	if err != nil && c.Err() == nil { // Ctrl-C is the usual way to end
		return err
	}
	return printErr
}

func printRecord(w io.Writer, record *kgo.Record) error {
	at := record.Timestamp.UTC().Format(millisecondTime)
	if notice, is, err := stream.ReadNotice(record); is && err == nil {
		return line(w, "%s  %s  notice   %s", at, record.Key, describeNotice(notice, record.Partition))
	}
	if n, parts := stream.ReadSnapshot(record); n > 0 {
		return line(w, "%s  %s  snapshot %d/%d, %d bytes%s", at, record.Key, n, parts, len(record.Value), mark(record, "stale", stream.StaleHeader))
	}
	edits, err := mirror.ReadEdits(record.Value)
	if err != nil && edits == nil {
		return line(w, "%s  %s  unreadable: %v", at, record.Key, err)
	}
	for _, edit := range edits {
		text := edit.Target + describeLeaf(edit) + mark(record, "repair", stream.RepairHeader)
		if err := line(w, "%s  %s  %-7s  %s", at, record.Key, edit.Operation, text); err != nil {
			return err
		}
	}
	return nil
}

// mark shows one of cmrelay's headers, if the record has it.
func mark(record *kgo.Record, label, header string) string {
	if value := stream.Header(record, header); value != "" {
		return "  (" + label + ": " + value + ")"
	}
	return ""
}

// describeLeaf shows what a synced client's replace has changed. The value of any other edit may be a whole subtree.
func describeLeaf(edit mirror.Edit) string {
	if len(edit.Path) == 0 || edit.Operation != "replace" {
		return ""
	}
	leaf := func(value json.RawMessage) string {
		const longest = 60
		var members map[string]json.RawMessage
		_ = json.Unmarshal(value, &members) // What isn't an object has no leaf to show.
		text := string(members[edit.Path[len(edit.Path)-1].Member])
		if utf8.RuneCountInString(text) > longest {
			return fmt.Sprintf("%.*s…", longest, text)
		}
		return text
	}
	if edit.OldValue == nil {
		return "  " + leaf(edit.Value)
	}
	return "  " + leaf(edit.Value) + ", was " + leaf(edit.OldValue)
}

func describeNotice(notice stream.Notice, partition int32) string {
	text := string(notice.Notice)
	if notice.Reason != "" {
		text += " (" + string(notice.Reason) + ")"
	}
	if notice.StaleGap {
		text += ", stale"
	}
	if notice.Handle != "" {
		return text + " for " + notice.Subscription
	}
	text += fmt.Sprint(" on partition ", partition) // Each partition has one.
	list := func(label string, handles []string, count int) {
		if len(handles) > 0 {
			text += label + someOf(handles, max(count, len(handles)), "device")
		} else if count > 0 {
			text += label + terminal.Count(count, "device")
		}
	}
	list(", without a snapshot of ", notice.Missing, notice.MissingCount)
	list(", stale: ", notice.Stale, notice.StaleCount)
	if !notice.AsOf.IsZero() {
		text += ", as of " + notice.AsOf.UTC().Format(millisecondTime)
	}
	return text
}
