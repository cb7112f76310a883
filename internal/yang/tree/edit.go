package tree

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Edit is one change to a device's data.
type Edit struct {
	Operation, Target string
	Tree              *jsontree.Tree
	Value             jsontree.Node // None if there is none
	// Where and Point place an entry in a list or leaf-list that the user orders.
	Where, Point string
	// Quoted and QuotedValue are the string that held the value, if one did.
	Quoted      *jsontree.Tree
	QuotedValue jsontree.Node
}

// keyAllowance is how many bytes of row keys the edit may write. Each key repeats its ancestors', so without a limit
// a small edit with a long target could write gigabytes.
func (e Edit) keyAllowance() int {
	size := len(e.Target)
	if e.Value != jsontree.None {
		size += len(e.Tree.Raw(e.Value))
	}
	return min(freeKeyBytes+keyBytesPerByte*size, maxEditKeyBytes)
}

// Apply writes an edit of the tree under root to a draft, which must be thrown away after an error.
func Apply(draft *Draft, root string, edit Edit, model schema.Model) error {
	t := newTree(draft, model)
	defer t.searched.Close()
	operation := strings.ToLower(edit.Operation)
	if operation == "read" || operation == "move" && model.Schema == nil {
		return nil
	}
	steps, err := path.Parse(edit.Target, path.ListKeys{}) // The model names positional keys, step by step.
	if err != nil {
		return err
	}
	t.keyAllowance = edit.keyAllowance()
	w := writer{tree: t, edit: edit, root: root, path: steps, value: value{edit.Tree, edit.Value}}
	switch operation {
	case "delete", "remove":
		t.drop(root, steps)
	case "move":
		w.move()
	case "update", "replace":
		w.replaces = true
		w.write()
	case "create", "insert":
		w.creates = true
		w.write()
	case "merge", "patch":
		t.restates = len(steps) == 0
		w.write()
	default:
		t.fail("the operation %.40q is unknown", edit.Operation)
	}
	return t.err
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
	c := t.child(parent, target.Module, target.Name)
	if i := parent.Leaves.find(c); i >= 0 {
		t.dropLeaf(parent, &parent.Leaves[i], c, target)
		t.save(parent)
	}
	if at := t.step(parent, target, false); at != nil && c.is(schema.List) && !at.List {
		t.dropEntry(t.member(parent, c), at)
	} else if at != nil {
		t.rows.Drop(at.key)
	}
}

// dropLeaf drops a leaf, or entries of a leaf-list.
func (t *tree) dropLeaf(parent *nodeRef, old *leaf, c child, target path.Step) {
	switch {
	case parent.hasKey(c):
		t.fail("%q is a key, and ends only with its entry", c.Name)
	case !namesEntry(target):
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

// writer applies an edit that writes a value.
type writer struct {
	*tree
	edit              Edit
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
	c := w.child(parent, target.Module, target.Name)
	if c.Node == nil && target.Module == "" && w.value.node != jsontree.None { // The wrapper may say which module is meant.
		if members, _ := w.value.unwrap(target); members != nil {
			if module, _ := members[0].name(); w.child(parent, module, target.Name).Node != nil {
				target.Module, c = module, w.child(parent, module, target.Name)
			}
		}
	}
	isLeaf := parent.Leaves.find(c) >= 0 || c.is(schema.Leaf)
	if w.value.node != jsontree.None && w.value.Raw(w.value.node) == `""` && !isLeaf { // a request without a body
		w.value.node = jsontree.None
	}
	switch {
	case w.replaces && w.value.node == jsontree.None:
		w.fail("the edit has no value to replace its target with")
	case len(w.path) == 0:
		w.mergeInto(parent, nil, withoutAbsent(w.value))
	case c.Node != nil:
		w.writeKnown(parent, c, target)
	case target.Position > 0:
		w.writePosition(parent, c, target)
	case w.value.node == jsontree.None && len(target.Keys) == 0:
		if !isLeaf {
			w.step(parent, target, true)
		}
	case len(target.Keys) == 0:
		w.writeMember(parent, target)
	default:
		target.Keys = namedKeys(c.Keys, target.Keys)
		w.writeEntry(parent, c, target)
	}
}

func withoutAbsent(values ...value) []value {
	return slices.DeleteFunc(values, func(v value) bool { return v.node == jsontree.None })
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

// annotateTarget gives a leaf the annotation that stands beside it in its wrapper.
func (w writer) annotateTarget(parent *nodeRef, c child) {
	for object := range w.value.objects() {
		w.annotate(parent, object, func(_, name string) (child, bool) { return c, name == c.Name })
	}
}

func (t *tree) failAsOtherKeys() { t.fail("the value has other keys than the target") }

func (t *tree) failAsSeveral() { t.fail("the target is one entry, and the value has several") }
