// Package terminal prints other people's text so that it stays text.
package terminal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Text escapes what a terminal would obey, and what would not show.
func Text(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && r != utf8.RuneError {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Table prints rows in columns. A dash stands for an empty cell.
type Table struct{ w *tabwriter.Writer }

// NewTable starts a table, with a row of headings if there are any.
func NewTable(w io.Writer, headings ...any) Table {
	table := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		table.Row(headings...)
	}
	return table
}

// Row adds a row.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = Text(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	_, _ = fmt.Fprintln(t.w, strings.Join(texts, "\t")) // buffered until Flush
}

// Flush prints the table.
func (t Table) Flush() error { return t.w.Flush() }

// Count writes a number with its noun, as in "1 target" and "2 targets".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
