package edit

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Content is what a value has for its target.
type Content struct {
	// Nodes are the wrapper's members, or else just the value. A wrapper may have only the target's annotation.
	Nodes []jsontree.Node
	// Named is set if the value's members all have the target's name, and Wrapped if they are the target too. Otherwise
	// they are children with their parent's name.
	Named, Wrapped bool
	// OtherKeys is set if an entry of a member has other keys than the target. RESTCONF's POST of a child looks so, but
	// so does a device's mistake.
	OtherKeys bool
	// Guessed is set if Wrapped rests on a guess at the key's name.
	Guessed bool
}

// Unwrap reads a value, which may be an array of pieces, into c. keys are those of the target's last step, with the
// names that the caller knows.
func (e *Edit) Unwrap(c *Content, t *jsontree.Tree, value jsontree.Node, keys []path.Key) {
	*c = Content{Nodes: c.Nodes[:0]}
	if value == jsontree.None {
		return
	}
	c.Named = len(e.Target) > 0 && c.addMembers(t, value, e.LastStep().Name)
	c.Wrapped = c.Named && !slices.ContainsFunc(c.Nodes, func(member jsontree.Node) bool { return !e.isTarget(c, t, member, keys) })
	if !c.Wrapped {
		c.Nodes = append(c.Nodes[:0], value)
	}
}

// addMembers reports whether a value has a member of some name or its annotation, and no other data.
func (c *Content) addMembers(t *jsontree.Tree, value jsontree.Node, name string) (found bool) {
	for piece := range t.Each(value) {
		if t.Kind(piece) != jsontree.Object {
			return false
		}
		for n := t.First(piece); n != jsontree.None; n = t.Next(n) {
			switch member := t.Name(n); {
			case path.Annotates(member):
				found = found || t.Nests(n) && hasName(member[1:], name)
			case hasName(member, name):
				c.Nodes, found = append(c.Nodes, n), true
			default:
				return false
			}
		}
	}
	return found
}

// hasName leaves the module out, because a path may use a module's prefix where the value uses its name.
func hasName(member, name string) bool {
	_, own := path.SplitName(member)
	return own == name
}

// isTarget tells the target from a child that has its name, and notes in c what the keys say.
func (e *Edit) isTarget(c *Content, t *jsontree.Tree, member jsontree.Node, keys []path.Key) bool {
	module, name := path.SplitName(t.Name(member))
	target := e.Node().Node
	if target == nil {
		if e.Operation.Clears() || len(keys) == 0 { // Only keys tell a POST, and that drops nothing.
			return true
		}
		entries, others := countEntries(t, member, keys, nil)
		if c.OtherKeys = c.OtherKeys || others > 0; others == 0 || others < entries {
			return true
		}
		c.Guessed = keys[0].Name == ""
		// In RFC 7951 a wrapper has a module and one entry, and a child from its parent's module has no module.
		return c.Guessed && module != "" && entries == 1
	}
	if module != "" && !e.Node().IsWritten(module) {
		return false
	}
	child := target.Child(module, name)
	if child == nil {
		return true
	}
	if child.Kind == schema.List {
		if _, others := countEntries(t, member, keys, target); others > 0 {
			c.OtherKeys = true
			return false
		}
	}
	if asTarget, asChild := misfits(t, member, target), misfits(t, member, child); asTarget != asChild {
		return asTarget < asChild
	}
	switch kind, first := t.Kind(member), t.First(member); {
	case target.Kind == schema.Container && child.Kind == schema.List && kind == jsontree.Array:
		return first == jsontree.None || t.Kind(first) != jsontree.Object
	case target.Kind == schema.List && child.Kind == schema.Container && kind == jsontree.Object:
		return len(EntryKeys(t, member, target)) > 0
	}
	return true // It could be either, and then RFC 8072 demands the target.
}

// countEntries counts a member's entries, and those of them that have other keys than these.
func countEntries(t *jsontree.Tree, member jsontree.Node, keys []path.Key, list *schema.Node) (entries, others int) {
	for entry := range t.Each(member) {
		if entries++; HasOtherKeys(t, entry, keys, list) {
			others++
		}
	}
	return entries, others
}

// misfits counts the values in n that the schema lacks, if n is taken for that node.
func misfits(t *jsontree.Tree, n jsontree.Node, as *schema.Node) (count int) {
	kind := t.Kind(n)
	switch {
	case as != nil && as.Kind == schema.AnyData:
		return 0
	case as == nil, kind != jsontree.Array && (kind == jsontree.Object) == (&SchemaNode{Node: as}).IsLeaf():
		count, as = 1, nil
	}
	for member := t.First(n); member != jsontree.None; member = t.Next(member) {
		if kind == jsontree.Array || as == nil {
			count += misfits(t, member, as)
		} else if name := t.Name(member); !path.Annotates(name) {
			count += misfits(t, member, as.Child(path.SplitName(name)))
		}
	}
	return count
}
