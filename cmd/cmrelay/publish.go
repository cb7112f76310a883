package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

func publishCommand() *cli.Command {
	return &cli.Command{
		Name:      "publish",
		Usage:     "Write one event to the source topic, as a DMI plugin would. Subscribed clients will receive it",
		ArgsUsage: "CM-HANDLE",
		Description: examples(
			`cmrelay publish CH-1 --path /p/c1 --value '{"speed":100}'`,
			"cmrelay publish CH-1 --path /p/c1 --operation delete",
			"cmrelay publish CH-1 -f event.json",
		),
		Flags: clusterFlags(
			&cli.StringSliceFlag{Name: "path", Usage: "The `TARGET` of an edit"},
			&cli.StringFlag{Name: "operation", Value: "replace", Usage: "The edits' `OPERATION`"},
			&cli.StringFlag{Name: "value", Usage: "The edits' value, as `JSON`"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "`FILE` with an event's body, or a structured CloudEvent; - is standard input"},
			&cli.StringSliceFlag{Name: "header", Aliases: []string{"H"}, Usage: "A header to add or replace, as `NAME=VALUE`"},
			timeoutFlag(), outputFlag(),
		),
		Before: arguments(1, 1),
		Action: publish,
	}
}

func publish(c *cli.Context) error {
	body, err := eventBody(c)
	if err != nil {
		return usage("%w", err)
	}
	var headers []kgo.RecordHeader
	for _, header := range c.StringSlice("header") {
		name, value, found := strings.Cut(header, "=")
		if !found || name == "" {
			return usage("--header %q is not valid: write NAME=VALUE", header)
		}
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	s, err := connect(c)
	if err != nil {
		return err
	}
	sender, err := requester.New(s.Connection, s.Names)
	if err != nil {
		return err
	}
	defer sender.Close()
	ctx, cancel := bounded(c)
	defer cancel()
	record, err := sender.Publish(ctx, c.Args().First(), body, headers...)
	if err != nil {
		return err
	}
	return output(c, records.ViewOf(record), func(w io.Writer) error {
		return line(w, "published to %s/%d/%d", record.Topic, record.Partition, record.Offset)
	})
}

func eventBody(c *cli.Context) ([]byte, error) {
	if c.IsSet("file") == c.IsSet("path") || c.IsSet("file") && slices.ContainsFunc([]string{"operation", "value"}, c.IsSet) {
		return nil, usage("give either --file, or --path with its --operation and --value")
	}
	if c.IsSet("path") {
		var edits []requester.Edit
		for _, path := range c.StringSlice("path") {
			edits = append(edits, requester.Edit{Operation: c.String("operation"), Target: path, Value: []byte(c.String("value"))})
		}
		return requester.EventBody(edits...)
	}
	body, err := textfile.Read(c.String("file"), request.MaxBytes)
	if err != nil {
		return nil, err
	}
	if err := new(notification.Event).Scan(body); err != nil {
		return nil, fmt.Errorf("%s is not an event that cmrelay can read: %w", c.String("file"), err)
	}
	return bytes.TrimSpace(body), nil
}
