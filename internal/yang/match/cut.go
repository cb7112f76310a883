package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// cutter cuts one value down to a client's branches. It marks the branches, climbs from each to the value's root
// marking the way and the keys on it, and then drops whatever hangs off the way unmarked.
type cutter struct {
	edit       *edit
	keys       path.ListKeys
	predicates []predicate

	// A node is on the way if its mark is round, and kept whole if it is round+1. So marks need no clearing.
	marks []uint64
	round uint64
	spans []jsontree.Span
}

// predicate says that one of the client's filters has that key, which may be positional, on that list.
type predicate struct{ list, key string }

func (c *cutter) begin(e *edit, keys path.ListKeys) {
	c.edit, c.keys, c.predicates, c.spans = e, keys, c.predicates[:0], c.spans[:0]
	if c.round += 2; len(c.marks) < e.tree.Len() {
		c.marks = make([]uint64, 2*e.tree.Len())
	}
}

// learnKeys notes the keys that a filter names on its way to that node. It must come before keep.
func (c *cutter) learnKeys(filter *node) {
	for ; filter != nil; filter = filter.parent {
		if filter.keyed == nil {
			continue
		}
		for _, key := range filter.keyed.Keys {
			if p := (predicate{filter.keyed.Name, key.Name}); !slices.Contains(c.predicates, p) {
				c.predicates = append(c.predicates, p)
			}
		}
	}
}

// keep marks a subscribed branch.
func (c *cutter) keep(n jsontree.Node) {
	c.marks[n] = c.round + 1
	if n != c.edit.value {
		c.markWay(c.edit.tree.Parent(n), true)
	}
}

// keepForm marks what stays of a value that has no subscribed branch: its wrapper, and the keys of the target.
func (c *cutter) keepForm() { c.markWay(c.edit.anchor, len(c.edit.target().Keys) > 0) }

func (c *cutter) markWay(n jsontree.Node, withKeys bool) {
	e := c.edit
	for ; c.marks[n] < c.round; n = e.tree.Parent(n) {
		c.marks[n] = c.round
		if withKeys && e.tree.Kind(n) == jsontree.Object {
			_, isTop := slices.BinarySearch(e.tops, n)
			c.markKeys(n, isTop)
			withKeys = !isTop // above it are only wrappers
		}
		if n == e.value {
			return
		}
	}
}

// markKeys marks an object's keys if it is a list entry: an array's element, or of a list whose keys are named somewhere.
func (c *cutter) markKeys(object jsontree.Node, isTop bool) {
	e := c.edit
	step := e.target()
	if !isTop {
		step.Keys = nil
		step.Module, step.Name = e.nameOf(object)
	}
	if step.Name == "" {
		return
	}
	known := c.keys.Of(step.Module, step.Name)
	isEntry := len(step.Keys) > 0 || len(known) > 0 ||
		object != e.value && e.tree.Kind(e.tree.Parent(object)) == jsontree.Array
	for _, name := range known {
		c.markKey(object, name)
	}
	for _, key := range step.Keys {
		c.markKey(object, key.Name)
	}
	for _, p := range c.predicates {
		if p.list == step.Name {
			c.markKey(object, p.key)
			isEntry = true
		}
	}
	if isEntry {
		c.markKey(object, "id")
		c.markKey(object, "name")
	}
}

func (c *cutter) markKey(entry jsontree.Node, name string) {
	if name == "" {
		return
	}
	if leaf := keyLeaf(c.edit.tree, entry, name); leaf != jsontree.None {
		c.marks[leaf] = c.round + 1
	}
}

// prune adds the spans of all that is unmarked under n, which must be marked.
func (c *cutter) prune(n jsontree.Node) {
	if c.marks[n] > c.round {
		return
	}
	t, previous := c.edit.tree, jsontree.None
	var children jsontree.Cutter
	for child := t.First(n); child != jsontree.None; previous, child = child, t.Next(child) {
		if c.marks[child] < c.round {
			c.spans = children.Drop(c.spans, t, previous, child)
			continue
		}
		children.Keep()
		c.prune(child)
	}
}
