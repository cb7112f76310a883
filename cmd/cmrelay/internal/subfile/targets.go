package subfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/cmrelay/cmrelay/internal/settings/textfile"
)

var (
	comment     = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	excelHint   = regexp.MustCompile(`^"?sep=."?\n`)
	yamlList    = regexp.MustCompile(`^\s*(\[|- |---)`)
	sureHeading = regexp.MustCompile(`(?i)^(cm[ _-]?)?(handle|target)([ _-]?(id|filter))?s?:?$`)
	weakHeading = regexp.MustCompile(`(?i)^((device|node)([ _-]?(id|name))?|id|name)s?:?$`)
)

// Targets reads cm-handle ids: one on each line, all on one line, a JSON or YAML list, or a table with a column
// headed cm-handle. Text that may not be an id is an error, because a wrong id would be accepted and match nothing.
func Targets(path string) ([]string, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	targets, err := parseTargets(string(text))
	if err == nil && len(targets) == 0 {
		err = errors.New("there is no cm-handle id in it")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return targets, nil
}

func parseTargets(text string) (targets []string, err error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	plain := comment.ReplaceAllString(excelHint.ReplaceAllString(text, "\n"), "")
	if yamlList.MatchString(plain) {
		if err := yaml.Unmarshal([]byte(text), &targets); err != nil {
			return nil, fmt.Errorf("expected a list of cm-handle ids: %w", err)
		}
		return targets, nil
	}
	rows, err := readRows(plain)
	if err != nil {
		return nil, err
	}
	rows, headed, err := column(rows)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		ids := slices.DeleteFunc(row.cells, isEmpty)
		if len(ids) > 1 && len(rows) > 1 && !headed {
			return nil, fmt.Errorf("line %d has several columns: add a first row that heads one of them cm-handle", row.line)
		}
		if i := slices.IndexFunc(ids, Doubtful); i >= 0 {
			return nil, fmt.Errorf("line %d: %.80q doesn't look like one cm-handle id: start the line with # to skip it, or write the ids as a JSON list", row.line, ids[i])
		}
		targets = append(targets, ids...)
	}
	return targets, nil
}

type row struct {
	line  int
	cells []string
}

func isEmpty(cell string) bool { return cell == "" }

// Doubtful reports whether a text is more likely several ids, or a remark, than one id.
func Doubtful(id string) bool {
	return strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` ,;|"'{}“”‘’`, r) })
}

// readRows returns the rows that have something in them, with their cells trimmed.
func readRows(text string) (rows []row, err error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	if i := strings.IndexAny(text, ",;\t|"); i >= 0 {
		reader.Comma = rune(text[i])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		for i := range cells {
			cell, _, _ := strings.Cut(cells[i], " #")
			cells[i] = strings.TrimSpace(cell)
		}
		if line, _ := reader.FieldPos(0); strings.Join(cells, "") != "" {
			rows = append(rows, row{line, cells})
		}
	}
}

// column keeps only the cells under the cm-handles' heading, if there is one. Rows above it are a title.
func column(rows []row) (_ []row, headed bool, err error) {
	for _, heading := range []*regexp.Regexp{sureHeading, weakHeading} {
		for i, head := range rows[:min(len(rows), 10)] {
			at := slices.IndexFunc(head.cells, heading.MatchString)
			if at < 0 || i > 0 && heading == weakHeading {
				continue
			}
			if slices.ContainsFunc(head.cells[at+1:], heading.MatchString) {
				return nil, false, fmt.Errorf("line %d: more than one column could hold the ids: head just one of them cm-handle", head.line)
			}
			var kept []row
			for _, r := range rows[i+1:] {
				if at < len(r.cells) && r.cells[at] != head.cells[at] { // exports that were joined repeat the heading
					kept = append(kept, row{r.line, r.cells[at : at+1]})
				}
			}
			return kept, true, nil
		}
	}
	return rows, false, nil
}
