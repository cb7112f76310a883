package tree

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file finds and makes the entries of a list that the schema has.

// allKeys picks the list's keys out of some named values, in the list's order. It returns nil if one is missing.
func allKeys(names []string, named []path.Key) []path.Key {
	return keysNamed(names, (&path.Step{Keys: named}).Key)
}

func keysNamed(names []string, valueOf func(name string) (string, bool)) (keys []path.Key) {
	for _, name := range names {
		value, ok := valueOf(name)
		if !ok {
			return nil
		}
		keys = append(keys, path.Key{Name: name, Value: value})
	}
	return keys
}

// exactID is the segment of the entry with these keys, in whichever spelling.
func exactID(list *schema.Node, keys []path.Key) string {
	keys = slices.Clone(keys)
	for i, key := range keys {
		keys[i].Value = edit.Canonical(list, key.Name, key.Value)
	}
	return entryID(keys)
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
		named := edit.NameKeys(slices.Clone(step.Keys), list.Keys)
		if named[0].Name == "" {
			t.fail("the path has %d keys for the list %q, which has %d", len(named), list.name, len(list.Keys))
			return
		}
		if keys := allKeys(list.inSchema.Keys, named); keys != nil {
			if at := t.entryAt(list, exactID(list.inSchema, keys)); at.node != nil && (len(named) == len(keys) || t.hasLeaves(at, named)) {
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
		return i < 0 || c.compared(entry.Leaves[i].value) != c.Node.Canonical(key.Value)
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
	return t.entryWithKeys(list, edit.NameKeys(slices.Clone(step.Keys), list.Keys))
}

// entryWithKeys finds or makes the entry whose keys are among some named values.
func (t *tree) entryWithKeys(list *nodeRef, named []path.Key) *nodeRef {
	keys := allKeys(list.inSchema.Keys, named)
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
	at := t.entryAt(list, exactID(list.inSchema, keys))
	if at.node == nil {
		at.node = new(node)
		for i, key := range keys {
			at.Leaves = append(at.Leaves, leaf{name: key.Name, value: edit.Encode(list.inSchema.KeyLeaves[i], key.Value)})
		}
		t.addEntry(list, at)
	}
	return at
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
func (t *tree) mergeExactEntries(list *nodeRef, v value, to placement) {
	var anchor string
	if to.where != "" {
		anchor = t.anchor(list, to)
	}
	taken, cached := newTally(), t.restatedEntries(list)
	for entry := range v.objects() {
		var at *nodeRef
		if list.Keys == nil {
			at = t.appendEntry(list)
		} else if at = t.entryWithKeys(list, edit.EntryKeys(entry.Tree, entry.node, list.inSchema)); at != nil && taken.add(at.key) > 1 {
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
