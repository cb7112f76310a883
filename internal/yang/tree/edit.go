package tree

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// keyAllowance is how many bytes of row keys the edit may write. Each key repeats its ancestors', so without a limit
// a small edit with a long target could write gigabytes.
func keyAllowance(e *edit.Full) int {
	size := len(e.Written.Target)
	if e.Value != jsontree.None {
		size += len(e.Tree.Raw(e.Value))
	}
	return min(freeKeyBytes+keyBytesPerByte*size, maxEditKeyBytes)
}

// Apply writes an edit of the tree under root to a draft, which must be thrown away after an error.
func Apply(draft *Draft, root string, e edit.Full, model schema.Model) (Doubts, error) {
	if e.Operation == edit.Read || e.Operation == edit.Move && model.Schema == nil {
		return Doubts{Guessed: e.Operation == edit.Move}, nil
	}
	if e.TargetErr != nil {
		return Doubts{}, e.TargetErr
	}
	t := newTreeIn(borrowMemory(), draft, model)
	defer t.memory.release()
	defer t.searched.Close()
	if err := e.Locate(t.holds(root)); err != nil {
		return Doubts{}, err
	}
	t.keyAllowance, t.restates = keyAllowance(&e), e.Operation == edit.Merge && len(e.Target) == 0
	t.loads, t.merges, t.doubtsNewEntries = e.Operation == edit.Replace && len(e.Target) == 0, e.Operation == edit.Merge, true
	w := writer{tree: t, edit: &e, root: root, value: value{e.Tree, e.Value}}
	w.replaces, w.creates = e.Operation == edit.Replace, e.Operation == edit.Create
	switch e.Operation {
	case edit.Delete:
		w.drop()
	case edit.Move:
		w.move()
	case edit.Create, edit.Merge, edit.Replace:
		w.write()
	default:
		t.fail("the operation %.40q is unknown", e.Written.Operation)
	}
	return t.doubtsAbout(&e), t.err
}

// findTarget walks to the target's parent, which is nil if it is missing. For the root, that is the root itself.
func (w writer) findTarget(create bool) (parent *nodeRef, c child, target path.Step) {
	target = w.edit.LastStep()
	if parent = w.walk(w.root, w.edit.Target[:max(0, len(w.edit.Target)-1)], create); parent != nil {
		c = w.child(parent, target.Module, target.Name)
	}
	return parent, c, target
}

func (w writer) drop() {
	if len(w.edit.Target) == 0 {
		w.rows.Drop(w.root)
		return
	}
	parent, c, target := w.findTarget(false)
	if parent == nil {
		return
	}
	if w.isGuessedKey(parent, c) {
		w.rows.Drop(parent.key)
		return
	}
	if i := parent.Leaves.find(c); i >= 0 {
		w.dropLeaf(parent, &parent.Leaves[i], c, target)
		w.save(parent)
	}
	if at := w.step(parent, target, false); at != nil && c.is(schema.List) && !at.List {
		w.dropEntry(w.member(parent, c), at)
	} else if at != nil {
		w.rows.Drop(at.key)
	}
}

// isGuessedKey reports whether the target is a key of its entry, in a list that the schema lacks. Where the leaf only
// happens to have the value of the target's positional key, that can't be told, and the edit fails.
func (w writer) isGuessedKey(entry *nodeRef, c child) bool {
	if entry.list == nil || entry.list.Exact || c.Module != "" && c.Module != entry.module {
		return false
	}
	if known := w.listKeys(entry.list); known != nil {
		return slices.Contains(known, c.Name)
	}
	keys := w.edit.Target[len(w.edit.Target)-2].Keys
	isKey := w.leavesAsRead(entry, entry.list).keys(keys).index("", c.Name) >= 0
	if isKey && !schema.IsLikelyKey(c.Name) {
		w.failAsAmbiguous(entry.list)
	}
	return isKey
}

// dropLeaf drops a leaf, or entries of a leaf-list.
func (t *tree) dropLeaf(parent *nodeRef, old *leaf, c child, target path.Step) {
	switch {
	case !namesEntry(target), target.NamesOwnValue() && !old.isList():
		t.dropMember(parent, c)
	case !c.mayBeLeafList():
		t.failAsNoList(c)
	case target.Position > 0 && c.Node == nil:
		t.failWithoutOrder(c.Name)
	case old.isList():
		if !old.keep(c, target, false) && c.Node != nil {
			t.dropMember(parent, c)
		}
	}
}

// writer applies one edit.
type writer struct {
	*tree
	edit              *edit.Full
	root              string
	value             value
	content           edit.Content
	replaces, creates bool
}

func (w writer) write() {
	parent, c, target := w.findTarget(true)
	if parent == nil {
		return
	}
	isLeaf := parent.Leaves.find(c) >= 0 || c.is(schema.Leaf)
	if w.value.node != jsontree.None && w.value.Raw(w.value.node) == `""` && !isLeaf { // a request without a body
		w.value.node = jsontree.None
	}
	w.doubtsNewEntries = !w.creates // A create says that its entry is new.
	keys := edit.NameKeys(target.Keys, c.Keys)
	if c.Node == nil && len(keys) > 0 {
		keys = w.inListOrder(w.member(parent, c), keys)
	}
	switch values := w.unwrap(keys); {
	case w.replaces && w.value.node == jsontree.None:
		w.fail("the edit has no value to replace its target with")
	case len(w.edit.Target) == 0:
		w.mergeInto(parent, nil, values)
		w.dropOwnKeys(parent)
	case c.Node != nil:
		w.writeKnown(parent, c, target, values)
	case target.Position > 0:
		w.writePosition(parent, c, target, values)
	case w.value.node == jsontree.None && len(target.Keys) == 0:
		if !isLeaf {
			w.step(parent, target, true)
		}
	case len(target.Keys) == 0:
		w.writeMember(parent, target, values)
	default:
		w.writeEntry(parent, c, target, keys, values)
	}
}

// dropOwnKeys takes the keys of the device's own entry out of the root. They are part of its alternate id, not of its data.
func (w writer) dropOwnKeys(root *nodeRef) {
	if keys := w.edit.Own.Keys; len(keys) > 0 {
		for _, key := range root.Leaves.keys(keys) {
			if root.inSchema == nil || !root.inSchema.Has(key.name) {
				root.Leaves.remove(child{Module: key.module, Name: key.name})
				w.save(root)
			}
		}
	}
}

// unwrap returns what the edit's value has for a target with these keys, and sets w.content.
func (w *writer) unwrap(keys []path.Key) (values []value) {
	w.edit.UnwrapValue(&w.content, w.value.node, keys)
	for _, n := range w.content.Nodes {
		values = append(values, value{w.value.Tree, n})
	}
	return values
}

// mergeInto merges objects into a node. If the edit replaces, it first empties the node of all but its keys.
func (w writer) mergeInto(at *nodeRef, keys leaves, values []value) {
	if w.replaces {
		w.empty(at, keys)
	}
	for _, v := range values {
		if v.countObjects() == 0 && v.Raw(v.node) != "[]" {
			w.fail("the target is a node, and the value is not an object")
		}
		for object := range v.objects() {
			w.merge(at, object)
		}
	}
}

func (w writer) empty(at *nodeRef, keys leaves) {
	w.rows.Drop(at.key)
	for i := range keys {
		keys[i].annotation = ""
	}
	if at.Leaves = keys; at.List {
		at.Serial, at.Prev, at.Next = 0, "", ""
	}
	w.save(at)
}

func (w writer) clearAnnotation(parent *nodeRef, c child) {
	if i := parent.Leaves.find(c); i >= 0 {
		parent.Leaves[i].annotation = ""
		w.dropAnnotationRow(parent, c.Name)
	}
}

// annotateTarget gives a leaf the annotation that stands beside it in its wrapper, if it has one.
func (w writer) annotateTarget(parent *nodeRef, c child) {
	if !w.content.Wrapped {
		return
	}
	for object := range w.value.objects() {
		w.annotate(parent, object, func(_, name string) (child, bool) { return c, name == c.Name })
	}
}

func (t *tree) failAsOtherKeys() { t.fail("the value has other keys than the target") }

func (t *tree) failAsSeveral() { t.fail("the target is one entry, and the value has several") }
