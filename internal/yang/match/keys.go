package match

import (
	"encoding/binary"
	"math/bits"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// keySet has bit i set when the value of a shape's key number i is known.
type keySet uint32

func (s *shape) allKeys() keySet { return 1<<len(s.names) - 1 }

// fromStep puts the step's keys into values, in the shape's order. A step with only some of the shape's keys,
// or none, stands for several entries. ok is false if the two can't be compared.
func (s *shape) fromStep(step *path.Step, values []string) (known keySet, ok bool) {
	if len(step.Keys) == 0 {
		return 0, true
	}
	if s.names[0] == "" || step.Positional() {
		if len(step.Keys) != len(s.names) {
			return 0, false
		}
		for i := range step.Keys {
			values[i] = step.Keys[i].Value
		}
		return s.allKeys(), true
	}
	for i, name := range s.names {
		if value, ok := step.Key(name); ok {
			values[i], known = value, known|1<<i
		}
	}
	return known, known == s.allKeys() || bits.OnesCount32(uint32(known)) == len(step.Keys)
}

// fromEntry adds the keys that a list entry in a value holds.
// It reports false if the entry contradicts the target, and so is not the entry that the target names.
func (s *shape) fromEntry(at *place, values []string, known keySet) (keySet, bool) {
	for i, name := range s.names {
		inTarget := known&(1<<i) != 0
		if name == "" && inTarget {
			name = at.step.Keys[i].Name
		}
		leaf := jsontree.None
		switch {
		case name != "":
			leaf = keyLeaf(at.tree, at.node, name)
		case len(s.names) == 1 && (!inTarget || at.several):
			// Only a guess, so it doesn't overrule the target about a lone entry.
			leaf = onlyKey(at.tree, at.node)
		}
		if leaf == jsontree.None {
			continue
		}
		value := at.tree.Text(leaf)
		if !inTarget {
			values[i], known = value, known|1<<i
		} else if value != values[i] && (at.several || !sameKey(value, values[i])) {
			return known, false
		}
	}
	return known, true
}

// sameKey compares a key in a value with the same key in the target, where an identity may lack its module.
func sameKey(a, b string) bool {
	_, localA := path.SplitName(a)
	_, localB := path.SplitName(b)
	return a == b || localA == b || a == localB
}

// keyedOtherwise reports whether a filter's one positional key is an entry's first leaf, when neither id nor name was it.
func (s *shape) keyedOtherwise(t *jsontree.Tree, entry jsontree.Node) bool {
	first := t.First(entry)
	return len(s.names) == 1 && s.names[0] == "" && first != jsontree.None && keyLeaf(t, entry, "id") == jsontree.None &&
		s.entries.get(t.Text(first)) != nil
}

// onlyKey returns the key of an entry whose list is taken to have one: id, else name, or a leaf-list's own value.
func onlyKey(t *jsontree.Tree, entry jsontree.Node) jsontree.Node {
	if isLeaf(t, entry) {
		return entry
	}
	if id := keyLeaf(t, entry, "id"); id != jsontree.None {
		return id
	}
	return keyLeaf(t, entry, "name")
}

// keyLeaf returns the entry's leaf with that name, or None. One without a module comes first, as the other
// is then another module's addition. A key that is given twice, with two values, is no key.
func keyLeaf(t *jsontree.Tree, entry jsontree.Node, name string) jsontree.Node {
	if t.Kind(entry) != jsontree.Object {
		return jsontree.None
	}
	found, plain, ambiguous := jsontree.None, false, false
	for n := t.First(entry); n != jsontree.None; n = t.Next(n) {
		module, local := path.SplitName(t.Name(n))
		switch {
		case local != name || !isLeaf(t, n) || plain && module != "":
		case found == jsontree.None || !plain && module == "":
			found, plain, ambiguous = n, module == "", false
		case t.Text(n) != t.Text(found):
			ambiguous = true
		}
	}
	if ambiguous {
		return jsontree.None
	}
	return found
}

func isLeaf(t *jsontree.Tree, n jsontree.Node) bool {
	kind := t.Kind(n)
	return kind == jsontree.String || kind == jsontree.Literal
}

// agrees reports whether an indexed entry has the values that are known.
func (n *node) agrees(values []string, known keySet) bool {
	for i, key := range n.keyed.Keys {
		if known&(1<<i) != 0 && key.Value != values[i] {
			return false
		}
	}
	return true
}

// joinKeys returns one string for a shape's values. It is valid while *buffer is not used again.
func joinKeys(buffer *[]byte, values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	joined := (*buffer)[:0]
	for _, value := range values {
		joined = append(binary.AppendUvarint(joined, uint64(len(value))), value...)
	}
	*buffer = joined
	return jsontree.View(joined)
}
