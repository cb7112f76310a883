package difference

import (
	"math"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const emptySnapshot = `[{"edit-id":"1","operation":"replace","target":"/","path":[],"value":{}}]`

// Snapshot gives the JSON array of edits of each record of a snapshot. The first is one replace of the root. Later ones
// are creates, or merges that append to a long leaf-list or list without keys. Each is at most limit bytes, unless a
// single leaf, anydata or entry without keys takes more. No operation is excluded.
func Snapshot(rows tree.Rows, root string, model schema.Model, part *Part, limit int) ([][]byte, error) {
	top := part.cut(part.filters, model).root(tree.Open(&lookahead{Rows: rows, root: root}, root, model))
	s := snapshot{records: records{limit: limit, record: []byte{'['}}}
	if s.reveal(top); top.none() {
		s.close()
	} else {
		s.walk(top)
	}
	if err := top.Err(); err != nil {
		return nil, err
	}
	s.endRecord()
	return s.done, nil
}

// Empty reports whether a snapshot holds nothing.
func Empty(snapshot [][]byte) bool { return len(snapshot) == 1 && string(snapshot[0]) == emptySnapshot }

// snapshot goes through a tree once. It writes a node when it finds the first thing of the client's there.
type snapshot struct {
	records
	// at is the deepest node that is written and not yet closed.
	at   *node
	text []byte
}

func (s *snapshot) walk(n *node) {
	if n.heldItself() {
		s.reveal(n)
	}
	for child := range n.children() {
		if _, ok := stepTo(child); ok {
			s.walk(child)
		} else if value, held := child.appendValue(nil, math.MaxInt); held {
			s.open(true, append(s.listLevel(n), level{text: value, appends: true})...)
			s.close()
		}
	}
	if s.at == n {
		s.close()
		s.at = n.parent
	}
}

// listLevel returns the start of a list, if that is still to be written. It goes with the list's first entry.
func (s *snapshot) listLevel(list *node) []level {
	if s.at == list {
		return nil
	}
	s.reveal(list.parent)
	s.at = list
	return []level{{step: step{name: list.Name}, text: []byte{'['}, closing: "]"}}
}

// reveal opens an object with its leaves, after those of its ancestors that are still to be written.
func (s *snapshot) reveal(n *node) {
	if s.at == n {
		return
	}
	var levels []level
	if n.isEntry() {
		levels = s.listLevel(n.parent)
	} else if n.parent != nil {
		s.reveal(n.parent)
	}
	to, _ := stepTo(n)
	s.at, s.text = n, tree.AppendLeaves(append(s.text[:0], '{'), n.leaves...)
	if s.open(false, append(levels, level{step: to, text: s.text, closing: "}"})...) {
		return
	}
	s.open(true, append(levels, level{step: to, text: tree.AppendLeaves([]byte{'{'}, to.keys...), closing: "}"})...)
	for _, leaf := range members(n.leaves) {
		if !slices.Contains(to.keys, leaf) {
			s.leaf(leaf)
		}
	}
}

// leaf writes a leaf on its own. An array that is too long for a record goes element by element.
func (s *snapshot) leaf(leaf tree.Leaf) {
	to := step{name: leaf.Name}
	if !s.open(leaf.Value[0] != '[' || leaf.Value == "[]", level{step: to, text: []byte(leaf.Value)}) {
		start := []level{{step: to, text: []byte{'['}, closing: "]"}}
		for element := range leaf.Elements() {
			s.open(true, append(start, level{text: []byte(element), appends: true})...)
			s.close()
			start = nil
		}
	}
	s.close()
}

// lookahead spares a walk through a tree most of its seeks. The row that shows that a node has no more children is
// the one that the walk needs next.
type lookahead struct {
	tree.Rows
	root string
	// key and value are the tree's first row at or after from.
	from, key string
	value     []byte
}

func (l *lookahead) Seek(from, prefix string) (key string, value []byte) {
	if l.from == "" || from < l.from || l.value != nil && from > l.key {
		l.from = from
		l.key, l.value = l.Rows.Seek(from, l.root)
	}
	if !strings.HasPrefix(l.key, prefix) {
		return "", nil
	}
	return l.key, l.value
}
