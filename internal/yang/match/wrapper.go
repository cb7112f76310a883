package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// isWrapper reports whether n is an object with nothing but the target in it.
func (e *edit) isWrapper(n jsontree.Node) bool {
	t := e.tree
	if t.Kind(n) != jsontree.Object {
		return false
	}
	wraps := false
	for member := t.First(n); member != jsontree.None; member = t.Next(member) {
		if name := t.Name(member); path.Annotates(name) {
			continue
		} else if wraps = e.path[len(e.path)-1].Wraps(name) && e.isTarget(member); !wraps {
			return false
		}
	}
	return wraps
}

// isTarget reports whether a member with the target's name is the target, and not a child that has the same name.
func (e *edit) isTarget(member jsontree.Node) bool {
	module, name := path.SplitName(e.tree.Name(member))
	target := e.place().node
	if target == nil {
		return e.clears || !e.seemsNested(member, module != "")
	}
	if module != "" && module != target.Module.Name && e.place().parent.Child(module, name) != target {
		return false
	}
	child := target.Child(module, name)
	if child == nil {
		return true
	}
	if child.Kind == schema.List && allEntries(e.tree, member, e.hasOtherKeys) {
		return false
	}
	// If the member could be either, it is the target, as RFC 8072 demands.
	return misfits(e.tree, member, target) <= misfits(e.tree, member, child)
}

// seemsNested guesses whether a member holds entries of a list that lies inside the target and has its name.
func (e *edit) seemsNested(member jsontree.Node, qualified bool) bool {
	t, keys := e.tree, e.target().Keys
	if len(keys) != 1 || keys[0].Name != "" {
		return allEntries(t, member, e.hasOtherKeys)
	}
	// Only the likeliest of the guesses is sure enough to speak against a wrapper.
	likeliest, entries := likeliestKey(), 0
	nested := allEntries(t, member, func(entry jsontree.Node) bool {
		entries++
		return keyLeaf(t, entry, likeliest, nil) != jsontree.None && !hasLeafValue(t, entry, keys[0].Value)
	})
	if nested {
		e.flags |= flagGuessedWrapper
	}
	// In RFC 7951 a wrapper has a module and one entry, and a child from its parent's module has no module.
	return nested && (!qualified || entries > 1)
}

func (e *edit) hasOtherKeys(entry jsontree.Node) bool {
	list := e.place().node
	return slices.ContainsFunc(e.target().Keys, func(key path.Key) bool {
		leaf := keyLeaf(e.tree, entry, key.Name, list)
		return leaf != jsontree.None && !sameKey(canonical(list, key.Name, keyText(e.tree, leaf)), key.Value, list)
	})
}

func hasLeafValue(t *jsontree.Tree, entry jsontree.Node, value string) bool {
	for n := t.First(entry); n != jsontree.None; n = t.Next(n) {
		if isLeaf(t, n) && sameKey(t.Text(n), value, nil) {
			return true
		}
	}
	return false
}

// allEntries reports whether n is an entry that passes a test, or an array of one or more.
func allEntries(t *jsontree.Tree, n jsontree.Node, test func(entry jsontree.Node) bool) bool {
	if t.Kind(n) != jsontree.Array {
		return test(n)
	}
	for entry := t.First(n); entry != jsontree.None; entry = t.Next(entry) {
		if !allEntries(t, entry, test) {
			return false
		}
	}
	return t.First(n) != jsontree.None
}

// misfits counts the values in n that have no place in the schema, if n is taken for that node.
func misfits(t *jsontree.Tree, n jsontree.Node, as *schema.Node) (count int) {
	kind := t.Kind(n)
	switch {
	case as != nil && as.Kind == schema.AnyData:
		return 0
	case as == nil, kind != jsontree.Array && (kind == jsontree.Object) == (&place{node: as}).isLeaf():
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
