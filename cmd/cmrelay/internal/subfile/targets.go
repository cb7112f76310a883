package subfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
)

var (
	comment      = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	secondTarget = regexp.MustCompile(`[,; ][/@]\w`)
	yamlList     = regexp.MustCompile(`^\s*(\[|- |---)`)
	sureHeading  = regexp.MustCompile(`(?i)^(cm[ _-]?)?(handle|target)([ _-]?(id|filter))?s?:?$`)
	weakHeading  = regexp.MustCompile(`(?i)^((device|node)([ _-]?(id|name))?|id|name)s?:?$`)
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
	text = withPlainLineEnds(text)
	if err := checkTableSize(text); err != nil {
		return nil, err
	}
	plain := comment.ReplaceAllString(excelHint.ReplaceAllString(text, "\n"), "")
	if yamlList.MatchString(plain) {
		if err := checkYAMLSize([]byte(text)); err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal([]byte(text), &targets); err != nil {
			return nil, fmt.Errorf("expected a list of cm-handle ids: %w", err)
		}
		return targets, nil
	}
	separator := ','
	if i := strings.IndexAny(plain, separators); i >= 0 {
		separator = rune(plain[i])
	}
	var rows []row
	for r := range readRows(plain, separator) {
		for i, cell := range r.cells {
			cell, _, _ = strings.Cut(cell, " #")
			r.cells[i] = strings.TrimSpace(cell)
		}
		rows = append(rows, r)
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
		if i := slices.IndexFunc(ids, UnlikelyTarget); i >= 0 {
			return nil, fmt.Errorf("line %d: %.80q doesn't look like one cm-handle id: start the line with # to skip it, or write the ids as a JSON list", row.line, ids[i])
		}
		targets = append(targets, ids...)
	}
	return targets, nil
}

func checkTableSize(text string) error {
	most := strings.Count(text, "\n")
	for line := range strings.Lines(text) {
		if len(line) > maxItems { // A shorter one can't have too many.
			for _, separator := range separators {
				most = max(most, strings.Count(line, string(separator)))
			}
		}
	}
	if most > maxItems {
		return fmt.Errorf("it is past the limit of %d lines, or ids on a line: split it", maxItems)
	}
	return nil
}

// UnlikelyTarget reports whether a text is more likely several targets, or a remark, than one target.
func UnlikelyTarget(target string) bool {
	if strings.ContainsFunc(target, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune("“”‘’", r) }) {
		return true
	}
	// Properties and paths have spaces, quotes and commas of their own.
	if strings.HasPrefix(target, "@") && strings.Contains(target, "=") || fdn.ParseSelectors(target, false) != nil {
		return secondTarget.MatchString(target)
	}
	return strings.ContainsAny(target, ` ,;|"'{}`)
}

// column keeps only the cells under the cm-handles' heading, if there is one. Rows above it are a title.
func column(rows []row) (_ []row, headed bool, err error) {
	for _, heading := range []*regexp.Regexp{sureHeading, weakHeading} {
		for i, head := range rows[:min(len(rows), titleRows)] {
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
