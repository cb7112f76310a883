package notification

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// The limits on the patches in values. Each of their targets repeats those around it, so a small event could spell gigabytes.
const (
	maxPatchDepth   = 8
	maxTargetsBytes = 16 << 20
)

// escapedName finds the escapes that could hide the name "yang-patch".
var escapedName = regexp.MustCompile(`\\u00([67]|2[dD])`)

// Patch is a YANG patch: the event's own, or one that is an edit's value.
type Patch struct {
	// Node is its object in Tree, or None for a push-update.
	Tree *jsontree.Tree
	Node jsontree.Node
	// The event's edits from First up to End are its own, or those of patches inside it.
	First, End int
	// Holder is the edit whose value it is. It has no Tree for the event's own.
	Holder Edit
}

// Patches returns the event's own patch, and then those inside it in the order of the text. An event without edits may
// have none.
func (e *Event) Patches() []Patch { return e.patches }

// OpenPatches puts the edits of each value that is a YANG patch in the place of the edit that holds it, and makes their
// targets start at the root. isLeaf tells a target whose value is just text. An edit whose patch can't be read stays,
// and its value is an error.
func (e *Event) OpenPatches(isLeaf func(target string) bool) {
	for i := 0; i < len(e.edits) && !e.opened; i++ {
		if _, object := e.patchOf(&e.edits[i], isLeaf); object != jsontree.None {
			e.edits, e.opened = e.open(nil, e.edits, isLeaf, 0), true
			e.patches[0].End = len(e.edits)
		}
	}
	e.opened = true
}

// mayHoldPatch is asked of every edit, so it parses no string.
func (e *Edit) mayHoldPatch() bool {
	if e.ValueNode == jsontree.None || e.Node == e.ValueNode {
		return false
	}
	if e.Tree.Kind(e.ValueNode) == jsontree.String {
		raw := e.Tree.Raw(e.ValueNode)
		return strings.Contains(raw, "yang-patch") || strings.Contains(raw, `\u00`) && escapedName.MatchString(raw)
	}
	return patchIn(e.Tree, e.ValueNode) != jsontree.None
}

// patchIn returns the "yang-patch" with which a value starts, or None. Some plugins wrap every value in an array.
func patchIn(t *jsontree.Tree, value jsontree.Node) jsontree.Node {
	if t.Kind(value) == jsontree.Array {
		value = t.First(value)
	}
	if value != jsontree.None && t.Kind(value) == jsontree.Object {
		if first := t.First(value); first != jsontree.None && t.Kind(first) == jsontree.Object && IsMember(t, first, "yang-patch") {
			return first
		}
	}
	return jsontree.None
}

// open appends some edits, or those of their patches.
func (e *Event) open(opened, edits []Edit, isLeaf func(target string) bool, depth int) []Edit {
	for _, edit := range edits {
		var inner []Edit
		t, object := e.patchOf(&edit, isLeaf)
		if object != jsontree.None {
			if inner, edit.patchErr = e.editsOf(t, object, edit.Target, depth); len(opened)+len(inner) > maxEdits {
				edit.patchErr = errTooManyEdits
			}
			if edit.patchErr != nil {
				edit.patchErr = fmt.Errorf("the YANG patch in the edit's value can't be read: %w", edit.patchErr)
			} else if len(inner) == 0 { // It changes nothing.
				edit.Operation, edit.ValueNode = "read", jsontree.None
			}
		}
		if len(inner) == 0 || edit.patchErr != nil {
			opened = append(opened, edit)
			continue
		}
		at := len(e.patches)
		e.patches = append(e.patches, Patch{Tree: t, Node: object, First: len(opened), Holder: edit})
		opened = e.open(opened, inner, isLeaf, depth+1)
		e.patches[at].End = len(opened)
	}
	return opened
}

// patchOf returns the patch that an edit writes, or None.
func (e *Event) patchOf(edit *Edit, isLeaf func(target string) bool) (*jsontree.Tree, jsontree.Node) {
	if edit.mayHoldPatch() && !edit.Deletes() && !strings.EqualFold(edit.Operation, "read") {
		if t, value, _ := e.valueOf(edit); value != jsontree.None && patchIn(t, value) != jsontree.None && !isLeaf(edit.Target) {
			return t, patchIn(t, value)
		}
	}
	return nil, jsontree.None
}

// editsOf reads the edits of a patch that was sent to a target.
func (e *Event) editsOf(t *jsontree.Tree, object jsontree.Node, target string, depth int) ([]Edit, error) {
	if depth == maxPatchDepth {
		return nil, fmt.Errorf("patches are nested deeper than the limit of %d", maxPatchDepth)
	}
	// What stood beside the patch would reach clients without being filtered.
	value := t.Parent(object)
	if t.Next(object) != jsontree.None || value != jsontree.Root && t.Kind(t.Parent(value)) == jsontree.Array && t.Next(value) != jsontree.None {
		return nil, errors.New("the value has other data too")
	}
	found, list, err := patch.enter(t, object)
	if err != nil || found == noLayer {
		return nil, err
	}
	edits, err := e.appendEdits(nil, t, list)
	for i := 0; err == nil && i < len(edits); i++ {
		start, below := len(e.targets), strings.TrimLeft(edits[i].Target, "/")
		if start+len(target)+len(below) > maxTargetsBytes {
			return nil, fmt.Errorf("the targets are together past the limit of %d MiB", maxTargetsBytes>>20)
		}
		if e.targets = append(e.targets, strings.TrimRight(target, "/")...); below != "" {
			e.targets = append(append(e.targets, '/'), below...)
		}
		edits[i].Target = jsontree.View(e.targets[start:])
	}
	return edits, err
}
