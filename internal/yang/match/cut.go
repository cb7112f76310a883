package match

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// cutter cuts one value down to a client's branches. It stamps each subscribed branch as kept, and then the branch's
// ancestors. Last, it goes down through those, stamps their keys and annotations, and drops every child without a stamp.
type cutter struct {
	edit *editState
	*lookups
	predicates []predicate

	// stamps has a number for each node of the value. It is generation for an ancestor of a kept node, and
	// generation+1 for a node that is kept whole. Each cut raises generation, so old stamps need no clearing.
	stamps     []uint64
	generation uint64
	spans      []jsontree.Span

	withKeys bool
	// annotated is false if the value is sure to have no annotation.
	annotated bool
	kept      orderedMap[jsontree.Node] // the members of one object, by name
}

// predicate is a list and a key of it that one of the client's filters names. A positional key has no name.
type predicate struct{ list, key string }

func (c *cutter) begin(e *editState, l *lookups) {
	c.edit, c.lookups, c.predicates, c.spans = e, l, c.predicates[:0], c.spans[:0]
	text := e.tree.Raw(e.value)
	c.annotated = strings.Contains(text, "@") || strings.Contains(text, `\u0040`)
	if c.generation += 2; len(c.stamps) < e.tree.Len() {
		c.stamps = make([]uint64, 2*e.tree.Len())
	}
}

// addPredicates records the keys that a filter names on its way to a trie node.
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
		c.keepPath(c.edit.tree.Parent(n))
	}
}

// keepPath keeps n and its ancestors, but not their other children. It stops at one that is kept already.
func (c *cutter) keepPath(n jsontree.Node) {
	for ; c.stamps[n] < c.generation; n = c.edit.tree.Parent(n) {
		if c.stamps[n] = c.generation; n == c.edit.value {
			return
		}
	}
}

// finish returns the spans to leave out. Of a value without a subscribed branch, only the wrapper and the keys of the
// target stay.
func (c *cutter) finish() []jsontree.Span {
	e := c.edit
	empty := c.stamps[e.value] < c.generation
	if empty {
		c.keepPath(e.deepestKept)
	}
	c.withKeys = !empty || e.oneEntry
	c.prune(e.value, true, nil, nil)
	return c.spans
}

// prune adds the spans of everything below n that is not kept. n itself must be kept. inWrapper is set until a node
// that stands for the target is reached. From there on, step and node say what n is; the root has no step.
func (c *cutter) prune(n jsontree.Node, inWrapper bool, step *path.Step, node *schema.Node) {
	if c.stamps[n] > c.generation {
		return
	}
	e, t := c.edit, c.edit.tree
	if inWrapper {
		if _, isTarget := slices.BinarySearch(e.targetNodes, n); isTarget {
			if inWrapper, node = false, e.Node().Node; len(e.Target) > 0 {
				step = &e.Target[len(e.Target)-1]
			}
		}
	}
	isObject := t.Kind(n) == jsontree.Object
	if isObject && c.withKeys && step != nil {
		c.keepKeys(n, step, node)
	}
	if isObject && e.isRoot && step == &e.Target[len(e.Target)-1] {
		node = e.Nodes[0].Node
	}
	if isObject && c.annotated {
		c.keepAnnotations(n)
	}
	var (
		children jsontree.Cutter
		member   path.Step
	)
	for previous, child := jsontree.None, t.First(n); child != jsontree.None; previous, child = child, t.Next(child) {
		if c.stamps[child] < c.generation {
			c.spans = children.Drop(c.spans, t, previous, child)
			continue
		}
		switch children.Keep(); {
		case c.stamps[child] > c.generation:
		case isObject && !inWrapper:
			member.Module, member.Name = path.SplitName(t.Name(child))
			c.prune(child, false, &member, c.member(node, &member, t, child))
		default:
			c.prune(child, inWrapper, step, node)
		}
	}
}

// keepKeys keeps an object's keys if it is a list entry. Where the schema doesn't say, it counts as one if it is an
// array's element, or if the target, a filter or --list-keys names keys for it.
func (c *cutter) keepKeys(object jsontree.Node, step *path.Step, node *schema.Node) {
	e, known := c.edit, c.model.Keys(node, step.Module, step.Name)
	for _, name := range known {
		c.keepKey(object, name, node)
	}
	if node != nil {
		return
	}
	isEntry := len(step.Keys) > 0 || len(known) > 0 ||
		object != e.value && e.tree.Kind(e.tree.Parent(object)) == jsontree.Array
	for _, key := range step.Keys {
		c.keepKey(object, key.Name, nil)
	}
	for _, p := range c.predicates {
		if p.list == step.Name {
			c.keepKey(object, p.key, nil)
			isEntry = true
		}
	}
	if !isEntry {
		return
	}
	// Every leaf that could be guessed stays, because an entry without its key is of no use.
	for _, name := range schema.LikelyKeys() {
		if c.keepKey(object, name, nil) || known == nil {
			e.flags |= flagGuessedCut
		}
	}
}

// keepKey reports whether the entry has that leaf, and it would not have been kept otherwise.
func (c *cutter) keepKey(entry jsontree.Node, name string, list *schema.Node) bool {
	if name == "" {
		return false
	}
	leaf := edit.KeyLeaf(c.edit.tree, entry, name, list)
	if leaf == jsontree.None || c.stamps[leaf] > c.generation {
		return false
	}
	c.stamps[leaf] = c.generation + 1
	return true
}

// keepAnnotations keeps the annotations of an object's keys, and of the entries that stay of its leaf-lists.
func (c *cutter) keepAnnotations(object jsontree.Node) {
	t := c.edit.tree
	c.kept.reset()
	for n := t.First(object); n != jsontree.None; n = t.Next(n) {
		if name := t.Name(n); c.stamps[n] >= c.generation && !path.Annotates(name) {
			*c.kept.add(name) = n
		}
	}
	for n := t.First(object); n != jsontree.None; n = t.Next(n) {
		name := t.Name(n)
		if !path.Annotates(name) || c.stamps[n] > c.generation {
			continue
		}
		switch leaf := c.kept.get(name[1:]); {
		case leaf == nil:
		case c.stamps[*leaf] > c.generation:
			c.keep(n)
		case t.Kind(*leaf) == jsontree.Array && t.Kind(n) == jsontree.Array:
			// A leaf-list's annotations are matched with its entries by position.
			for entry, note := t.First(*leaf), t.First(n); entry != jsontree.None && note != jsontree.None; entry, note = t.Next(entry), t.Next(note) {
				if c.stamps[entry] > c.generation {
					c.keep(note)
				}
			}
		}
	}
}
