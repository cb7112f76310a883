package subscription

import (
	"encoding/json"
	"slices"
	"strings"
)

// Job is what one of NCMP's data jobs has beyond its terms. Its terms have each selector as a target and as that
// target's filter.
type Job struct {
	// DataSelector is passed on to the plugins, and filters nothing.
	DataSelector json.RawMessage `json:"dataSelector,omitempty"`
	// NoClient is set if the job's id leads to no client's topic. Such a job only concerns the plugins.
	NoClient bool `json:"noClient,omitempty"`
}

// Same reports whether two requests are both no job, or jobs with one dataSelector.
func (j *Job) Same(other *Job) bool {
	if j == nil || other == nil {
		return j == other
	}
	return string(j.DataSelector) == string(other.DataSelector)
}

// Clientless reports whether this is a job that no client gets copies for.
func (j *Job) Clientless() bool { return j != nil && j.NoClient }

// JobTerms makes terms of a job's dataNodeSelector.
func JobTerms(dataNodeSelector string) Terms {
	var terms Terms
	seen := map[string]bool{}
	for _, selector := range splitSelectors(dataNodeSelector) {
		if selector = strings.TrimSpace(selector); selector != "" && !seen[selector] {
			seen[selector] = true
			terms = append(terms, Predicate{Targets: []string{selector}, Filters: []string{selector}})
		}
	}
	return slices.Clip(terms)
}

// splitSelectors splits at line breaks and at the word OR, outside quotes. It drops comments, which run from a leading
// "&&" to the end of their line.
func splitSelectors(text string) (selectors []string) {
	const blank = " \t\r\n"
	start, quote, begun := 0, byte(0), false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote, begun = c, true
		case c == '\n' || c == '\r':
			selectors, start, begun = append(selectors, text[start:i]), i+1, false
		case !begun && strings.HasPrefix(text[i:], "&&"):
			for i < len(text) && text[i] != '\n' && text[i] != '\r' {
				i++
			}
			start = min(i, len(text))
		case strings.HasPrefix(text[i:], "OR") && (i == 0 || strings.IndexByte(blank+"]", text[i-1]) >= 0) &&
			(i+2 == len(text) || strings.IndexByte(blank+"/", text[i+2]) >= 0):
			selectors, start, begun = append(selectors, text[start:i]), i+2, false
			i++
		case c != ' ' && c != '\t':
			begun = true
		}
	}
	return append(selectors, text[start:])
}
