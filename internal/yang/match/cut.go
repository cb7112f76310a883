package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// cutter cuts one value down to a client's branches. It stamps each subscribed branch as kept, and then the branch's
// ancestors and the keys of the list entries among them. Last, it drops every child of an ancestor that has no stamp.
type cutter struct {
	edit       *edit
	keys       path.ListKeys
	predicates []predicate

	// stamps has a number for each node of the value. It is generation for an ancestor of a kept node, and
	// generation+1 for a node that is kept whole. Each cut raises generation, so old stamps need no clearing.
	stamps     []uint64
	generation uint64
	spans      []jsontree.Span
}

// predicate is a list and a key of it that one of the client's filters names. A positional key has no name.
type predicate struct{ list, key string }

func (c *cutter) begin(e *edit, keys path.ListKeys) {
	c.edit, c.keys, c.predicates, c.spans = e, keys, c.predicates[:0], c.spans[:0]
	if c.generation += 2; len(c.stamps) < e.tree.Len() {
		c.stamps = make([]uint64, 2*e.tree.Len())
	}
}

// addPredicates records the keys that a filter names on its way to a trie node. Call it before keep.
func (c *cutter) addPredicates(filter *node) {
	for ; filter != nil; filter = filter.parent {
		if filter.keyedStep == nil {
			continue
		}
		for _, key := range filter.keyedStep.Keys {
			if p := (predicate{filter.keyedStep.Name, key.Name}); !slices.Contains(c.predicates, p) {
				c.predicates = append(c.predicates, p)
			}
		}
	}
}

// keep keeps a subscribed branch whole.
func (c *cutter) keep(n jsontree.Node) {
	c.stamps[n] = c.generation + 1
	if n != c.edit.value {
		c.keepPath(c.edit.tree.Parent(n), true)
	}
}

// keepSkeleton keeps what stays of a value that has no subscribed branch: its wrapper, and the keys of the target.
func (c *cutter) keepSkeleton() { c.keepPath(c.edit.skeletonEnd, len(c.edit.target().Keys) > 0) }

// keepPath keeps n and its ancestors, but not their other children. It stops at one that is kept already.
func (c *cutter) keepPath(n jsontree.Node, withKeys bool) {
	e := c.edit
	for ; c.stamps[n] < c.generation; n = e.tree.Parent(n) {
		c.stamps[n] = c.generation
		if withKeys && e.tree.Kind(n) == jsontree.Object {
			_, isTarget := slices.BinarySearch(e.targetNodes, n)
			c.keepKeys(n, isTarget)
			withKeys = !isTarget // above it are only wrappers
		}
		if n == e.value {
			return
		}
	}
}

// keepKeys keeps an object's keys if it is a list entry. It counts as one if it is an array's element, or if the
// target, a filter or --list-keys names keys for it.
func (c *cutter) keepKeys(object jsontree.Node, isTarget bool) {
	e := c.edit
	step := e.target()
	if !isTarget {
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
		c.keepKey(object, name)
	}
	for _, key := range step.Keys {
		c.keepKey(object, key.Name)
	}
	for _, p := range c.predicates {
		if p.list == step.Name {
			c.keepKey(object, p.key)
			isEntry = true
		}
	}
	if isEntry {
		c.keepKey(object, "id")
		c.keepKey(object, "name")
	}
}

func (c *cutter) keepKey(entry jsontree.Node, name string) {
	if name == "" {
		return
	}
	if leaf := keyLeaf(c.edit.tree, entry, name); leaf != jsontree.None {
		c.stamps[leaf] = c.generation + 1
	}
}

// prune adds the spans of everything below n that is not kept. n itself must be kept.
func (c *cutter) prune(n jsontree.Node) {
	if c.stamps[n] > c.generation {
		return
	}
	t, previous := c.edit.tree, jsontree.None
	var children jsontree.Cutter
	for child := t.First(n); child != jsontree.None; previous, child = child, t.Next(child) {
		if c.stamps[child] < c.generation {
			c.spans = children.Drop(c.spans, t, previous, child)
			continue
		}
		children.Keep()
		c.prune(child)
	}
}
