package subscription

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Targets lists the distinct targets, in written order.
func (t Terms) Targets() []string {
	var targets []string
	seen := make(map[string]bool, t.longest())
	for _, p := range t {
		for _, target := range p.Targets {
			if !seen[target] {
				seen[target] = true
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// Filters lists the distinct filters, sorted.
func (t Terms) Filters() (filters []string) {
	for _, p := range t {
		filters = append(filters, p.Filters...)
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// HaveCondition reports whether any filter has one.
func (t Terms) HaveCondition() bool {
	return slices.ContainsFunc(t.Filters(), func(filter string) bool { return path.CheckNoCondition(filter, "") != nil })
}

// longest is the most targets that a predicate has. A map that starts with room for them need not grow.
func (t Terms) longest() (n int) {
	for _, p := range t {
		n = max(n, len(p.Targets))
	}
	return n
}

// Scopes returns the distinct filter lists, sorted, and for each target the ascending indexes of its lists.
// An empty list is every path.
func (t Terms) Scopes() (scopes [][]string, byTarget map[string][]int) {
	return t.group(Predicate.scope)
}

// Equal reports whether both ask for the same, whatever their order or repeats.
func (t Terms) Equal(other Terms) bool {
	label := func(p Predicate) []string { return append(p.scope(), p.Datastore) }
	ourLabels, ours := t.group(label)
	theirLabels, theirs := other.group(label)
	return slices.EqualFunc(ourLabels, theirLabels, slices.Equal) && maps.EqualFunc(ours, theirs, slices.Equal)
}

func (p Predicate) scope() []string {
	return slices.Compact(slices.Sorted(slices.Values(p.Filters)))
}

// group returns the distinct labels of the predicates, and for each target the indexes of its labels. Its cost grows
// with the size of the request, and not with the number of targets times the number of filters.
func (t Terms) group(label func(Predicate) []string) (labels [][]string, byTarget map[string][]int) {
	type labelled struct{ label, targets []string }
	all := make([]labelled, len(t))
	for i, p := range t {
		all[i] = labelled{label(p), p.Targets}
	}
	slices.SortFunc(all, func(a, b labelled) int { return slices.Compare(a.label, b.label) })

	byTarget = make(map[string][]int, t.longest())
	for i, p := range all {
		if i == 0 || !slices.Equal(p.label, all[i-1].label) {
			labels = append(labels, p.label)
		}
		index := len(labels) - 1
		for _, target := range p.targets {
			if known := byTarget[target]; len(known) == 0 || known[len(known)-1] != index {
				byTarget[target] = append(known, index)
			}
		}
	}
	return labels, byTarget
}

// Refuse makes a refusal whose detail is formatted as by fmt.Sprintf.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}
