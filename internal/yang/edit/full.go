package edit

import (
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Full is an edit with all that it takes to apply it. It is valid until its reader reads another.
type Full struct {
	Edit
	Written notification.Edit
	Tree    *jsontree.Tree
	Value   jsontree.Node // None if there is none
	// Quoted has the string that held the value, as Written.ValueNode, if one did.
	Quoted *jsontree.Tree
	// Own is the last step of a target that is the device itself, and so has become the root. A value may be wrapped in it.
	Own path.Step

	reader *Reader // nil for a load
	number int
	// above counts the steps of the alternate id that lie above the device's data, if moved is set.
	above int
	moved bool
}

// ReadFull gives edit i, or why its value can't be read. It takes back the memory of all edits that were read.
func (r *Reader) ReadFull(i int) (e Full, err error) {
	e.Written, e.reader, e.number = r.event.Edits()[i], r, i
	r.reset()
	r.ReadTarget(&e.Edit, i, (*schema.Node).Child)
	if e.Tree, e.Value, err = r.event.Data(i, &r.embedded); e.Tree == &r.embedded {
		e.Quoted = e.Written.Tree
	}
	return e, err
}

// Load gives a device's whole data as a replace of the root.
func Load(data []byte) (Full, error) {
	e := Full{Edit: Edit{Operation: Replace}, Tree: new(jsontree.Tree), Value: jsontree.Root}
	return e, e.Tree.Parse(jsontree.View(data))
}

// Data reports whether a device's tree has the node at a path, or for the root whether it has any.
type Data func(path.Path) bool

// Locate rewrites the target as the path of its node in the device's tree.
func (e *Full) Locate(data Data) error {
	if e.reader == nil {
		return nil
	}
	if e.Tail > 0 {
		e.above, e.moved = e.start(data), true
		last := e.LastStep()
		if e.Target, e.Tail = e.fromTop(e.Target), 0; len(e.Target) == 0 {
			e.Own = last
		}
		e.findNodes()
	}
	for k := range e.Target {
		if err := e.locateNamesake(k, data); err != nil {
			return err
		}
	}
	if deletes, guessed := e.DeletesKey(e.reader.device.Model); deletes && !guessed {
		e.Target, e.Nodes = e.Target[:len(e.Target)-1], e.Nodes[:len(e.Target)]
	}
	if n := len(e.Target); n > 0 && e.Node().Node != nil && e.Node().Node.Kind == schema.Leaf && e.Target[n-1].NamesOwnValue() {
		e.takeOwnValue(&e.Target[n-1])
	}
	return nil
}

func (e *Full) findNodes() {
	e.SharedSteps = 0
	e.reader.findNodes(&e.Edit, e.number, (*schema.Node).Child)
}

// locateNamesake gives step k its module, if its name is unclear.
func (e *Full) locateNamesake(k int, data Data) error {
	parent, step := e.Nodes[k].Node, &e.Target[k]
	if parent == nil || parent.Child(step.Module, step.Name) != nil || !IsUnclear(parent, step.Module, step.Name) {
		return nil
	}
	has := func(module string) bool {
		return data(append(slices.Clone(e.Target[:k]), path.Step{Module: module, Name: step.Name}))
	}
	cached := func(n *schema.Node) bool { return has(n.Module.Name) }
	anyCached := slices.ContainsFunc(parent.Named(step.Name), cached)
	if !anyCached && has(step.Module) { // The tree has it apart from all modules, as a load may have left it.
		clear(e.Nodes[k+1:])
		return nil
	}
	meant := e.reader.namesake(&e.Edit, parent, k, e.number, cached)
	switch {
	case meant != nil:
		step.Module = meant.Module.Name
		e.findNodes()
	case anyCached || e.Operation != Delete:
		return Unclear(step.Name)
	}
	return nil
}

// takeOwnValue reads leaf[.='v'], which is just the leaf. It holds v, unless the edit has a value.
func (e *Full) takeOwnValue(step *path.Step) {
	if e.Value == jsontree.None && e.Operation != Delete {
		e.Tree, e.Value = new(jsontree.Tree), jsontree.Root
		_ = e.Tree.Parse(Encode(e.Node().Node, step.Keys[0].Value)) // It is valid, and no longer than a target.
	}
	step.Keys = nil
}

// UnwrapValue is [Edit.Unwrap] of the edit's own value. The value of the device itself may be wrapped too.
func (e *Full) UnwrapValue(c *Content, value jsontree.Node, keys []path.Key) {
	as := &e.Edit
	if e.Own.Name != "" {
		as = &Edit{Operation: e.Operation, Target: path.Path{e.Own}, Nodes: make([]SchemaNode, 2)}
	}
	as.Unwrap(c, e.Tree, value, keys)
}
