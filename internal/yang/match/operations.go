package match

import (
	"slices"
	"strings"
)

// Operations is a set of the kinds of edit that a subscription can exclude.
type Operations uint8

const (
	creates Operations = 1 << iota
	replaces
	deletes
	moves
)

// OperationsOf is the set of the kinds that some operations are of. An unknown one is of none.
func OperationsOf(operations ...string) (set Operations) {
	for _, operation := range operations {
		switch strings.ToLower(operation) {
		case "create", "insert":
			set |= creates
		case "replace", "update", "patch", "merge":
			set |= replaces
		case "delete", "remove":
			set |= deletes
		case "move":
			set |= moves
		}
	}
	return set
}

// dropExcluded takes out of m.hitIDs[firstID:] the hits of edits that a scope excludes.
func (m *Matcher) dropExcluded(firstID int, excluded Operations) {
	edits := m.walker.event.Edits()
	kept := slices.DeleteFunc(m.hitIDs[firstID:], func(id int32) bool {
		return OperationsOf(edits[m.walker.hits[id].edit].Operation)&excluded != 0
	})
	m.hitIDs = m.hitIDs[:firstID+len(kept)]
}
