package subfile

import (
	"encoding/csv"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// separators are those that may stand between a table's cells.
const separators = ",;\t|"

// titleRows is how far down a table's headings may be.
const titleRows = 10

var excelHint = regexp.MustCompile(`^"?sep=."?\n`)

type row struct {
	line  int
	cells []string
}

func isEmpty(cell string) bool { return cell == "" }

func withPlainLineEnds(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// readRows yields the rows that have something in them, with their cells trimmed. A quote may stand inside a cell, as it
// does in a path.
func readRows(text string, separator rune) iter.Seq[row] {
	return func(yield func(row) bool) {
		reader := newReader(text, separator)
		reader.LazyQuotes = true
		for {
			cells, err := reader.Read()
			if err != nil { // With these settings, the only error is the text's end.
				return
			}
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			line, _ := reader.FieldPos(0)
			if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) && !yield(row{line, cells}) {
				return
			}
		}
	}
}
