package match

import (
	"encoding/binary"
	"math/bits"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// keySet has bit i set when the value of key number i of a key group is known.
type keySet uint32

func (s *keyGroup) allKeys() keySet { return 1<<len(s.names) - 1 }

// fromStep puts the step's key values into values, in the group's order. A step with only some of the group's keys,
// or none, stands for several entries. ok is false if the step's keys can't be compared with the group's.
func (s *keyGroup) fromStep(step *path.Step, values []string) (known keySet, ok bool) {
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
func (s *keyGroup) fromEntry(in *input, values []string, known keySet) (keySet, bool) {
	for i, name := range s.names {
		inTarget := known&(1<<i) != 0
		if name == "" && inTarget {
			name = in.step.Keys[i].Name
		}
		leaf := jsontree.None
		switch {
		case name != "":
			leaf = keyLeaf(in.tree, in.node, name)
		case len(s.names) == 1 && (!inTarget || in.hasSiblings):
			// A guessed key may tell several entries apart, but must not contradict the target if there is only one.
			leaf = guessKey(in.tree, in.node)
		}
		if leaf == jsontree.None {
			continue
		}
		value := in.tree.Text(leaf)
		if !inTarget {
			values[i], known = value, known|1<<i
		} else if value != values[i] && (in.hasSiblings || !sameKey(value, values[i])) {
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

// keyedByFirstLeaf reports whether the entry has no id, and its first leaf has the value of a filter's only
// positional key. That suggests that guessKey chose the wrong leaf, so the caller counts a key mismatch.
func (s *keyGroup) keyedByFirstLeaf(t *jsontree.Tree, entry jsontree.Node) bool {
	first := t.First(entry)
	return len(s.names) == 1 && s.names[0] == "" && first != jsontree.None && keyLeaf(t, entry, "id") == jsontree.None &&
		s.entries.get(t.Text(first)) != nil
}

// guessKey returns the likely key of an entry whose list has a single one: id, else name, or a leaf-list's own value.
func guessKey(t *jsontree.Tree, entry jsontree.Node) jsontree.Node {
	if isLeaf(t, entry) {
		return entry
	}
	if id := keyLeaf(t, entry, "id"); id != jsontree.None {
		return id
	}
	return keyLeaf(t, entry, "name")
}

// keyLeaf returns the entry's leaf with that name, or None. A leaf without a module is preferred, because one with a
// module is then an augmentation. A leaf that occurs twice with different values is not a key.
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

// hasKeyValues reports whether the step that leads to n has all the key values that are known.
func (n *node) hasKeyValues(values []string, known keySet) bool {
	for i, key := range n.keyedStep.Keys {
		if known&(1<<i) != 0 && key.Value != values[i] {
			return false
		}
	}
	return true
}

// joinKeys makes one map key from key values. The result is valid until *buffer is used again.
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
