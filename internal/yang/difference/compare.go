package difference

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// comparison writes the edits of one part.
type comparison struct {
	*Difference
	part      *Part
	oldValues bool
	limit     int

	// path leads to the node at hand, as the client has it after the edits so far.
	path  []step
	out   []byte
	edits int
}

// outcome says whether the client's part changed within a node and, if so, on which sides it is known to have the node.
type outcome struct{ changed, before, after bool }

func (o *outcome) add(other outcome) {
	*o = outcome{o.changed || other.changed, o.before || other.before, o.after || other.after}
}

// full reports whether the edits are past the limit. One edit of an ancestor may still take their place.
func (c *comparison) full() bool { return c.edits > 0 && len(c.out) >= c.limit }

// checkpoint returns a function that takes back the edits from now on.
func (c *comparison) checkpoint() (undo func()) {
	size, edits := len(c.out), c.edits
	return func() { c.out, c.edits = c.out[:size], edits }
}

// compare writes the edits within a node that the client has on both sides. If it has the node on only one, that is
// left to the caller. wide is set where rows that didn't change may have entered or left the part.
func (c *comparison) compare(to step, before, after *node, wide bool) (o outcome) {
	wide = wide || before.Key != after.Key || !before.filter.Equal(&after.filter) || !before.grant.Equal(&after.grant)
	undo := c.checkpoint()
	if c.path = append(c.path, to); before.IsList() {
		o = c.list(before, after, wide)
	} else {
		o = c.members(before, after, wide)
	}
	if c.path = c.path[:len(c.path)-1]; !o.changed {
		return outcome{}
	}
	if o.before, o.after = o.before || before.held(), o.after || after.held(); !o.before || !o.after {
		undo()
	}
	o.changed = o.before || o.after
	return o
}

// members compares the root, a container or an entry. What ends goes first, because its name may be used anew.
func (c *comparison) members(before, after *node, wide bool) outcome {
	o := outcome{before: before.heldItself(), after: after.heldItself()}
	ended, begun := c.leaves(before, after, &o)
	o.changed = o.changed || o.before != o.after || len(ended)+len(begun) > 0
	children, _ := c.children(before, after, wide)
	o.add(children.outcome)
	for _, old := range ended {
		c.write(opDelete, step{name: old.leaf.Name}, old, item{})
	}
	c.writeEach(opDelete, before, children.ended)
	for _, fresh := range begun {
		c.write(opCreate, step{name: fresh.leaf.Name}, item{}, fresh)
	}
	c.writeEach(opCreate, after, children.begun)
	return o
}

// leaves replaces the leaves that changed, and returns those that are on only one side.
func (c *comparison) leaves(before, after *node, o *outcome) (ended, begun []item) {
	if slices.Equal(before.leaves, after.leaves) {
		return nil, nil
	}
	replace := func(old, leaf tree.Leaf) {
		if old.Value != leaf.Value && canonical(old.Value) != canonical(leaf.Value) {
			o.changed = true
			c.write(opReplace, step{name: leaf.Name}, item{before, old}, item{after, leaf})
			c.respellKey(leaf)
		}
	}
	// Leaves keep their places, so mostly none is left to be looked up.
	olds, freshes := members(before.leaves), members(after.leaves)
	for ; len(olds) > 0 && len(freshes) > 0 && olds[0].Name == freshes[0].Name; olds, freshes = olds[1:], freshes[1:] {
		replace(olds[0], freshes[0])
	}
	left := map[string]tree.Leaf{}
	for _, old := range olds {
		left[old.Name] = old
	}
	for _, leaf := range freshes {
		old, had := left[leaf.Name]
		if delete(left, leaf.Name); had {
			replace(old, leaf)
		} else {
			begun = append(begun, item{after, leaf})
		}
	}
	for _, old := range olds {
		if _, isLeft := left[old.Name]; isLeft {
			ended = append(ended, item{before, old})
		}
	}
	return ended, begun
}

// respellKey lets later edits pick the entry at hand after one of its keys has got another spelling, such as 4 for "4".
func (c *comparison) respellKey(leaf tree.Leaf) {
	if len(c.path) > 0 {
		keys := c.path[len(c.path)-1].keys
		if i := slices.IndexFunc(keys, func(key tree.Leaf) bool { return key.Name == leaf.Name }); i >= 0 {
			keys[i] = leaf
		}
	}
}

// oneSided has the segments of the children that the client has on only one side.
type oneSided struct {
	outcome
	ended, begun []string
}

// identity is what makes a child the same for the client on both sides, whichever rows it has.
type identity struct {
	name, id string
	isList   bool
}

// children compares the members with rows, or the entries, that may differ. It fails at an entry of the client's that
// no path can pick.
func (c *comparison) children(before, after *node, wide bool) (t oneSided, ok bool) {
	pair := func(to step, old, fresh *node, wide bool) {
		o := c.compare(to, old, fresh, wide)
		if t.add(o); o.before && !o.after {
			t.ended = append(t.ended, old.Segment())
		} else if o.after && !o.before {
			t.begun = append(t.begun, fresh.Segment())
		}
	}
	var olds, freshes []string
	var freshIDs []identity
	unpaired := map[identity]int{} // indexes olds
	for _, segment := range c.segments(before, after, wide) {
		if c.full() {
			return t, true
		}
		old, fresh := before.child(before.Child(segment)), after.child(after.Child(segment))
		to, oldID, oldOK := identify(old)
		_, freshID, freshOK := identify(fresh)
		if oldOK && freshOK && oldID == freshID {
			pair(to, old, fresh, wide)
			continue
		}
		had, has := old.held(), fresh.held()
		if t.before, t.after = t.before || had, t.after || has; had && !oldOK || has && !freshOK {
			return t, false
		}
		if had {
			unpaired[oldID], olds = len(olds), append(olds, segment)
		}
		if has {
			freshes, freshIDs = append(freshes, segment), append(freshIDs, freshID)
		}
	}
	for n, segment := range freshes {
		if i, moved := unpaired[freshIDs[n]]; moved {
			old := before.child(before.Child(olds[i]))
			to, _ := stepTo(old)
			pair(to, old, after.child(after.Child(segment)), true)
			olds[i] = ""
		} else {
			t.begun = append(t.begun, segment)
		}
	}
	t.ended = append(t.ended, slices.DeleteFunc(olds, func(segment string) bool { return segment == "" })...)
	t.changed = t.changed || len(t.ended)+len(t.begun) > 0
	return t, true
}

func identify(n *node) (to step, _ identity, ok bool) {
	if n == nil {
		return step{}, identity{}, false
	}
	to, ok = stepTo(n)
	return to, identity{to.name, to.id, n.IsList()}, ok
}

// segments lists the children of two versions of a node that may differ for the client.
func (c *comparison) segments(before, after *node, wide bool) []string {
	if !wide {
		return c.changedBelow(before.Key)
	}
	var all []string
	for _, side := range []*node{before, after} {
		for row := range side.rows() {
			all = append(all, row.Segment())
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// item is what an edit is about: one leaf of a node or, without a leaf, the node. The zero value is nothing.
type item struct {
	node *node
	leaf tree.Leaf
}

// under gives what another cut has of the item.
func (i item) under(other *cut) item {
	if i.node == nil {
		return i
	}
	n := i.node.under(other)
	if !n.held() {
		return item{}
	}
	if i.leaf.Value == "" {
		return item{node: n}
	}
	for _, leaf := range members(n.leaves) {
		if leaf.Name == i.leaf.Name {
			return item{n, leaf}
		}
	}
	return item{}
}

// writeEach creates or deletes some children of a node.
func (c *comparison) writeEach(op operation, parent *node, segments []string) {
	for _, segment := range segments {
		if c.full() {
			return
		}
		child := parent.child(parent.Child(segment))
		if to, _ := stepTo(child); op == opCreate {
			c.write(op, to, item{}, item{node: child})
		} else {
			c.write(op, to, item{node: child}, item{})
		}
	}
}

// write adds an edit one step below the node at hand, unless all scopes that it concerns exclude its operation.
func (c *comparison) write(op operation, to step, old, fresh item) {
	if c.full() {
		return
	}
	if filters, excluded := c.part.allowing[op]; excluded {
		allowed := c.part.cut(filters, c.model)
		wanted := fresh.under(allowed)
		if wanted.node == nil && old.under(allowed).node == nil {
			return
		}
		if op == opCreate { // A replace can't be cut, as it would drop what the other scopes have brought.
			fresh = wanted
		}
	}
	c.edits++
	c.out = appendEdit(c.out, c.edits, op, append(c.path, to))
	if fresh.node != nil {
		c.writeValue("value", fresh)
	}
	if old.node != nil && c.oldValues {
		c.writeValue("old-value", old)
	}
	c.out = append(c.out, '}')
}

func (c *comparison) writeValue(member string, i item) {
	switch c.out = append(tree.AppendName(c.out, member), '{'); {
	case i.leaf.Value != "":
		c.out = tree.AppendLeaves(c.out, i.leaf)
	case i.node.isEntry():
		c.out, _ = i.node.appendValue(append(tree.AppendName(c.out, i.node.Name), '['), c.limit)
		c.out = append(c.out, ']')
	default:
		c.out, _ = i.node.appendValue(tree.AppendName(c.out, i.node.Name), c.limit)
	}
	c.out = append(c.out, '}')
}
