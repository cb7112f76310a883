package tree

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// A key scheme is usually the key names joined by commas. These are the others. They are stored, so they can't
// change.
const (
	// byUnnamedKeys is for positional keys, as in cell=4.
	byUnnamedKeys = "="
	// byContent is for an entry without any known key, which is identified by a hash of its content.
	byContent = "#"
	// byLaterName is for a leaf "name" that is not the entry's first leaf, and so may not be its key.
	byLaterName = "name?"
)

func names(keys []path.Key) []string {
	all := make([]string, len(keys))
	for i, key := range keys {
		all[i] = key.Name
	}
	return all
}

// keyScheme returns the key scheme of an edit that uses these keys.
func keyScheme(keys []path.Key) string {
	if keys[0].Name == "" {
		return byUnnamedKeys
	}
	return strings.Join(names(keys), ",")
}

// entryID returns the segment of an entry's row key for these key values.
func entryID(keys []path.Key) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = url.QueryEscape(key.Value)
	}
	return "=" + strings.Join(values, ",")
}

// keys returns the leaves that hold these keys, or nil if there are none with those values. For positional keys it
// tries id, then name, and then the first leaves, because devices write an entry's keys first.
func (l leaves) keys(keys []path.Key) leaves {
	candidates := [][]string{names(keys)}
	if keyScheme(keys) == byUnnamedKeys {
		candidates = [][]string{{"id"}, {"name"}, l.firstNames(len(keys))}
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

// contradict reports whether these leaves belong to a different entry from the one with these keys.
func (l leaves) contradict(keys []path.Key) bool {
	return l.keys(keys) == nil && slices.ContainsFunc(keys, func(key path.Key) bool {
		if key.Name == "" && len(keys) == 1 {
			key.Name = "id"
		}
		value, ok := l.text(key.Name)
		return ok && value != key.Value
	})
}

func (t *tree) listKeys(list *nodeRef) []string {
	if configured := t.keys.Of(list.module, list.name); configured != nil || list.node == nil {
		return configured
	}
	return list.Keys
}

// inListOrder gives a target's keys the names and the order of the list's keys. Keys that don't correspond to the
// list's are returned unchanged.
func (t *tree) inListOrder(list *nodeRef, keys []path.Key) []path.Key {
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

// entry finds the entry with these keys. If there is none, it makes one if create is set, and otherwise returns nil.
func (t *tree) entry(list *nodeRef, keys []path.Key, create bool) *nodeRef {
	keys = t.inListOrder(list, keys)
	scheme, key := keyScheme(keys), list.key+entryID(keys)
	at := t.load(key+"/", list.name, list.module)
	// An entry that was made for a target with positional keys may have no leaves for those keys.
	unnamed := at.node != nil && (at.Key != nil || len(keys) > 1) && !at.Leaves.contradict(keys)
	if unnamed || at.node != nil && (scheme == byUnnamedKeys || at.Leaves.keys(keys) != nil) {
		return at
	}
	if found := t.search(list, keys); found != nil {
		at = found
	} else if at.node != nil { // the row key is taken by an entry with another key scheme
		at = t.load(key+";"+url.QueryEscape(scheme)+"/", list.name, list.module)
	}
	if !create {
		return existing(at)
	}
	if scheme != byUnnamedKeys {
		t.recordKeyScheme(list, scheme)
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

func existing(at *nodeRef) *nodeRef {
	if at.node == nil {
		return nil
	}
	return at
}

func (t *tree) recordKeyScheme(list *nodeRef, scheme string) {
	if !slices.Contains(list.KeySchemes, scheme) {
		list.KeySchemes = append(list.KeySchemes, scheme)
		t.save(list)
	}
}

// search looks for an entry by its leaves. If all entries were addressed with a compatible key scheme, the look-up by
// row key would have found it, so search returns nil at once.
func (t *tree) search(list *nodeRef, keys []path.Key) *nodeRef {
	scheme := keyScheme(keys)
	compatible := func(other string) bool {
		return other == scheme || other == byLaterName && scheme == "name" || scheme == byUnnamedKeys && len(keys) == 1 && (other == "id" || other == "name")
	}
	if !slices.ContainsFunc(list.KeySchemes, func(other string) bool { return !compatible(other) }) {
		return nil
	}
	index := digest(list.key + scheme)
	if t.searched.Get(index) == nil {
		t.searched.Set(index, []byte{1})
		for key, value := range Children(t.rows, list.key) {
			if entry := t.decode(key, value, "", ""); entry.node != nil {
				own := names(keys)
				if scheme == byUnnamedKeys {
					own = entry.Leaves.firstNames(len(keys))
				}
				if found := entry.Leaves.named(own); found != nil {
					segment := key[len(list.key):]
					t.searched.Set(indexPrefix(index, found)+segment, []byte(segment))
				}
			}
		}
	}
	prefix, count, found := indexPrefix(index, keys), 0, ""
	for key, segment := t.searched.Seek(prefix, prefix); segment != nil; key, segment = t.searched.Seek(key+"\x00", prefix) {
		count, found = count+1, list.key+string(segment)
	}
	if count > 1 {
		t.fail("%d entries of the list %q have these keys: --list-keys can name all of them", count, list.name)
	}
	if count != 1 {
		return nil
	}
	return existing(t.load(found, list.name, list.module))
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

// keysOfEntry returns the keys of an entry in a value. They are the list's keys if those are known, else id, else
// name.
func (t *tree) keysOfEntry(list *nodeRef, entry leaves) []path.Key {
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

// entryFor finds or makes the node for an entry in a value. An entry without keys is identified by its content, so
// that applying the edit twice doesn't add it twice. It returns nil if the keys are too long.
func (t *tree) entryFor(list *nodeRef, entry value) *nodeRef {
	written := entry.leaves()
	if keys := t.keysOfEntry(list, written); keys != nil {
		if slices.ContainsFunc(keys, func(key path.Key) bool { return len(key.Value) > maxKeyBytes }) {
			t.failAsTooLong(list.name)
			return nil
		}
		at := t.entry(list, keys, true)
		if keyScheme(keys) == "name" && written[0].name != "name" && t.listKeys(list) == nil {
			t.recordKeyScheme(list, byLaterName)
		}
		// If the entry has only its keys so far, the value's leaves replace them, to keep the device's order.
		if len(at.Leaves) == len(at.Leaves.keys(keys)) {
			at.Leaves = nil
		}
		return at
	}
	t.recordKeyScheme(list, byContent)
	at := t.load(fmt.Sprintf("%s#%.12x/", list.key, contentHash(entry.Raw(entry.node))), list.name, list.module)
	if at.node == nil {
		at.node = new(node)
	}
	return at
}

// maxCanonicalBytes bounds the memory of putting an entry in canonical form, which takes several copies of it.
const maxCanonicalBytes = 16 << 20

// contentHash hashes an entry's canonical form or, if it can't be put in one, its text as it was written.
func contentHash(entry string) [sha256.Size]byte {
	if len(entry) > maxCanonicalBytes {
		hash := sha256.New()
		_, _ = io.Copy(hash, io.LimitReader(strings.NewReader(entry), int64(len(entry)))) // in pieces, and it can't fail
		return [sha256.Size]byte(hash.Sum(nil))
	}
	content := jsontext.Value(entry)
	_ = content.Canonicalize(jsontext.CanonicalizeRawInts(false))
	return sha256.Sum256(content)
}
