package tree

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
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

// tally counts texts by their hashes, because an array may have millions of entries with long keys.
type tally struct {
	seed   maphash.Seed
	counts map[uint64]int32
}

func newTally() tally { return tally{maphash.MakeSeed(), map[uint64]int32{}} }

func (t tally) add(text string) int {
	t.counts[maphash.String(t.seed, text)]++
	return t.count(text)
}

func (t tally) count(text string) int { return int(t.counts[maphash.String(t.seed, text)]) }

// mergeEntries merges the entries in a value into a list that the schema lacks. Entries that share what was taken for
// their keys show that it wasn't, and are known by their content.
func (t *tree) mergeEntries(list *nodeRef, v value) {
	shared, taken := t.sharedKeys(list, v), newTally()
	entries, addedByContent, firstLeaves := 0, false, newTally()
	mayChange := t.merges && t.listKeys(list) == nil && t.holdsData(list)
	for entry := range v.objects() {
		if entry.First(entry.node) == jsontree.None || t.err != nil {
			continue
		}
		var at *nodeRef
		written := entry.leaves()
		switch keys := t.keysOfEntry(list, written); {
		case hasLongKey(keys):
			t.failAsTooLong(list.name)
			return
		case keys == nil:
		case shared.count(keyScheme(keys)+entryID(keys)) > 1:
			t.dropEarlierVersion(list, keys, written)
		case !slices.Contains(list.KeySchemes, byContent) || t.entryAt(list, contentID(entry.Raw(entry.node))).node == nil:
			at = t.entryFor(list, keys, written)
		}
		if at == nil || taken.add(at.key) > 1 {
			id := contentID(entry.Raw(entry.node))
			at = t.entryByContent(list, nth(id, taken.add(id)))
			addedByContent = addedByContent || at.made
			taken.add(at.key)
		} else if len(at.Leaves) == len(at.Leaves.keys(t.keysOfEntry(list, written))) && !slices.ContainsFunc(at.Leaves, isAnnotated) {
			at.Leaves = nil // The entry has only its keys so far, and the value has them in the device's order.
		}
		if at.made {
			list.Serial++
			at.Serial = list.Serial
			if mayChange && t.targetNamedFirstLeaves(list, written) {
				t.failAsAmbiguous(list)
			}
			if len(written) > 0 && !t.namesSurely(list, written) && written[0].value != "true" && written[0].value != "false" {
				firstLeaves.add(text(written[0].value))
			}
		}
		t.merge(at, entry)
		entries++
	}
	t.save(list)
	if t.merges && (addedByContent && t.hasMoreEntries(list, entries) || t.leftOutHasFirstLeaf(list, taken, firstLeaves)) {
		t.failAsAmbiguous(list)
	}
}

func (t *tree) failAsAmbiguous(list *nodeRef) {
	t.doubts.Ambiguous = t.doubts.Ambiguous || t.err == nil
	t.fail("the keys of the list %q are not known, so it is unclear which entry the edit means: a schema or --list-keys can name them", list.name)
}

// namesSurely reports whether an entry has its list's keys, or else an id, or else a name that comes first.
func (t *tree) namesSurely(list *nodeRef, entry leaves) bool {
	return t.listKeys(list) != nil || entry.index("", schema.LikeliestKey) >= 0 || len(entry) > 0 && schema.IsLikelyKey(entry[0].name)
}

// leftOutHasFirstLeaf reports whether a new entry starts as just one does that the value has left out. Devices write
// keys first, so it may be that entry with another name.
func (t *tree) leftOutHasFirstLeaf(list *nodeRef, taken, firstLeaves tally) bool {
	if len(firstLeaves.counts) == 0 {
		return false
	}
	leftOut := map[string]int{}
	for at := range t.entries(list) {
		if own := t.leavesAsRead(at, list); len(own) > 0 && taken.count(at.key) == 0 && firstLeaves.count(text(own[0].value)) > 0 {
			leftOut[text(own[0].value)]++
		}
	}
	return slices.Contains(slices.Collect(maps.Values(leftOut)), 1)
}

// targetNamedFirstLeaves reports whether a target has made an entry with several positional keys that are the first
// leaves of this one.
func (t *tree) targetNamedFirstLeaves(list *nodeRef, entry leaves) bool {
	const mostKeys = 4
	for n := 2; n <= min(mostKeys, len(entry)); n++ {
		if keys := entry.named(entry.firstNames(n)); len(keys) == n && t.entryAt(list, entryID(keys)).node != nil {
			return true
		}
	}
	return false
}

// mayHaveEntry reports whether an entry whose keys are in doubt has some positional keys among its leaves.
func (t *tree) mayHaveEntry(list *nodeRef, keys []path.Key) bool {
	if !slices.ContainsFunc(list.KeySchemes, func(scheme string) bool {
		return scheme == byContent || strings.HasSuffix(scheme, weakGuess) ||
			schema.IsLikelyKey(scheme) && (len(keys) > 1 || t.isNumberAmongWords(list, keys[0]))
	}) {
		return false
	}
	for at := range t.entries(list) {
		if at.mayHaveKeys(keys) {
			return true
		}
	}
	return false
}

// isNumberAmongWords reports whether a key is a number, and those guessed for a list's entries are not. It reads only
// the first entry, since digits sort before letters.
func (t *tree) isNumberAmongWords(list *nodeRef, key path.Key) bool {
	if t.listKeys(list) == nil && schema.IsPlainNumber(key.Value) {
		for first := range t.entries(list) {
			return segment(list, first) >= "=A"
		}
	}
	return false
}

// mayHaveKeys reports whether an entry that no positional key has made has some such keys among its leaves.
func (at *nodeRef) mayHaveKeys(keys []path.Key) bool {
	lacks := func(key path.Key) bool {
		return !slices.ContainsFunc(at.Leaves, func(one leaf) bool { return text(one.value) == key.Value })
	}
	return at.node != nil && at.Key == nil && !slices.ContainsFunc(keys, lacks)
}

// sharedKeys counts the keys that several of a value's entries have.
func (t *tree) sharedKeys(list *nodeRef, v value) tally {
	all := newTally()
	for entry := range v.objects() {
		if entry.First(entry.node) == jsontree.None {
			continue
		}
		if keys := t.keysOfEntry(list, entry.leaves()); keys != nil && !hasLongKey(keys) {
			all.add(keyScheme(keys) + entryID(keys))
		}
	}
	shared := tally{all.seed, map[uint64]int32{}}
	for hash, count := range all.counts {
		if count > 1 {
			shared.counts[hash] = count
		}
	}
	return shared
}

// dropEarlierVersion drops the entry that these keys have named so far, if the written one has all that it has.
func (t *tree) dropEarlierVersion(list *nodeRef, keys []path.Key, written leaves) {
	old := t.entryAt(list, entryID(keys))
	if old.node == nil || slices.ContainsFunc(old.Leaves, func(one leaf) bool {
		value, ok := written.text(one.name)
		return !ok || value != text(one.value)
	}) {
		return
	}
	if _, below := t.rows.Seek(old.key+"\x00", old.key); below == nil {
		t.rows.Drop(old.key)
	}
}

// entryFor finds or makes the node for an entry in a value, by its keys.
func (t *tree) entryFor(list *nodeRef, keys []path.Key, written leaves) *nodeRef {
	at := t.entry(list, keys, true)
	if guess := keys[0].Name; t.listKeys(list) == nil && guess != schema.LikeliestKey && written[0].name != guess {
		t.recordKeyScheme(list, guess+weakGuess)
	}
	return at
}

// entryByContent finds or makes an entry that no keys name. Its content does, so that applying the edit twice doesn't
// add it twice.
func (t *tree) entryByContent(list *nodeRef, segment string) *nodeRef {
	t.recordKeyScheme(list, byContent)
	at := t.entryAt(list, segment)
	if at.node == nil {
		at.node, at.made = new(node), true
	}
	return at
}

func contentID(entry string) string { return fmt.Sprintf("#%.12x", contentHash(entry)) }

// nth tells equal entries apart.
func nth(segment string, n int) string {
	if n == 1 {
		return segment
	}
	return fmt.Sprintf("%s;%d", segment, n)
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
