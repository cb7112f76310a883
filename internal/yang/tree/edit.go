package tree

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Edit is one change to a device's data.
type Edit struct {
	Operation, Target string
	Tree              *jsontree.Tree
	Value             jsontree.Node // None if there is none
}

// keyAllowance is how many bytes of row keys the edit may write. Each key repeats its ancestors', so without a limit
// a small edit with a long target could write gigabytes. It depends on the edit alone, and so is the same after a crash.
func (e Edit) keyAllowance() int {
	size := len(e.Target)
	if e.Value != jsontree.None {
		size += len(e.Tree.Raw(e.Value))
	}
	return min(freeKeyBytes+keyBytesPerByte*size, maxEditKeyBytes)
}

// Apply writes an edit of the tree under root to a draft, which must be thrown away after an error. If only the first
// few of its changes get stored, as in a crash, applying the edit again still leads to the same tree.
func Apply(draft *Draft, root string, edit Edit, keys path.ListKeys) error {
	t := newTree(draft, keys)
	defer t.searched.Close()
	operation := strings.ToLower(edit.Operation)
	if operation == "move" || operation == "read" {
		return nil
	}
	steps, err := path.Parse(edit.Target, keys)
	if err != nil {
		return err
	}
	t.keyAllowance = edit.keyAllowance()
	w := writer{tree: t, root: root, path: steps, value: value{edit.Tree, edit.Value}}
	switch operation {
	case "delete", "remove":
		t.drop(root, steps)
	case "update", "replace":
		w.replaces = true
		w.write()
	case "create", "insert":
		w.creates = true
		w.write()
	case "merge", "patch":
		w.write()
	default:
		t.fail("the operation %.40q is unknown", edit.Operation)
	}
	return t.err
}

func newTree(draft *Draft, keys path.ListKeys) *tree {
	return &tree{rows: draft, keys: keys, searched: Draft{overflow: draft.overflow}}
}

func (t *tree) drop(root string, steps path.Path) {
	if len(steps) == 0 {
		t.rows.Drop(root)
		return
	}
	parent, target := t.walk(root, steps[:len(steps)-1], false), steps[len(steps)-1]
	if parent == nil {
		return
	}
	if at := t.step(parent, target, false); at != nil {
		t.rows.Drop(at.key)
	}
	i := parent.Leaves.index(target.Module, target.Name)
	if i < 0 {
		return
	}
	if old := &parent.Leaves[i]; len(target.Keys) == 0 {
		parent.Leaves.remove(target.Module, target.Name)
	} else if old.isList() {
		old.keepValues(func(value string) bool { return value != target.Keys[0].Value })
	}
	t.save(parent)
}

// writer applies an edit that writes a value.
type writer struct {
	*tree
	root              string
	path              path.Path
	value             value
	replaces, creates bool
}

func (w writer) write() {
	parent := w.walk(w.root, w.path[:max(0, len(w.path)-1)], true)
	if parent == nil {
		return
	}
	var target path.Step
	if len(w.path) > 0 {
		target = w.path[len(w.path)-1]
	}
	isLeaf := parent.Leaves.index(target.Module, target.Name) >= 0
	if w.value.node != jsontree.None && w.value.Raw(w.value.node) == `""` && !isLeaf { // a request without a body
		w.value.node = jsontree.None
	}
	switch {
	case w.replaces && w.value.node == jsontree.None:
		w.fail("the edit has no value to replace its target with")
	case len(w.path) == 0:
		w.mergeInto(parent, nil, w.withoutAbsent(w.value))
	case w.value.node == jsontree.None && len(target.Keys) == 0:
		if !isLeaf {
			w.step(parent, target, true)
		}
	case len(target.Keys) == 0:
		w.writeMember(parent, target)
	default:
		w.writeEntry(parent, target)
	}
}

func (w writer) withoutAbsent(values ...value) []value {
	return slices.DeleteFunc(values, func(v value) bool { return v.node == jsontree.None })
}

// mergeInto merges objects into a node. If the edit replaces, it first empties the node of all but its keys.
func (w writer) mergeInto(at *nodeRef, keys []path.Key, values []value) {
	if at == nil {
		return
	}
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

func (w writer) empty(at *nodeRef, keys []path.Key) {
	w.rows.Drop(at.key)
	if len(keys) > 0 {
		at.Leaves = at.Leaves.keys(keys)
	} else {
		at.Leaves = nil
	}
	w.save(at)
}

// writeMember writes to a target without keys, which is a container, a whole list or a leaf.
func (w writer) writeMember(parent *nodeRef, target path.Step) {
	members, module := w.value.unwrap(target), target.Module
	if members != nil {
		written, _ := members[0].name()
		module = cmp.Or(module, written)
	}
	at := w.member(parent, module, target.Name)
	if members == nil {
		if at.node != nil && !w.value.Nests(w.value.node) {
			w.fail("the target is a node, and the value is not an object")
		}
		// Some plugins wrap every value in an array. So an array counts as a list only if the target is known to be
		// one, or if its objects look like list entries.
		objects := w.value.countObjects()
		if at.node != nil && !at.List && objects > 0 || at.node == nil && objects == 1 && w.keysOfEntry(at, w.value.firstObject().leaves()) == nil {
			members = slices.AppendSeq(make([]value, 0, objects), w.value.objects())
		} else {
			members = []value{w.value}
		}
	}
	if w.replaces {
		if at.node != nil {
			w.empty(at, nil)
		}
		if i := parent.Leaves.index(module, target.Name); i >= 0 && members[0].countObjects() == 0 {
			parent.Leaves[i].value = "null"
		}
	}
	for _, member := range members {
		w.mergeMember(parent, module, target.Name, member)
	}
	w.save(parent)
}

// writeEntry writes to a target with keys, which is an entry of a list or of a leaf-list.
func (w writer) writeEntry(parent *nodeRef, target path.Step) {
	values, wrapped := w.withoutAbsent(w.value), false
	if len(values) > 0 {
		if members := w.value.unwrap(target); members != nil {
			values, wrapped = members, true
		}
	}
	if w.writeLeafListEntry(parent, target, values) {
		return
	}
	keys := w.inListOrder(w.member(parent, target.Module, target.Name), target.Keys)
	other := slices.ContainsFunc(values, func(v value) bool {
		for entry := range v.objects() {
			if entry.leaves().contradict(keys) {
				return true
			}
		}
		return false
	})
	switch {
	case other && wrapped && w.creates: // RESTCONF's POST of a child that has its parent's name
		values = []value{w.value}
	case other:
		w.fail("the value has other keys than the target")
	case wrapped && target.Module == "":
		target.Module, _ = values[0].name()
	}
	at := w.step(parent, target, true)
	w.mergeInto(at, keys, values)
	// If the entry's id or name differs from the target's positional key, a later value may address it by that leaf.
	// Recording the key scheme makes that edit search the list.
	if list := w.member(parent, target.Module, target.Name); at != nil && list.List && keyScheme(keys) == byUnnamedKeys {
		if own := w.keysOfEntry(list, at.Leaves); own != nil && entryID(own) != entryID(keys) {
			w.recordKeyScheme(list, byUnnamedKeys)
		}
	}
}

func (w writer) writeLeafListEntry(parent *nodeRef, target path.Step, values []value) bool {
	entry := quote(target.Keys[0].Value)
	if len(values) == 0 {
		i := parent.Leaves.index(target.Module, target.Name)
		if target.Keys[0].Name != path.OwnValue && (i < 0 || !parent.Leaves[i].isList() || parent.Leaves[i].value == "[]") {
			return false
		}
	} else {
		v := values[0]
		if v.is(jsontree.Array) && v.First(v.node) != jsontree.None {
			v.node = v.First(v.node)
		}
		if entry = v.Raw(v.node); v.Nests(v.node) || text(entry) != target.Keys[0].Value {
			return false
		}
	}
	parent.Leaves.merge(leaf{target.Module, target.Name, "[" + entry + "]"})
	w.save(parent)
	return true
}

// merge merges an object's members into a container or an entry.
func (t *tree) merge(at *nodeRef, object value) {
	qualified := object.qualifiedNames()
	if len(qualified) > maxQualifiedNames {
		t.fail("%.60q is past the limit of %d members that name their module", at.name, maxQualifiedNames)
	}
	for member := range object.children() {
		if t.err != nil || len(at.Leaves) > maxLeaves {
			break
		}
		module, name := member.name()
		// If the name also occurs with a module, the two are different nodes, and this one is in its parent's module.
		if module == "" && qualified[name] {
			module = at.module
		}
		t.mergeMember(at, module, name, member)
	}
	t.save(at)
}

// mergeMember merges one member of an object into parent. The caller must save parent.
func (t *tree) mergeMember(parent *nodeRef, module, name string, v value) {
	objects := v.countObjects()
	if len(module)+len(name) > maxKeyBytes && objects > 0 {
		t.failAsTooLong(name)
		return
	}
	if len(module)+len(name) > maxRowBytes || objects == 0 && len(v.Raw(v.node)) > maxRowBytes {
		t.failAsTooLarge(parent)
		return
	}
	// A name is either a leaf or a row, so a known leaf needs no look-up of rows.
	if objects == 0 && parent.Leaves.index(module, name) >= 0 {
		parent.Leaves.merge(leaf{module, name, v.Raw(v.node)})
		return
	}
	at := t.member(parent, module, name)
	isList := at.node != nil && at.List
	switch {
	case at.node != nil && (v.is(jsontree.Null) || v.is(jsontree.Array) && v.First(v.node) == jsontree.None):
		// Nothing to merge.
	case objects == 0:
		if at.node != nil {
			t.rows.Drop(at.key)
		}
		parent.Leaves.merge(leaf{module, name, v.Raw(v.node)})
	case v.is(jsontree.Array) && !isList && t.holdsData(at):
		if objects > 1 || t.keysOfEntry(at, v.firstObject().leaves()) != nil {
			t.failAsContainer(at)
		}
		t.merge(at, v.firstObject())
	case v.is(jsontree.Array) || isList || t.listKeys(at) != nil && !t.holdsData(at):
		t.ensure(parent, at, module, true)
		for entry := range v.objects() {
			if entry.First(entry.node) == jsontree.None || t.err != nil {
				continue
			}
			if found := t.entryFor(at, entry); found != nil {
				t.merge(found, entry)
			}
		}
	default:
		t.ensure(parent, at, module, false)
		t.merge(at, v)
	}
}
