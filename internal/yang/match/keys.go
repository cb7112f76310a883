package match

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// keySet has bit i set when the value of key number i of a key group is known.
type keySet uint32

func (g *keyGroup) allKeys() keySet { return 1<<len(g.names) - 1 }

// namesOnlyKeys reports whether the group is known to pick entries by nothing but their keys.
func (g *keyGroup) namesOnlyKeys() bool {
	for i, name := range g.names {
		if g.any&(1<<i) == 0 && name != path.OwnValue && !slices.Contains(g.listKeys, name) {
			return false
		}
	}
	return true
}

// inputKeys gathers an input's values for the keys of a group, in the group's order.
type inputKeys struct {
	values []string
	known  keySet
	// guessed is set if a value may belong to another key.
	guessed bool
}

// fromStep takes the step's key values. A step with only some of the group's keys, or none, stands for several
// entries. It reports false if the step's keys can't be compared with the group's.
func (k *inputKeys) fromStep(g *keyGroup, step *path.Step) bool {
	switch unnamed := g.names[0] == ""; {
	case len(step.Keys) == 0 || g.any == g.allKeys():
	case unnamed || step.Positional():
		k.guessed = unnamed != step.Positional() && step.Keys[0].Name != path.OwnValue
		if len(step.Keys) != len(g.names) || k.guessed && g.list != nil {
			return false
		}
		for i := range step.Keys {
			k.values[i] = step.Keys[i].Value
		}
		k.known = g.allKeys()
	default:
		for i, name := range g.names {
			if value, ok := step.Key(name); ok {
				k.values[i], k.known = value, k.known|1<<i
			}
		}
		if k.known|g.any != g.allKeys() && bits.OnesCount32(uint32(k.known)) != len(step.Keys) && !g.sharesKeysWith(step) {
			return false
		}
	}
	for rest := g.any; rest != 0; rest &= rest - 1 {
		k.values[bits.TrailingZeros32(uint32(rest))] = anyValue
	}
	k.known |= g.any
	return true
}

// anyValue is the text of a key that takes every value. The group says which keys do.
const anyValue = "*"

// sharesKeysWith reports whether the group and the step each name a part of the list's keys.
func (g *keyGroup) sharesKeysWith(step *path.Step) bool {
	return g.namesOnlyKeys() &&
		!slices.ContainsFunc(step.Keys, func(key path.Key) bool { return !slices.Contains(g.listKeys, key.Name) })
}

// fromEntry adds the keys that a list entry in a value holds.
// It reports false if the entry contradicts the target, and so is not the entry that the target names.
func (k *inputKeys) fromEntry(g *keyGroup, in *input) bool {
	t := in.tree
	for i, name := range g.names {
		inTarget := k.known&(1<<i) != 0
		if name == "" && inTarget {
			name = in.step.Keys[i].Name
		}
		// A guessed key may tell several entries apart, but must not contradict the target if there is only one.
		mayGuess := name == "" && g.list == nil && len(g.names) == 1 && (!inTarget || in.hasSiblings)
		leaf := jsontree.None
		switch {
		case g.any&(1<<i) != 0:
		case (mayGuess || name == path.OwnValue) && edit.IsLeaf(t, in.value):
			leaf = in.value
		case mayGuess:
			leaf, k.guessed = guessKey(t, in.value), true
		case name != "":
			leaf = edit.KeyLeaf(t, in.value, name, g.list)
		}
		if leaf == jsontree.None {
			continue
		}
		value := edit.Canonical(g.list, name, edit.KeyText(t, leaf))
		if !inTarget {
			k.values[i], k.known = value, k.known|1<<i
		} else if value != k.values[i] && (in.hasSiblings || !edit.SameKey(value, k.values[i], g.list)) {
			return false
		}
	}
	return true
}

// agreeWith reports whether the entry with this key from joinKeys has all the values that are known. Some are not.
func (k *inputKeys) agreeWith(joined string) bool {
	for i := 0; k.known>>i != 0; i++ {
		size, start := binary.Uvarint([]byte(joined[:min(len(joined), binary.MaxVarintLen32)]))
		end := start + int(size)
		if k.known&(1<<i) != 0 && joined[start:end] != k.values[i] {
			return false
		}
		joined = joined[end:]
	}
	return true
}

// keyedByFirstLeaf reports whether an entry's first leaf has the value of a filter's only key, and the guess was not
// the likeliest one. That suggests that the guess is wrong, so the caller counts a key mismatch.
func (g *keyGroup) keyedByFirstLeaf(t *jsontree.Tree, entry jsontree.Node) bool {
	first := t.First(entry)
	return first != jsontree.None && edit.KeyLeaf(t, entry, schema.LikeliestKey, nil) == jsontree.None && g.entries.get(t.Text(first)) != nil
}

// guessKey returns the likely key of an entry whose list has a single one, or None.
func guessKey(t *jsontree.Tree, entry jsontree.Node) (leaf jsontree.Node) {
	schema.GuessKey(func(name string) bool {
		leaf = edit.KeyLeaf(t, entry, name, nil)
		return leaf != jsontree.None
	})
	return leaf
}

// areCanonical reports whether canonicalize is sure to leave named keys as they are.
func areCanonical(keys []path.Key, list *schema.Node) bool {
	return len(keys) == 0 || len(keys) == 1 && list.Kind == schema.List && schema.IsPlainNumber(keys[0].Value)
}

// canonicalize gives keys the names and the spelling by which they are compared.
func canonicalize(keys []path.Key, list *schema.Node, names []string) {
	if edit.NameKeys(keys, names); len(keys) == 1 && list != nil && list.Kind == schema.LeafList {
		keys[0].Name = path.OwnValue
	}
	for i := range keys {
		if key := &keys[i]; !key.Any {
			key.Value = edit.Canonical(list, key.Name, key.Value)
		}
	}
}

// entryKey is the key under which a group holds a filter's step.
func entryKey(keys []path.Key) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = key.Value
	}
	return joinKeys(new([]byte), values)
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
