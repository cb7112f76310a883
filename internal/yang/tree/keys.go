package tree

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file says which leaves tell a list's entries apart for a reader, who sees no segments. Without a schema, two
// entries may have the same id. So that nobody has to search for that, the list's row notes when it may have happened.

// keyNames returns the names of a list's keys, or a guess. It is nil for a list that the schema has without keys.
func (t *tree) keyNames(list *nodeRef) []string {
	if list.Exact {
		return list.Keys
	}
	if own := t.listKeys(list); own != nil {
		return own
	}
	return []string{t.positionalName(list)}
}

// positionalName is the likeliest name of a list's single key.
func (t *tree) positionalName(list *nodeRef) string {
	if own := t.listKeys(list); len(own) == 1 {
		return own[0]
	}
	return cmp.Or(schema.GuessKey(func(name string) bool { return slices.Contains(list.KeySchemes, name) }), schema.LikeliestKey)
}

// leavesAsRead adds a leaf for the key of an entry that was made for a positional key, and has none for it.
func (t *tree) leavesAsRead(at, list *nodeRef) leaves {
	if at.Key == nil {
		return at.Leaves
	}
	name := t.positionalName(list)
	isSure := slices.Contains(list.KeySchemes, name) && !slices.Contains(list.KeySchemes, name+weakGuess)
	if at.Leaves.index("", name) >= 0 || !isSure && at.likelyKey() != "" {
		return at.Leaves
	}
	return append(leaves{{name: name, value: quote(*at.Key)}}, at.Leaves...)
}

// likelyKey names the leaf that seems to hold the positional key for which an entry was made, if one does.
func (at *nodeRef) likelyKey() string {
	if at.Key != nil {
		for _, one := range at.Leaves.keys([]path.Key{{Value: *at.Key}}) {
			return one.name
		}
	}
	return ""
}

// keyLeaves returns an entry's keys, and the segment that they spell. They are nil if one is missing.
func (t *tree) keyLeaves(entry *nodeRef) (keys []Leaf, id string) {
	all, list := t.leavesAsRead(entry, entry.list), entry.list
	for _, name := range t.keyNames(list) {
		i := slices.IndexFunc(all, func(one leaf) bool { return one.name == name && ownModule(one.module, entry) == "" })
		if i < 0 || all[i].value == "null" || nests(all[i].value) && (!list.Exact || !edit.IsEmpty(all[i].value)) {
			return nil, ""
		}
		keys = append(keys, Leaf{Name: name, Value: all[i].value})
	}
	if own := segment(list, entry); list.Exact && own[0] == '=' {
		return keys, own
	} else if list.Exact {
		return nil, ""
	}
	var values []path.Key
	for _, key := range keys {
		values = append(values, path.Key{Value: key.Text()})
	}
	return keys, entryID(values)
}

// segmentsAreKeys reports whether the keys of each of a list's entries spell its segment, and so no other entry's.
func (t *tree) segmentsAreKeys(list *nodeRef) bool {
	own := strings.Join(t.keyNames(list), ",")
	return list.Exact || !slices.ContainsFunc(list.KeySchemes, func(scheme string) bool {
		return scheme != byUnnamedKeys && strings.TrimSuffix(scheme, weakGuess) != own
	})
}

// noteStrayKeys keeps segmentsAreKeys true to a node that has just been saved.
func (t *tree) noteStrayKeys(at *nodeRef) {
	if list := at.list; list != nil && !list.Exact && t.segmentsAreKeys(list) {
		if _, id := t.keyLeaves(at); id != segment(list, at) {
			t.recordKeyScheme(list, strayKeys)
		}
	}
}

// learnKeys changes what a list's row says of its keys. Its entries so far were not made for other names.
func (t *tree) learnKeys(list *nodeRef, change func()) {
	names := t.keyNames(list)
	if change(); !slices.Equal(names, t.keyNames(list)) && t.segmentsAreKeys(list) && t.holdsData(list) {
		list.KeySchemes = append(list.KeySchemes, strayKeys)
	}
	t.save(list)
}
