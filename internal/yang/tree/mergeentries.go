package tree

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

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
