package subscription

import (
	"slices"
	"testing"
)

func TestSelectorsAreSplitOutsideQuotes(t *testing.T) {
	for text, want := range map[string][]string{
		"/A OR /B\r\n\n /C \n/A":            {"/A", "/B", "/C"},
		`/A[id="Salem OR x"]OR/B[id='"OR']`: {`/A[id="Salem OR x"]`, `/B[id='"OR']`},
		"/A[id=\"two\nlines\"]":             {"/A[id=\"two\nlines\"]"},
		"/OR/ORAN=Salem-OR or /B":           {"/OR/ORAN=Salem-OR or /B"},
		"&& it's this OR that\n/A\n&& end":  {"/A"},
		" OR \n":                            nil,
	} {
		if got := JobTerms(text).Targets(); !slices.Equal(got, want) {
			t.Errorf("%q has the selectors %q, want %q", text, got, want)
		}
	}
}
