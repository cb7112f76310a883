package difference

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// longSearch is how many rows a search must have read in vain to be remembered for sure. Shorter ones get only half
	// the memory, so that many of them can't push it out.
	longSearch = 256
	// searchedBytes bounds the memory of a Searches. A search and a candidate take about so much, besides their keys.
	searchedBytes, bytesPerSearch, bytesPerCandidate = 8 << 20, 600, 40
)

// Searches remembers which entries of lists hold nothing of a part. When an entry enters or leaves a part, the edit
// depends on whether the list has another there, and with a rare condition each answer would take the whole list.
//
// It must hear of every change to a tree, through Between or else through Forget. The zero value is empty.
type Searches struct {
	// byRoot has the searches of each tree by their list's row key.
	byRoot map[string]map[string][]*listSearch
	// bytes counts what it holds, and what Forget has dropped since it was last empty.
	bytes int
}

// listSearch is one part's look through one list. Up to the row key passed, only its candidates can be the part's entries.
type listSearch struct {
	filter, grant match.Position
	layout        tree.Layout
	passed        string
	candidates    btree.Set[string]
	// bytes is its own count until it is kept, and then that of the Searches.
	bytes *int
	kept  bool
}

// Forget is for a tree that has changed without a Difference.
func (s *Searches) Forget(root string) { delete(s.byRoot, root) }

// note makes a candidate of each entry that a difference touches.
func (s *Searches) note(d *Difference) {
	if s.bytes > searchedBytes {
		s.byRoot, s.bytes = nil, 0
	}
	lists := s.byRoot[d.root]
	for i := 0; lists != nil && i < len(d.changed); i++ {
		for key, end := d.changed[i], len(d.root); ; {
			length := strings.IndexByte(key[end:], '/') + 1
			if length == 0 {
				break
			}
			for _, one := range lists[key[:end]] {
				one.add(key[:end+length])
			}
			end += length
		}
	}
}

// of gives the search through a list, which is new unless one was kept.
func (s *Searches) of(d *Difference, list *node) *listSearch {
	layout := list.Layout()
	for _, one := range s.byRoot[d.root][list.Key] {
		if one.filter.Equal(&list.filter) && one.grant.Equal(&list.grant) && one.layout == layout {
			return one
		}
	}
	return &listSearch{filter: list.filter, grant: list.grant, layout: layout, bytes: new(int)}
}

// keep remembers a new search. That has seen only one side of the entries that differ.
func (s *Searches) keep(d *Difference, list *node, one *listSearch) {
	s.bytes += *one.bytes + bytesPerSearch + 2*len(list.Key)
	one.bytes, one.kept = &s.bytes, true
	for _, segment := range d.changedBelow(list.Key) {
		one.add(list.Key + segment + "/")
	}
	if s.byRoot == nil {
		s.byRoot = map[string]map[string][]*listSearch{}
	}
	if s.byRoot[d.root] == nil {
		s.byRoot[d.root] = map[string][]*listSearch{}
	}
	s.byRoot[d.root][list.Key] = append(s.byRoot[d.root][list.Key], one)
}

func (s *listSearch) add(key string) {
	if !s.candidates.Contains(key) {
		s.candidates.Insert(strings.Clone(key))
		*s.bytes += bytesPerCandidate + len(key)
	}
}

func (s *listSearch) drop(key string) {
	s.candidates.Delete(key)
	*s.bytes -= bytesPerCandidate + len(key)
}

// after gives the next candidate that the search has passed, or nothing.
func (s *listSearch) after(key string) (next string) {
	s.candidates.Ascend(key+"\x00", func(candidate string) bool {
		if candidate <= s.passed {
			next = candidate
		}
		return false
	})
	return next
}

// heldEntries yields the client's entries in one side of a list, in the order of their rows.
func (d *Difference) heldEntries(list *node) iter.Seq[*node] {
	segmentOf := func(key string) string { return strings.TrimSuffix(strings.TrimPrefix(key, list.Key), "/") }
	return func(yield func(*node) bool) {
		s, inVain := d.searches.of(d, list), 0
		for key := s.after(""); key != ""; key = s.after(key) {
			if entry := list.child(list.Child(segmentOf(key))); entry.held() {
				if !yield(entry) {
					return
				}
			} else if !d.changesAt(key) { // Otherwise the other side may have it.
				s.drop(key)
			}
		}
		for row := range list.ChildrenFrom(segmentOf(s.passed)) {
			if row.Key == s.passed {
				continue
			}
			read := list.cut.read
			entry := list.child(row)
			if s.passed = row.Key; !entry.held() {
				inVain += list.cut.read - read
			} else if s.add(row.Key); !yield(entry) {
				break
			}
		}
		if !s.kept && (inVain >= longSearch || inVain > 1 && d.searches.bytes < searchedBytes/2) {
			d.searches.keep(d, list, s)
		}
	}
}

// changesAt reports whether a row, or one below it, differs.
func (d *Difference) changesAt(key string) bool {
	i, _ := slices.BinarySearch(d.changed, key)
	return i < len(d.changed) && strings.HasPrefix(d.changed[i], key)
}
