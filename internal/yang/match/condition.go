package match

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// A condition is a transition that takes no input: from the state of its step to one more state, at the same node. Only
// a Stepper follows it, since an event alone can't say whether a condition holds.

// Object is a container or an entry of a cached tree, as far as a condition may see it.
type Object struct {
	// Name is the member's. Only the objects that Containers gives need one.
	Name   string
	Leaves []tree.Leaf
	// Keys has, for an entry, what its list's row knows of its keys.
	Keys []string
	// Containers is nil in anydata.
	Containers Containers
}

// Containers finds the containers in an object.
type Containers interface {
	// Named gives those of one name. Those of another module than the object's are needed only with anyModule.
	Named(name string, anyModule bool) []Object
}

// objectIn gives an object inside anydata. All its members are leaves.
func objectIn(t *jsontree.Tree, n jsontree.Node) (o Object) {
	for member := t.First(n); member != jsontree.None; member = t.Next(member) {
		o.Leaves = append(o.Leaves, tree.Leaf{Name: t.Name(member), Value: t.Raw(member)})
	}
	return o
}

func hasConditions(states []state) bool {
	return slices.ContainsFunc(states, func(s state) bool { return s.node.conditions != nil })
}

// meetConditions adds, to the set on top of the stack, the states after each condition that an object meets.
func (a *automaton) meetConditions(states []state, o *Object, at *edit.SchemaNode) []state {
	first := len(a.states) - len(states)
	for _, s := range states {
		if s.node.conditions == nil {
			continue
		}
		for _, next := range s.node.conditions.items {
			if o.meets(next.value.condition, at) {
				a.enter(next.value, s)
			}
		}
	}
	return a.states[first:]
}

// namesKeys reports whether a group picks entries by their keys, or by what may be their keys. Any other is a condition
// that is written as keys are.
func (o *Object) namesKeys(g *keyGroup) bool {
	if g.namesOnlyKeys() {
		return true
	}
	return g.list == nil && !slices.ContainsFunc(g.names, func(name string) bool {
		return !slices.Contains(o.Keys, name) && !slices.Contains(schema.LikelyKeys(), name)
	})
}

// enterTested activates the steps of such a group whose leaves all have their values.
func (a *automaton) enterTested(written *keyGroup, from state, in *input) {
	for _, e := range written.entries.items {
		if !slices.ContainsFunc(e.value.node.keyedStep.Keys, func(key path.Key) bool { return !in.object.hasValue(key, &in.SchemaNode) }) {
			a.enter(e.value.node, from)
		}
	}
}

func (o *Object) hasValue(key path.Key, at *edit.SchemaNode) bool {
	return key.Any || o.passes(&path.Condition{Operator: path.Equal, Value: key.Value, Number: key.Number}, path.Path{{Module: key.Module, Name: key.Name}}, at)
}

func (o *Object) meets(c *path.Condition, at *edit.SchemaNode) bool {
	switch c.Operator {
	case path.And:
		return !slices.ContainsFunc(c.Operands, func(operand *path.Condition) bool { return !o.meets(operand, at) })
	case path.Or:
		return slices.ContainsFunc(c.Operands, func(operand *path.Condition) bool { return o.meets(operand, at) })
	case path.Not:
		return !o.meets(c.Operands[0], at)
	}
	return o.passes(c, c.Leaf, at)
}

// passes reports whether any leaf that some steps lead to passes a test.
func (o *Object) passes(test *path.Condition, steps path.Path, at *edit.SchemaNode) bool {
	step, rest := &steps[0], steps[1:]
	for _, leaf := range o.Leaves {
		below, named := namedBy(step, leaf.Name, at)
		if named && (len(rest) == 0 && valuePasses(test, leaf, below.Node) || len(rest) > 0 && anyDataPasses(test, rest, leaf, below)) {
			return true
		}
	}
	if o.Containers == nil || len(rest) == 0 && test.Operator != path.Exists {
		return false
	}
	for _, container := range o.Containers.Named(step.Name, !isOnlyInOwnModule(step.Name, at.Node)) {
		if below, named := namedBy(step, container.Name, at); named && (len(rest) == 0 || container.passes(test, rest, &below)) {
			return true
		}
	}
	return false
}

func isOnlyInOwnModule(name string, parent *schema.Node) bool {
	return parent != nil && len(parent.Named(name)) == 1 && parent.Named(name)[0].Module == parent.Module
}

// namedBy reports whether a step names a member, by the rules of a filter's own steps.
func namedBy(step *path.Step, member string, parent *edit.SchemaNode) (at edit.SchemaNode, named bool) {
	if !strings.HasSuffix(member, step.Name) || path.Annotates(member) {
		return at, false
	}
	module, name := path.SplitName(member)
	var child *schema.Node
	if parent.Node != nil {
		child = parent.Node.Child(module, name)
	}
	if at.SetBelow(parent, module, child); child == nil {
		return at, step.Names(module, name)
	}
	return at, name == step.Name && at.IsWritten(step.Module)
}

func anyDataPasses(test *path.Condition, steps path.Path, leaf tree.Leaf, at edit.SchemaNode) bool {
	var parsed jsontree.Tree
	if leaf.Value[0] != '{' || parsed.Parse(leaf.Value) != nil {
		return false
	}
	inside := objectIn(&parsed, jsontree.Root)
	return inside.passes(test, steps, &at)
}

// valuePasses tests a leaf, or each value of a leaf-list. The value of the type "empty" is the empty text.
func valuePasses(test *path.Condition, leaf tree.Leaf, n *schema.Node) bool {
	switch value := leaf.Value; {
	case value == "null":
		return false
	case value[0] == '{':
		return test.Operator == path.Exists
	case value[0] == '"':
		return compare(test, schema.Operand{Text: jsontree.Unquote(value)}, n)
	case value[0] != '[':
		return compare(test, schema.Operand{Text: value, Bare: true}, n)
	case edit.IsEmpty(value):
		return compare(test, schema.Operand{}, n)
	}
	for element := range leaf.Elements() {
		if element[0] != '{' && element[0] != '[' && valuePasses(test, tree.Leaf{Value: element}, n) {
			return true
		}
	}
	return false
}

func compare(test *path.Condition, value schema.Operand, n *schema.Node) bool {
	named := schema.Operand{Text: test.Value, Bare: test.Number}
	switch test.Operator {
	case path.Exists:
		return true
	case path.Contains:
		return strings.Contains(value.Text, named.Text)
	case path.Equal:
		return n.Equal(value, named)
	case path.NotEqual:
		return !n.Equal(value, named)
	}
	switch order, ok := schema.Order(value, named); {
	case !ok:
		return false
	case order < 0:
		return test.Operator == path.Less || test.Operator == path.LessOrEqual
	case order > 0:
		return test.Operator == path.Greater || test.Operator == path.GreaterOrEqual
	}
	return test.Operator == path.LessOrEqual || test.Operator == path.GreaterOrEqual
}
