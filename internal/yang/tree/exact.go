package tree

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file finds and makes the entries of a list that the schema has.

// namedKeys gives positional keys the names of the list's, if there are enough of those.
func namedKeys(names []string, keys []path.Key) []path.Key {
	if len(keys) == 0 || keys[0].Name != "" || len(keys) > len(names) {
		return keys
	}
	keys = slices.Clone(keys)
	for i := range keys {
		keys[i].Name = names[i]
	}
	return keys
}

// allKeys picks the list's keys out of some named values, in the list's order. It returns nil if one is missing.
func allKeys(list schema.Info, named []path.Key) []path.Key {
	var keys []path.Key
	for _, name := range list.Keys {
		value, ok := (&path.Step{Keys: named}).Key(name)
		if !ok {
			return nil
		}
		keys = append(keys, path.Key{Name: name, Value: value})
	}
	return keys
}

// exactID is the segment of the entry with these keys, in whichever spelling.
func exactID(list schema.Info, keys []path.Key) string {
	keys = slices.Clone(keys)
	for i := range keys {
		keys[i].Value = list.Canonical(i, keys[i].Value)
	}
	return entryID(keys)
}

// writtenKeys returns the values of those key leaves that an entry in a value has.
func writtenKeys(list schema.Info, entry value) (keys []path.Key) {
	for member := range entry.children() {
		if len(keys) == len(list.Keys) {
			break
		}
		module, name := member.name()
		i, raw := slices.Index(list.Keys, name), member.Raw(member.node)
		if i >= 0 && list.Node.Child(module, name) == list.Node.KeyLeaves[i] && raw != "null" && (!nests(raw) || isEmptyType(raw)) {
			keys = append(keys, path.Key{Name: name, Value: text(raw)})
		}
	}
	return keys
}

// differ reports whether two sets of named keys have different values for one of the list's keys.
func differ(list schema.Info, ours, theirs []path.Key) bool {
	return slices.ContainsFunc(ours, func(key path.Key) bool {
		i := slices.Index(list.Keys, key.Name)
		value, ok := (&path.Step{Keys: theirs}).Key(key.Name)
		return ok && i >= 0 && list.Canonical(i, value) != list.Canonical(i, key.Value)
	})
}

// matching yields the entries that a step names. Only all of the keys, and nothing else, name one without a search.
func (t *tree) matching(list *nodeRef, step path.Step) iter.Seq[*nodeRef] {
	return func(yield func(*nodeRef) bool) {
		if step.Position > 0 {
			if at, _ := t.entryNumber(list, step.Position); at != nil {
				yield(at)
			}
			return
		}
		named := namedKeys(list.Keys, step.Keys)
		if named[0].Name == "" {
			t.fail("the path has %d keys for the list %q, which has %d", len(named), list.name, len(list.Keys))
			return
		}
		if keys := allKeys(list.info, named); keys != nil {
			if at := t.entryAt(list, exactID(list.info, keys)); at.node != nil && (len(named) == len(keys) || t.hasLeaves(at, named)) {
				yield(at)
			}
			return
		}
		for at := range t.entries(list) {
			if t.hasLeaves(at, named) && !yield(at) {
				return
			}
		}
	}
}

func (t *tree) hasLeaves(entry *nodeRef, named []path.Key) bool {
	return !slices.ContainsFunc(named, func(key path.Key) bool {
		c := t.child(entry, "", key.Name)
		i := entry.Leaves.find(c)
		return i < 0 || c.compared(entry.Leaves[i].value) != c.Canonical(0, key.Value)
	})
}

// exactEntry finds the one entry that a step names. If there is none, it makes one if create is set.
func (t *tree) exactEntry(list *nodeRef, step path.Step, create bool) (found *nodeRef) {
	for at := range t.matching(list, step) {
		if found != nil {
			t.fail("several entries of the list %q have these keys, which are not all of its own", list.name)
			return nil
		}
		found = at
	}
	if found != nil || !create || t.err != nil {
		return found
	}
	if step.Position > 0 {
		if _, count := t.entryNumber(list, step.Position); list.Keys == nil && step.Position == count+1 {
			return t.appendEntry(list)
		}
		t.fail("no entry of %q is cached at position %d", list.name, step.Position)
		return nil
	}
	return t.entryWithKeys(list, namedKeys(list.Keys, step.Keys))
}

// entryWithKeys finds or makes the entry whose keys are among some named values.
func (t *tree) entryWithKeys(list *nodeRef, named []path.Key) *nodeRef {
	keys := allKeys(list.info, named)
	switch {
	case list.Keys == nil:
		t.fail("the list %q has no keys, so only a position names a new entry", list.name)
		return nil
	case keys == nil:
		t.failWithoutKeys(list.name, list.Keys)
		return nil
	case hasLongKey(keys):
		t.failAsTooLong(list.name)
		return nil
	}
	at := t.entryAt(list, exactID(list.info, keys))
	if at.node == nil {
		at.node = new(node)
		for i, key := range keys {
			at.Leaves = append(at.Leaves, leaf{name: key.Name, value: encode(list.info.Node.KeyLeaves[i], key.Value)})
		}
		t.addEntry(list, at)
	}
	return at
}

// encode gives the JSON for a key or a leaf-list's entry that a path spells.
func encode(n *schema.Node, value string) string {
	spelling, isString := n.Encoding(value)
	if isString {
		return quote(spelling)
	}
	return spelling
}

func (t *tree) failWithoutKeys(list string, keys []string) {
	t.fail("an entry of the list %q lacks its keys, %s", list, strings.Join(keys, ","))
}

// appendEntry makes an entry that no keys name.
func (t *tree) appendEntry(list *nodeRef) *nodeRef {
	list.Serial++
	at := t.entryAt(list, fmt.Sprintf("#%010d", list.Serial))
	at.node = new(node)
	t.save(list)
	t.addEntry(list, at)
	return at
}

func (t *tree) addEntry(list, at *nodeRef) {
	if list.Ordered {
		t.link(list, at, list.Prev)
	} else {
		t.save(at)
	}
}

func (t *tree) dropEntry(list, at *nodeRef) {
	if t.rows.Drop(at.key); list.Ordered {
		t.unlink(list, at)
	}
}

// mergeExactEntries merges the entries in a value into their list, and puts them at a place.
func (t *tree) mergeExactEntries(list *nodeRef, v value, to place) {
	var anchor string
	if to.where != "" {
		anchor = t.anchor(list, to)
	}
	taken, cached := newTally(), t.restatedEntries(list)
	for entry := range v.objects() {
		var at *nodeRef
		if list.Keys == nil {
			at = t.appendEntry(list)
		} else if at = t.entryWithKeys(list, writtenKeys(list.info, entry)); at != nil && taken.add(at.key) > 1 {
			t.fail("two entries of the list %q have the same keys", list.name)
		}
		if t.err != nil {
			return
		}
		if len(at.Leaves) == len(list.Keys) && !slices.ContainsFunc(at.Leaves, isAnnotated) {
			at.Leaves = nil // The value has the keys too, in the device's order.
		}
		if t.merge(at, entry); to.where != "" {
			anchor = t.moveAfter(list, at, anchor)
		}
		if len(cached) == 0 {
			continue
		}
		if content := t.contentOf(at); cached[content] > 0 {
			cached[content]--
			list.Serial--
			t.dropEntry(list, at)
		}
	}
}

func isAnnotated(one leaf) bool { return one.annotation != "" }

// restatedEntries counts the entries of a list without keys by their content, if the edit states the device's data
// again. Otherwise each periodic update would add them all once more.
func (t *tree) restatedEntries(list *nodeRef) map[[sha256.Size]byte]int {
	if !t.restates || list.Keys != nil {
		return nil
	}
	counts := map[[sha256.Size]byte]int{}
	for at := range t.entries(list) {
		counts[t.contentOf(at)]++
	}
	return counts
}

func (t *tree) contentOf(at *nodeRef) [sha256.Size]byte {
	return contentHash(jsontree.View(t.render(at)))
}
