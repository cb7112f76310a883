package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
)

func outputFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT` of the output: text or json",
		Action: oneOf("output", "text", "json"),
	}
}

// output prints a value as one line of JSON, or calls text, as --output says.
func output[T any](c *cli.Context, value T, text func(io.Writer) error) error {
	if c.String("output") != "json" {
		return text(c.App.Writer)
	}
	return writeJSON(c.App.Writer, value, "")
}

// writeJSON doesn't escape for HTML, so that a filter shows as it was written. Without an indent, it writes one line.
func writeJSON(w io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// outputList prints a JSON array, or a table with a row for each item.
func outputList[T any](c *cli.Context, items []T, headings []any, row func(T) []any) error {
	return output(c, append([]T{}, items...), func(w io.Writer) error {
		table := terminal.NewTable(w, headings...)
		for _, item := range items {
			table.Row(row(item)...)
		}
		return table.Flush()
	})
}

// outputJSON prints one JSON value in both formats, while produce is still writing it. As text it is indented.
func outputJSON(c *cli.Context, produce func(io.Writer) error) error {
	asWritten := []jsontext.Options{jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
	encoder := jsontext.NewEncoder(c.App.Writer, asWritten...)
	if c.String("output") != "json" {
		encoder = jsontext.NewEncoder(textWriter{c.App.Writer}, append(asWritten, jsontext.WithIndent("  "))...)
	}
	from, to := io.Pipe()
	printed := make(chan error)
	go func() {
		err := copyTokens(encoder, jsontext.NewDecoder(from, asWritten...))
		from.CloseWithError(err)
		printed <- err
	}()
	err := produce(to)
	to.CloseWithError(err)
	return cmp.Or(err, <-printed)
}

func copyTokens(to *jsontext.Encoder, from *jsontext.Decoder) error {
	for {
		token, err := from.ReadToken()
		if err == nil {
			err = to.WriteToken(token)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// textWriter prints lines that may hold other people's text. No write may end within a character.
type textWriter struct{ io.Writer }

func (w textWriter) Write(text []byte) (int, error) {
	lines := strings.Split(string(text), "\n")
	for i, one := range lines {
		lines[i] = terminal.Text(one)
	}
	_, err := io.WriteString(w.Writer, strings.Join(lines, "\n"))
	return len(text), err
}

// line prints one line that may hold other people's text.
func line(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, terminal.Text(fmt.Sprintf(format, args...)))
	return err
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// someOf lists the first few of so many names.
func someOf(names []string, count int, noun string) string {
	const most = 20
	if count <= min(most, len(names)) {
		return strings.Join(names, " ")
	}
	text := strings.Join(names[:min(most, len(names))], " ") + " ... (" + terminal.Count(count, noun)
	if count == len(names) {
		text += "; -o json lists all"
	}
	return text + ")"
}
