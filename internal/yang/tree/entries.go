package tree

import (
	"crypto/sha256"
	"net/url"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// A key scheme is usually the key names joined by commas. These are the others. They are stored, so they can't
// change.
const (
	// byUnnamedKeys is for positional keys, as in cell=4.
	byUnnamedKeys = "="
	// byContent is for an entry without any known key, which is identified by a hash of its content.
	byContent = "#"
	// weakGuess follows a guess other than the likeliest that is not the entry's first leaf, and so may not be its key.
	weakGuess = "?"
	// strayKeys is no way to address an entry. It notes that some entry's key leaves may differ from its segment.
	strayKeys = "!"
)

// keyScheme returns the key scheme of an edit that uses these keys.
func keyScheme(keys []path.Key) string {
	if keys[0].Name == "" {
		return byUnnamedKeys
	}
	return strings.Join(path.KeyNames(keys), ",")
}

// entryID returns the segment of an entry's row key for these key values.
func entryID(keys []path.Key) string {
	if len(keys) == 1 {
		return "=" + url.QueryEscape(keys[0].Value)
	}
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = url.QueryEscape(key.Value)
	}
	return "=" + strings.Join(values, ",")
}

// keys returns the leaves that hold these keys, or nil if there are none with those values. For positional keys it
// tries the likely keys, and then the first leaves, because devices write an entry's keys first.
func (l leaves) keys(keys []path.Key) leaves {
	candidates := [][]string{path.KeyNames(keys)}
	if keyScheme(keys) == byUnnamedKeys {
		guess := schema.GuessKey(func(name string) bool {
			value, ok := l.text(name)
			return ok && value == keys[0].Value
		})
		candidates = [][]string{{guess}, l.firstNames(len(keys))}
	}
	for _, candidate := range candidates {
		if found := l.named(candidate); slices.EqualFunc(found, keys, func(a, b path.Key) bool { return a.Value == b.Value }) {
			return slices.DeleteFunc(slices.Clone(l), func(one leaf) bool { return !slices.Contains(candidate, one.name) })
		}
	}
	return nil
}

// firstNames returns the names of the first n leaves, as a guess at an entry's keys. It makes no guess at a single
// key if the entry has an id.
func (l leaves) firstNames(n int) []string {
	if n == 1 && l.index("", schema.LikeliestKey) >= 0 {
		return nil
	}
	var first []string
	for _, one := range l {
		if len(first) < n && one.name != ownAnnotations {
			first = append(first, one.name)
		}
	}
	return first
}

// named returns these leaves as keys, or nil if one is missing.
func (l leaves) named(names []string) []path.Key { return keysNamed(names, l.text) }

// contradict reports whether these leaves belong to a different entry from the one with these keys.
func (l leaves) contradict(keys []path.Key) bool {
	var first string
	if len(l) > 0 {
		first = l[0].name
	}
	return edit.Contradicts(keys, first, func(name, value string) (present, equal bool) {
		own, present := l.text(name)
		return present, present && own == value
	})
}

func (t *tree) listKeys(list *nodeRef) []string {
	if configured := t.model.ListKeys.Of(list.module, list.name); configured != nil || list.node == nil {
		return configured
	}
	return list.Keys
}

// inListOrder gives a target's keys the names and the order of the list's keys. Keys that don't correspond to the
// list's are returned unchanged.
func (t *tree) inListOrder(list *nodeRef, keys []path.Key) []path.Key {
	if own := t.listKeys(list); len(own) == len(keys) {
		if ordered := allKeys(own, edit.NameKeys(slices.Clone(keys), own)); ordered != nil {
			return ordered
		}
	}
	return keys
}

// entry finds the entry with these keys. If there is none, it makes one if create is set, and otherwise returns nil.
func (t *tree) entry(list *nodeRef, keys []path.Key, create bool) *nodeRef {
	keys = t.inListOrder(list, keys)
	scheme, id := keyScheme(keys), entryID(keys)
	at := t.entryAt(list, id)
	// An entry that was made for a target with positional keys may have no leaves for those keys.
	unnamed := at.node != nil && (at.Key != nil || len(keys) > 1) && !at.Leaves.contradict(keys)
	if unnamed || at.node != nil && (scheme == byUnnamedKeys || at.Leaves.keys(keys) != nil) {
		return at
	}
	if found := t.search(list, keys); found != nil {
		at = found
	} else if at.node != nil { // the row key is taken by an entry with another key scheme
		at = t.entryAt(list, id+";"+url.QueryEscape(scheme))
	}
	if at.node == nil && scheme == byUnnamedKeys && t.doubtsNewEntries && t.mayHaveEntry(list, keys) {
		t.failAsAmbiguous(list)
	}
	if !create {
		return existing(at)
	}
	if scheme != byUnnamedKeys {
		t.recordKeyScheme(list, scheme)
	}
	if at.node == nil {
		at.node, at.made = new(node), true
		for _, key := range keys {
			if key.Name != "" {
				at.Leaves = append(at.Leaves, leaf{name: key.Name, value: quote(key.Value)})
			} else if len(keys) == 1 {
				at.Key = &key.Value
			}
		}
		t.save(at)
	}
	return at
}

func existing(at *nodeRef) *nodeRef {
	if at.node == nil {
		return nil
	}
	return at
}

func (t *tree) recordKeyScheme(list *nodeRef, scheme string) {
	if !slices.Contains(list.KeySchemes, scheme) {
		t.learnKeys(list, func() { list.KeySchemes = append(list.KeySchemes, scheme) })
	}
}

// search looks for an entry by its leaves. If all entries were addressed with a compatible key scheme, the look-up by
// row key would have found it, so search returns nil at once.
func (t *tree) search(list *nodeRef, keys []path.Key) *nodeRef {
	scheme := keyScheme(keys)
	compatible := func(other string) bool {
		return other == scheme || other == scheme+weakGuess || other == strayKeys ||
			scheme == byUnnamedKeys && len(keys) == 1 && schema.IsLikelyKey(other)
	}
	if !slices.ContainsFunc(list.KeySchemes, func(other string) bool { return !compatible(other) }) {
		return nil
	}
	index := digest(list.key + scheme)
	if t.searched.Get(index) == nil {
		t.searched.Set(index, []byte{1})
		for key, value := range Children(t.rows, list.key) {
			if entry := t.decode(key, value, "", ""); entry.node != nil {
				own := path.KeyNames(keys)
				if scheme == byUnnamedKeys {
					own = entry.Leaves.firstNames(len(keys))
				}
				if found := entry.Leaves.named(own); found != nil {
					segment := key[len(list.key) : len(key)-1]
					t.searched.Set(indexPrefix(index, found)+segment, []byte(segment))
				}
			}
		}
	}
	prefix, count, found := indexPrefix(index, keys), 0, ""
	for key, segment := t.searched.Seek(prefix, prefix); segment != nil; key, segment = t.searched.Seek(key+"\x00", prefix) {
		count, found = count+1, string(segment)
	}
	if count > 1 {
		t.doubts.Ambiguous = t.doubts.Ambiguous || t.err == nil
		t.fail("%d entries of the list %q have these keys: --list-keys can name all of them", count, list.name)
	}
	if count != 1 {
		return nil
	}
	return existing(t.entryAt(list, found))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:16])
}

// indexPrefix starts the keys under which a list's index has the entries with these key values. Short values stay as
// they are, because an index that is written nearly in order is much quicker on disk.
func indexPrefix(index string, keys []path.Key) string {
	id := entryID(keys)
	if len(id) > 256 {
		id = "#" + digest(id)
	}
	return index + id + "/"
}

// keysOfEntry returns the keys of an entry in a value. They are the list's keys if those are known, else a guess.
func (t *tree) keysOfEntry(list *nodeRef, entry leaves) []path.Key {
	own := t.listKeys(list)
	if own == nil {
		if guess := schema.GuessKey(func(name string) bool { return entry.index("", name) >= 0 }); guess != "" {
			return entry.named([]string{guess})
		}
		return nil
	}
	keys := entry.named(own)
	if keys == nil {
		t.failWithoutKeys(list.name, own)
	}
	return keys
}

func hasLongKey(keys []path.Key) bool {
	return slices.ContainsFunc(keys, func(key path.Key) bool { return len(key.Value) > maxKeyBytes })
}
