package tree

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// An entry's segment is the values of the keys by which it was first named, so any spelling of
// those keys finds it at once. Without a schema, the first naming may be a guess that a later target
// doesn't share. Only then is the list searched.

// The namings that aren't a list of key names.
const (
	byPosition = "="
	byContent  = "#"
	// byLaterName is by a name that is not the entry's first leaf, and so may not be its key.
	byLaterName = "name?"
)

func names(keys []path.Key) []string {
	all := make([]string, len(keys))
	for i, key := range keys {
		all[i] = key.Name
	}
	return all
}

func naming(keys []path.Key) string {
	if keys[0].Name == "" {
		return byPosition
	}
	return strings.Join(names(keys), ",")
}

func entryID(keys []path.Key) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = url.QueryEscape(key.Value)
	}
	return "=" + strings.Join(values, ",")
}

// keys returns the leaves that hold these keys, or nil if there are none with those values.
// Keys without names are id, else name, else the first leaves, where devices write them.
func (l leaves) keys(keys []path.Key) leaves {
	candidates := [][]string{names(keys)}
	if naming(keys) == byPosition {
		candidates = [][]string{{"id"}, {"name"}, l.firstNames(len(keys))}
	}
	for _, candidate := range candidates {
		if found := l.named(candidate); len(found) == len(keys) && entryID(found) == entryID(keys) {
			return slices.DeleteFunc(slices.Clone(l), func(one leaf) bool { return !slices.Contains(candidate, one.name) })
		}
	}
	return nil
}

// firstNames is empty for an entry with an id, which needs no such guess.
func (l leaves) firstNames(n int) []string {
	if n == 1 && l.index("", "id") >= 0 {
		return nil
	}
	var first []string
	for _, one := range l[:min(n, len(l))] {
		first = append(first, one.name)
	}
	return first
}

// named returns these leaves as keys, or nil if one is missing.
func (l leaves) named(names []string) []path.Key {
	var keys []path.Key
	for _, name := range names {
		value, ok := l.text(name)
		if !ok {
			return nil
		}
		keys = append(keys, path.Key{Name: name, Value: value})
	}
	return keys
}

// contradict reports whether these are the leaves of another entry than the keys name.
func (l leaves) contradict(keys []path.Key) bool {
	return l.keys(keys) == nil && slices.ContainsFunc(keys, func(key path.Key) bool {
		if key.Name == "" && len(keys) == 1 {
			key.Name = "id"
		}
		value, ok := l.text(key.Name)
		return ok && value != key.Value
	})
}

func (t *tree) listKeys(list *place) []string {
	if given := t.keys.Of(list.module, list.name); given != nil || list.node == nil {
		return given
	}
	return list.Keys
}

// asList gives a target's keys the names and the order of the list's own, if they are those.
func (t *tree) asList(list *place, keys []path.Key) []path.Key {
	own := t.listKeys(list)
	if len(own) != len(keys) {
		return keys
	}
	step, ordered := path.Step{Keys: keys}, make([]path.Key, len(own))
	for i, name := range own {
		value, ok := step.Key(name)
		if step.Positional() {
			value = keys[i].Value
		} else if !ok {
			return keys
		}
		ordered[i] = path.Key{Name: name, Value: value}
	}
	return ordered
}

// entry finds the entry with these keys. Unless it makes a missing one, it may return nil.
func (t *tree) entry(list *place, keys []path.Key, create bool) *place {
	keys = t.asList(list, keys)
	by, key := naming(keys), list.key+entryID(keys)
	at := t.load(key+"/", list.name, list.module)
	// An entry that a target made without key names may lack their leaves.
	unnamed := at.node != nil && (at.Key != nil || len(keys) > 1) && !at.Leaves.contradict(keys)
	if unnamed || at.node != nil && (by == byPosition || at.Leaves.keys(keys) != nil) {
		return at
	}
	if found := t.search(list, keys); found != nil {
		at = found
	} else if at.node != nil { // an entry of another naming has the segment
		at = t.load(key+";"+url.QueryEscape(by)+"/", list.name, list.module)
	}
	if !create {
		return present(at)
	}
	if by != byPosition {
		t.noteNaming(list, by)
	}
	if at.node == nil {
		at.node = new(node)
		for _, key := range keys {
			if key.Name != "" {
				at.Leaves.merge(leaf{name: key.Name, value: quote(key.Value)})
			} else if len(keys) == 1 {
				at.Key = &key.Value
			}
		}
		t.save(at)
	}
	return at
}

func present(at *place) *place {
	if at.node == nil {
		return nil
	}
	return at
}

func (t *tree) noteNaming(list *place, by string) {
	if !slices.Contains(list.NamedBy, by) {
		list.NamedBy = append(list.NamedBy, by)
		t.save(list)
	}
}

// search looks for an entry by its leaves, if the list has any that were named in another way.
func (t *tree) search(list *place, keys []path.Key) *place {
	by := naming(keys)
	alike := func(other string) bool {
		return other == by || other == byLaterName && by == "name" || by == byPosition && len(keys) == 1 && (other == "id" || other == "name")
	}
	if !slices.ContainsFunc(list.NamedBy, func(other string) bool { return !alike(other) }) {
		return nil
	}
	if t.searched[list.key+by] == nil {
		index := map[string][]string{}
		for key, value := range Children(t.rows, list.key) {
			if entry := t.decode(key, value, "", ""); entry.node != nil {
				own := names(keys)
				if by == byPosition {
					own = entry.Leaves.firstNames(len(keys))
				}
				if found := entry.Leaves.named(own); found != nil {
					index[entryID(found)] = append(index[entryID(found)], key)
				}
			}
		}
		t.searched[list.key+by] = index
	}
	found := t.searched[list.key+by][entryID(keys)]
	if len(found) > 1 {
		t.fail("%d entries of the list %q have these keys: --list-keys can name all of them", len(found), list.name)
	}
	if len(found) != 1 {
		return nil
	}
	return present(t.load(found[0], list.name, list.module))
}

// keysIn returns the keys of an entry in a value: the list's, else id, else name.
func (t *tree) keysIn(list *place, entry leaves) []path.Key {
	own := t.listKeys(list)
	if own == nil {
		if keys := entry.named([]string{"id"}); keys != nil {
			return keys
		}
		return entry.named([]string{"name"})
	}
	keys := entry.named(own)
	if keys == nil {
		t.fail("an entry of the list %q lacks its keys, %s", list.name, strings.Join(own, ","))
	}
	return keys
}

// entryFor makes room for an entry in a value. One without keys is known by its content, so that a repeat adds nothing.
func (t *tree) entryFor(list *place, entry value) *place {
	written := entry.leaves()
	if keys := t.keysIn(list, written); keys != nil {
		at := t.entry(list, keys, true)
		if naming(keys) == "name" && written[0].name != "name" && t.listKeys(list) == nil {
			t.noteNaming(list, byLaterName)
		}
		if len(at.Leaves) == len(at.Leaves.keys(keys)) { // it has only keys, and the value brings those in the device's order
			at.Leaves = nil
		}
		return at
	}
	t.noteNaming(list, byContent)
	content := jsontext.Value(entry.Raw(entry.node))
	_ = content.Canonicalize(jsontext.CanonicalizeRawInts(false)) // or it stays as it was written
	at := t.load(fmt.Sprintf("%s#%.12x/", list.key, sha256.Sum256(content)), list.name, list.module)
	if at.node == nil {
		at.node = new(node)
	}
	return at
}
