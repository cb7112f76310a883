package tree

import (
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file writes to targets that the schema lacks. The value's shape, and what is cached, say what they are.

// writeMember writes to a target without keys, which is a container, a whole list or a leaf.
func (w writer) writeMember(parent *nodeRef, target path.Step, members []value) {
	if w.content.Wrapped && members != nil && target.Module == "" {
		target.Module, _ = members[0].name()
	}
	c := w.child(parent, target.Module, target.Name)
	at := w.member(parent, c)
	if !w.content.Wrapped {
		if at.node != nil && !w.value.Nests(w.value.node) {
			w.fail("the target is a node, and the value is not an object")
		}
		// Some plugins wrap every value in an array. So an array of one object counts as a list only if the target is
		// known to be one, or if the object looks like a list entry.
		if w.value.countObjects() == 1 && (at.node != nil && !at.List || at.node == nil && w.keysOfEntry(at, w.value.firstObject().leaves()) == nil) {
			members[0] = w.value.firstObject()
		}
	}
	if w.replaces && members != nil {
		if at.node != nil {
			w.empty(at, nil)
		}
		if i := parent.Leaves.find(c); i >= 0 && members[0].countObjects() == 0 {
			parent.Leaves[i].value = "null"
			w.clearAnnotation(parent, c)
		}
	}
	for _, member := range members {
		w.mergeMember(parent, c, member)
	}
	w.annotateTarget(parent, c)
	// The leaf of /cell=1/pci is no key, even if its value happens to be 1.
	if parent.likelyKey() == c.Name && !schema.IsLikelyKey(c.Name) {
		w.recordKeyScheme(parent.list, w.positionalName(parent.list))
	}
	w.save(parent)
}

// writePosition adds the entry that an edit creates at a position. No order is kept, so that is all that it can do.
func (w writer) writePosition(parent *nodeRef, c child, target path.Step, members []value) {
	list := w.member(parent, c)
	if !w.creates || !w.content.Wrapped || len(members) != 1 || members[0].countObjects() != 1 || w.holdsData(list) && !list.List {
		w.failWithoutOrder(c.Name)
		return
	}
	entry := members[0].firstObject()
	if w.ensure(parent, list, c, true); w.listKeys(list) != nil {
		w.mergeEntries(list, entry)
		return
	}
	w.merge(w.entryByContent(list, nth(contentID(entry.Raw(entry.node)), target.Position)), entry)
}

// writeEntry writes to a target with keys, which is an entry of a list or of a leaf-list.
func (w writer) writeEntry(parent *nodeRef, c child, target path.Step, keys []path.Key, values []value) {
	if w.writeLeafListEntry(parent, c, target, values) {
		w.annotateTarget(parent, c)
		w.save(parent)
		return
	}
	entries, other := 0, w.content.OtherKeys
	for _, v := range values {
		for entry := range v.objects() {
			entries, other = entries+1, other || entry.leaves().contradict(keys)
		}
	}
	switch {
	// RESTCONF's POST of a child that has its parent's name. Without the key's name or the parent, it may as well be the
	// target itself, with an id that isn't its key.
	case other && w.content.Named && w.creates && (keyScheme(keys) != byUnnamedKeys || w.step(parent, target, false) != nil):
		values = []value{w.value}
	case other:
		w.failAsOtherKeys()
	case entries > 1:
		w.failAsSeveral()
	case w.content.Wrapped && values != nil && target.Module == "":
		target.Module, _ = values[0].name()
	}
	at := w.step(parent, target, true)
	if at == nil {
		return
	}
	w.mergeInto(at, at.Leaves.keys(keys), values)
	// If the entry's id or name differs from the target's positional key, a later value may address it by that leaf.
	// Recording the key scheme makes that edit search the list.
	if list := w.member(parent, w.child(parent, target.Module, target.Name)); list.node != nil && list.List && keyScheme(keys) == byUnnamedKeys {
		if own := w.keysOfEntry(list, at.Leaves); own != nil && entryID(own) != entryID(keys) {
			if at.made && w.entryAt(list, entryID(own)).mayHaveKeys(keys) { // The entry may be cached under that leaf.
				w.failAsAmbiguous(list)
			}
			w.recordKeyScheme(list, byUnnamedKeys)
		}
	}
}

func (w writer) writeLeafListEntry(parent *nodeRef, c child, target path.Step, values []value) bool {
	entry, i := quote(target.Keys[0].Value), parent.Leaves.find(c)
	// [.='v'] may name a leaf too. In its wrapper, only a leaf-list's entry stands in an array.
	isLeaf := target.NamesOwnValue() && (i >= 0 && !parent.Leaves[i].isList() ||
		i < 0 && w.content.Wrapped && len(values) > 0 && !values[0].Nests(values[0].node))
	if len(values) == 0 {
		if target.Keys[0].Name != path.OwnValue && (i < 0 || !parent.Leaves[i].isList() || parent.Leaves[i].value == "[]") {
			return false
		}
	} else {
		v := values[0]
		if v.is(jsontree.Array) && v.First(v.node) != jsontree.None {
			v.node = v.First(v.node)
		}
		if entry = v.Raw(v.node); v.Nests(v.node) || !isLeaf && text(entry) != target.Keys[0].Value {
			return false
		}
	}
	if !isLeaf {
		entry = "[" + entry + "]"
	} else if i >= 0 && w.creates && text(parent.Leaves[i].value) != text(entry) {
		w.fail("%q is cached as a leaf, and the edit may add to a leaf-list: a schema can say which it is", c.Name)
	}
	parent.Leaves.merge(c, entry)
	return true
}
