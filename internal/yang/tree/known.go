package tree

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file writes the nodes that the schema has. Their kind says what a value must be, so nothing is guessed.

// writeKnown writes to a target that the schema has.
func (w writer) writeKnown(parent *nodeRef, c child, target path.Step, values []value) {
	if c.is(schema.Leaf) && w.edit.Quoted != nil && !w.content.Named { // The string only looks like JSON.
		values = []value{{w.edit.Quoted, w.edit.Written.ValueNode}}
	}
	switch {
	case w.content.OtherKeys && !w.creates:
		w.failAsOtherKeys()
	case c.is(schema.List) && namesEntry(target):
		w.writeKnownEntry(parent, c, target, values)
		return
	case c.is(schema.LeafList):
		w.writeKnownValues(parent, c, target, values)
	case len(target.Keys) > 0 || target.Position > 1:
		w.failAsNoList(c)
	default:
		w.writeKnownMember(parent, c, target, values)
	}
	w.annotateTarget(parent, c)
	w.save(parent)
}

func (t *tree) failAsNoList(c child) {
	t.fail("the path names an entry of %q, which the schema has as a %s", c.Name, c.Node.Kind)
}

// writeKnownMember writes a container, a leaf, anydata or a whole list.
func (w writer) writeKnownMember(parent *nodeRef, c child, target path.Step, values []value) {
	switch {
	case c.inRow() && len(values) == 0:
		if parent.Leaves.find(c) < 0 {
			w.fail("the edit has no value for %q", c.Name)
		}
		return
	case c.inRow():
		if w.replaces {
			w.clearAnnotation(parent, c)
		}
	default:
		// A list without entries doesn't exist, and so chooses no case.
		at := w.step(parent, target, !c.is(schema.List) || slices.ContainsFunc(values, func(v value) bool { return !v.isNothing() }))
		if at == nil {
			return
		}
		if w.replaces {
			w.empty(at, nil)
		}
	}
	for _, v := range values {
		if c.is(schema.List) && v.countObjects() > 0 {
			w.mergeExactEntries(w.member(parent, c), v, w.placementOf(parent, c))
		} else {
			w.mergeKnown(parent, c, v)
		}
	}
}

// writeKnownEntry writes to an entry of a list.
func (w writer) writeKnownEntry(parent *nodeRef, c child, target path.Step, values []value) {
	list := w.member(parent, c)
	w.ensure(parent, list, c, true)
	to, named := w.placementOf(parent, c), target.Keys
	if target.Position > 0 && w.insertAt(list, target, values, to) {
		return
	}
	entries := 0
	for _, v := range values {
		if entries += v.countObjects(); entries > 1 {
			w.failAsSeveral()
		} else if v.countObjects() == 1 {
			entry := v.firstObject().node
			if edit.HasOtherKeys(v.Tree, entry, named, c.Node) {
				w.failAsOtherKeys()
			}
			// The value may have the keys that the target lacks.
			written := edit.EntryKeys(v.Tree, entry, c.Node)
			if all := allKeys(c.Keys, slices.Concat(named, written)); all != nil && len(named) > 0 && named[0].Name != "" {
				target.Keys = all
			}
		}
	}
	var anchor string
	if to.where != "" {
		anchor = w.anchor(list, to)
	}
	at := w.exactEntry(list, target, true)
	if w.err != nil {
		return
	}
	if w.mergeInto(at, at.Leaves.own(c.Keys), values); to.where != "" {
		w.moveAfter(list, at, anchor)
	}
}

// insertAt makes a new entry at a position, and reports whether that is what the edit means.
func (w writer) insertAt(list *nodeRef, target path.Step, values []value, to placement) bool {
	if len(values) != 1 || values[0].countObjects() == 0 {
		return false
	}
	if list.Ordered {
		at, count := w.entryNumber(list, target.Position)
		if at != nil && (!w.creates || !w.content.Wrapped) || at == nil && !w.creates && target.Position > count+1 {
			return false
		}
		if at != nil && to.where == "" {
			to = placement{edit.Before, target}
		}
	} else if !w.creates {
		return false
	}
	w.mergeExactEntries(list, values[0], to)
	return true
}

// own returns the leaves with these names that are in their parent's module, as keys are.
func (l leaves) own(names []string) leaves {
	return slices.DeleteFunc(slices.Clone(l), func(one leaf) bool { return one.module != "" || !slices.Contains(names, one.name) })
}

func (at *nodeRef) hasKey(c child) bool {
	return c.Node != nil && slices.Contains(at.inSchema.KeyLeaves, c.Node)
}

// writeKnownValues writes to a leaf-list, or to one of its entries.
func (w writer) writeKnownValues(parent *nodeRef, c child, target path.Step, values []value) {
	var written []item
	for _, v := range values {
		written = slices.AppendSeq(written, leaf{value: w.leafListValue(c, v)}.items())
	}
	if len(target.Keys) > 0 && len(written) == 0 {
		written = []item{{value: edit.Encode(c.Node, target.Keys[0].Value)}}
	}
	to := w.placementOf(parent, c)
	switch {
	case namesEntry(target) && (len(written) != 1 || len(target.Keys) > 1):
		w.fail("the target is one entry of %q, and the value is not", c.Name)
	case len(target.Keys) > 0 && !picks(c, target)(written[0]):
		w.failAsOtherKeys()
	case target.Position > 0:
		w.writeValueAt(parent, c, target.Position, written[0])
	default:
		if i := parent.Leaves.find(c); i >= 0 && w.replaces {
			w.clearValues(&parent.Leaves[i], c, target)
		}
		w.mergeValues(parent, c, written, to)
	}
}

// clearValues empties a leaf-list for a replace. An entry that is replaced keeps its place, and loses its annotation.
func (w writer) clearValues(l *leaf, c child, target path.Step) {
	var kept []item
	if namesEntry(target) {
		picked := picks(c, target)
		for one := range l.items() {
			if picked(one) {
				one.annotation = ""
			}
			kept = append(kept, one)
		}
	}
	l.setItems(slices.Values(kept))
}

func (w writer) mergeValues(parent *nodeRef, c child, written []item, to placement) {
	var array leaf
	if array.setItems(slices.Values(written)) {
		w.setKnown(parent, c, array.value)
	}
	switch i := parent.Leaves.find(c); {
	case i < 0:
	case parent.Leaves[i].value == "[]":
		w.dropMember(parent, c)
	case to.where != "":
		moves := map[string]bool{}
		for _, one := range written {
			moves[c.compared(one.value)] = true
		}
		w.placeValues(&parent.Leaves[i], c, func(one item) bool { return moves[c.compared(one.value)] }, to)
	}
}

// writeValueAt inserts or changes the entry of a leaf-list at a position.
func (w writer) writeValueAt(parent *nodeRef, c child, position int, written item) {
	w.setKnown(parent, c, "[]")
	l := &parent.Leaves[parent.Leaves.find(c)]
	items := slices.Collect(l.items())
	switch {
	case w.creates || position == len(items)+1:
		items = slices.Insert(items, min(position-1, len(items)), written)
	case position <= len(items):
		items[position-1] = written
	default:
		w.fail("no entry of %q is cached at position %d", c.Name, position)
	}
	l.setItems(slices.Values(items))
}

// leafListValue gives a value as an array. One entry may be written alone.
func (t *tree) leafListValue(c child, v value) string {
	for element := range v.children() {
		if !v.is(jsontree.Array) || v.Nests(element.node) && !edit.IsEmpty(v.Raw(element.node)) {
			t.failAsMisfit(c)
			return "[]"
		}
	}
	switch {
	case v.is(jsontree.Array) && v.First(v.node) != jsontree.None:
		return v.Raw(v.node)
	case v.is(jsontree.Null) || v.Nests(v.node):
		return "[]"
	}
	return "[" + v.Raw(v.node) + "]"
}

func (t *tree) failAsMisfit(c child) {
	t.fail("the value of %q doesn't fit the schema, which has it as a %s", c.Name, c.Node.Kind)
}

// mergeKnown merges a member that the schema has. The caller must save parent.
func (t *tree) mergeKnown(parent *nodeRef, c child, v value) {
	raw, objects := v.Raw(v.node), v.countObjects()
	switch {
	case c.inRow() && len(raw) > maxRowBytes:
		t.failAsTooLarge(parent)
	case c.is(schema.AnyData) || c.is(schema.Leaf) && (!nests(raw) || edit.IsEmpty(raw)):
		t.setKnown(parent, c, raw)
	case c.is(schema.Leaf):
		// Some plugins wrap every value in an array.
		if only := v.First(v.node); v.is(jsontree.Array) && only != jsontree.None && v.Next(only) == jsontree.None && !v.Nests(only) {
			t.setKnown(parent, c, v.Raw(only))
		} else {
			t.failAsMisfit(c)
		}
	case c.is(schema.LeafList):
		if array := t.leafListValue(c, v); array != "[]" {
			t.setKnown(parent, c, array)
		}
	case v.isNothing():
	case objects == 0 || objects > 1 && c.is(schema.Container):
		t.failAsMisfit(c)
	default:
		at := t.member(parent, c)
		if t.ensure(parent, at, c, c.is(schema.List)); at.List {
			t.mergeExactEntries(at, v, placement{})
		} else {
			t.merge(at, v.firstObject())
		}
	}
}

// setKnown merges a value into a leaf, a leaf-list or anydata. The caller must save parent.
func (t *tree) setKnown(parent *nodeRef, c child, value string) {
	t.doubts.Unrepeatable = t.doubts.Unrepeatable || c.Node.UserOrdered
	t.choose(parent, c)
	if i := parent.Leaves.find(c); i < 0 {
		t.dropMember(parent, c)
	} else if parent.hasKey(c) && c.compared(parent.Leaves[i].value) != c.compared(value) {
		t.failAsOtherKeys()
	}
	parent.Leaves.merge(c, value)
}
