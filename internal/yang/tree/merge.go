package tree

import "github.com/cmrelay/cmrelay/internal/yang/jsontree"

// merge merges an object's members into a container or an entry.
func (t *tree) merge(at *nodeRef, object value) {
	qualified := object.qualifiedNames()
	if len(qualified) > maxQualifiedNames {
		t.fail("%.60q is past the limit of %d members that name their module", at.name, maxQualifiedNames)
	}
	moduleOf := func(written, name string) string {
		// If the name also occurs with a module, the two are different nodes, and this one is in its parent's module.
		if written == "" && qualified[name] {
			return at.module
		}
		return written
	}
	annotated := false
	for member := range object.children() {
		if t.err != nil || len(at.Leaves) > maxLeaves {
			break
		}
		if member.isAnnotation() {
			annotated = true
			continue
		}
		c := t.childIn(at, moduleOf(member.name()), member)
		if t.mergeMember(at, c, member); t.restates && member.Nests(member.node) {
			t.noteKeptEntries(at, c, member)
		}
	}
	if annotated {
		t.annotate(at, object, func(module, name string) (child, bool) { return t.child(at, moduleOf(module, name), name), true })
	}
	t.save(at)
}

// mergeMember merges one member of an object into parent. The caller must save parent.
func (t *tree) mergeMember(parent *nodeRef, c child, v value) {
	if c.Node != nil {
		t.mergeKnown(parent, c, v)
		return
	}
	objects := v.countObjects()
	if len(c.Module)+len(c.Name) > maxKeyBytes && objects > 0 {
		t.failAsTooLong(c.Name)
		return
	}
	if len(c.Module)+len(c.Name) > maxRowBytes || objects == 0 && len(v.Raw(v.node)) > maxRowBytes {
		t.failAsTooLarge(parent)
		return
	}
	// A name is either a leaf or a row, so a known leaf needs no look-up of rows.
	if objects == 0 && parent.Leaves.find(c) >= 0 {
		parent.Leaves.merge(c, v.Raw(v.node))
		return
	}
	at := t.member(parent, c)
	isList := at.node != nil && at.List
	switch {
	case at.node != nil && v.isNothing():
		// Nothing to merge.
	case objects == 0:
		if at.node != nil {
			t.rows.Drop(at.key)
		}
		parent.Leaves.merge(c, v.Raw(v.node))
	case v.is(jsontree.Array) && !isList && t.holdsData(at):
		if objects > 1 || t.keysOfEntry(at, v.firstObject().leaves()) != nil {
			t.failAsContainer(at)
		}
		t.merge(at, v.firstObject())
	case v.is(jsontree.Array) || isList || t.listKeys(at) != nil && !t.holdsData(at):
		t.ensure(parent, at, c, true)
		t.mergeEntries(at, v)
	default:
		t.ensure(parent, at, c, false)
		t.merge(at, v)
	}
}
