package tree

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Doubts are the reasons why a tree may differ from its device, after an edit.
type Doubts struct {
	// Unrepeatable is set if the edit changes an order or goes by a position. On data that already has the edit, it may
	// give another tree.
	Unrepeatable bool
	// KeptEntries is set if a push-update brings a list, and lacks entries that the tree has there.
	KeptEntries bool
	// Guessed is set if a list's keys were guessed or a move was left out, for want of a schema.
	Guessed bool
	// Ambiguous is set if the edit has failed because only a list's keys could tell which entry it means.
	Ambiguous bool
}

func (t *tree) doubtsAbout(e *edit.Full) Doubts {
	doubts := t.doubts
	if e.Operation == edit.Replace && !namesEntry(e.LastStep()) { // It brings the whole of each list.
		doubts.Unrepeatable = false
	}
	doubts.Unrepeatable = doubts.Unrepeatable || e.Operation == edit.Move || slices.ContainsFunc(e.Target, func(step path.Step) bool { return step.Position > 0 })
	doubts.KeptEntries = doubts.KeptEntries && e.Written.IsPushUpdate()
	return doubts
}

// noteKeptEntries compares a list or leaf-list with the value that was just merged into it.
func (t *tree) noteKeptEntries(parent *nodeRef, c child, v value) {
	left := 0
	for range v.Each(v.node) {
		left++
	}
	if i := parent.Leaves.find(c); i >= 0 && v.is(jsontree.Array) {
		for range elements(parent.Leaves[i].value) {
			left--
		}
	} else if list := t.member(parent, c); list.node != nil && list.List {
		t.doubts.KeptEntries = t.doubts.KeptEntries || t.hasMoreEntries(list, left)
	}
	t.doubts.KeptEntries = t.doubts.KeptEntries || left < 0
}

// hasMoreEntries reads no more of a list than it takes to tell.
func (t *tree) hasMoreEntries(list *nodeRef, than int) bool {
	for range Children(t.rows, list.key) {
		if than--; than < 0 {
			return true
		}
	}
	return false
}
