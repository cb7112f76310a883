package schema

import (
	"cmp"
	"slices"
	"strings"
)

// Range is some numbers that a member of a union takes. Min and Max are among them, and are spelled canonically.
type Range struct {
	Form Form   `json:"form"`
	Min  string `json:"min"`
	Max  string `json:"max"`
	// Quoted is set if RFC 7951 writes them as strings.
	Quoted bool `json:"quoted,omitempty"`
}

// Within returns the part of a range between two numbers, and whether there is any. What is no number is no bound.
func (r Range) Within(least, most string) (Range, bool) {
	if bound, ok := number(least, true); ok && compareNumbers(bound, r.Min) > 0 {
		r.Min = bound
	}
	if bound, ok := number(most, true); ok && compareNumbers(bound, r.Max) < 0 {
		r.Max = bound
	}
	return r, compareNumbers(r.Min, r.Max) <= 0
}

func (r Range) has(canonical string) bool {
	return compareNumbers(r.Min, canonical) <= 0 && compareNumbers(canonical, r.Max) <= 0
}

// isNumber reports whether RFC 7951 writes a canonical integer as a JSON number. The first member that takes it decides.
func (v *values) isNumber(canonical string) bool {
	if v.ranges == nil {
		return slices.Contains(v.literals, Number)
	}
	i := slices.IndexFunc(v.ranges, func(r Range) bool { return r.has(canonical) })
	return i >= 0 && !v.ranges[i].Quoted
}

// compareNumbers compares canonical spellings, which may be too long for any of Go's numbers.
func compareNumbers(a, b string) int {
	a, aNegative := strings.CutPrefix(a, "-")
	b, bNegative := strings.CutPrefix(b, "-")
	switch {
	case aNegative && bNegative:
		a, b = b, a
	case aNegative:
		return -1
	case bNegative:
		return 1
	}
	aWhole, _, _ := strings.Cut(a, ".")
	bWhole, _, _ := strings.Cut(b, ".")
	return cmp.Or(cmp.Compare(len(aWhole), len(bWhole)), strings.Compare(a, b))
}
