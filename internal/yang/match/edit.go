package match

import (
	"errors"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// note is a set of things noticed about an edit, for the counts and for Explain.
type note uint8

const (
	noteAbove note = 1 << iota
	noteWithheld
	noteKeyMismatch
	noteBadTarget
)

var (
	errPlainValue = errors.New("the edit's value is neither an object nor an array")
	errWholeList  = errors.New("the target passes through a list without saying which entry")
)

// edit is what is known of one edit of the event in hand. Each part is worked out once, when first needed.
type edit struct {
	notes note

	parsed  bool
	path    path.Path
	pathErr error
	shared  int // leading steps that the previous edit has too

	read     bool
	adds     bool // it drops nothing, so its value may be a new child
	tree     *jsontree.Tree
	value    jsontree.Node // None if there is none
	valueErr error
	// tops are the nodes that stand for the target, ascending: the value without its wrapper, or a list's entries.
	tops []jsontree.Node
	// anchor is the deepest node that stays when the value has no subscribed branch.
	anchor jsontree.Node
}

// edits is the event in hand.
type edits struct {
	event  *notification.Event
	keys   path.ListKeys
	all    []edit
	parser path.Parser
	tops   []jsontree.Node
}

func (s *edits) reset(event *notification.Event, keys path.ListKeys) {
	s.event, s.keys, s.tops = event, keys, s.tops[:0]
	s.all = append(s.all[:0], make([]edit, len(event.Edits()))...)
	s.parser.Reset()
}

// withPath must first be called in the order of the edits.
func (s *edits) withPath(i int32) *edit {
	e := &s.all[i]
	if !e.parsed {
		e.parsed = true
		if e.path, e.pathErr = s.parser.Parse(s.event.Edits()[i].Target, s.keys); e.pathErr != nil {
			e.notes |= noteBadTarget
		}
		e.shared = s.parser.Shared()
	}
	return e
}

// clears reports whether the edit drops what its target held.
func (s *edits) clears(i int32) bool {
	e := &s.event.Edits()[i]
	return e.Deletes() || e.Replaces()
}

func (s *edits) withValue(i int32) *edit {
	e := s.withPath(i)
	if e.read {
		return e
	}
	e.read, e.adds = true, !s.clears(i)
	if e.tree, e.value, e.valueErr = s.event.Value(int(i)); e.value == jsontree.None {
		return e
	}
	if !e.tree.Nests(e.value) {
		e.value, e.valueErr = jsontree.None, errPlainValue
		return e
	}
	first := len(s.tops)
	e.anchor = e.value
	s.findTops(e, e.value, len(e.path) > 0)
	e.tops = s.tops[first:]
	if len(e.tops) == 1 && len(e.target().Keys) > 0 && e.tree.Kind(e.tops[0]) == jsontree.Object {
		e.anchor = e.tops[0]
	}
	return e
}

func (e *edit) hasValue() bool { return e.value != jsontree.None || e.valueErr != nil }

// target returns the target's last step, which for the root has no name.
func (e *edit) target() path.Step {
	if len(e.path) == 0 {
		return path.Step{}
	}
	return e.path[len(e.path)-1]
}

func (s *edits) findTops(e *edit, n jsontree.Node, mayWrap bool) {
	t := e.tree
	wraps := mayWrap && e.isWrapper(n)
	if !wraps && t.Kind(n) != jsontree.Array {
		s.tops = append(s.tops, n)
		return
	}
	for child := t.First(n); child != jsontree.None; child = t.Next(child) {
		if wraps && path.Annotates(t.Name(child)) {
			continue
		}
		if wraps && e.anchor == e.value && t.Nests(child) {
			e.anchor = child
		}
		s.findTops(e, child, mayWrap && !wraps)
	}
}

// isWrapper reports whether n is an object with nothing but the target's name in it.
func (e *edit) isWrapper(n jsontree.Node) bool {
	t, target := e.tree, e.target()
	if t.Kind(n) != jsontree.Object {
		return false
	}
	wraps := false
	for member := t.First(n); member != jsontree.None; member = t.Next(member) {
		if name := t.Name(member); path.Annotates(name) {
			continue
		} else if wraps = target.Wraps(name); !wraps || e.adds && otherEntries(t, member, target.Keys) {
			return false
		}
	}
	return wraps
}

// otherEntries reports whether n holds only entries with other keys, as a list inside one of the same name does.
func otherEntries(t *jsontree.Tree, n jsontree.Node, keys []path.Key) bool {
	if t.Kind(n) != jsontree.Array {
		return slices.ContainsFunc(keys, func(key path.Key) bool {
			if key.Name == "" && len(keys) == 1 {
				key.Name = "id"
			}
			leaf := keyLeaf(t, n, key.Name)
			return leaf != jsontree.None && !sameKey(t.Text(leaf), key.Value)
		})
	}
	for entry := t.First(n); entry != jsontree.None; entry = t.Next(entry) {
		if !otherEntries(t, entry, keys) {
			return false
		}
	}
	return t.First(n) != jsontree.None
}

// nameOf returns the name of the member of the value that n is, or is an element of. It is empty for a bare value.
func (e *edit) nameOf(n jsontree.Node) (module, name string) {
	for ; n != e.value; n = e.tree.Parent(n) {
		if e.tree.Kind(e.tree.Parent(n)) == jsontree.Object {
			return path.SplitName(e.tree.Name(n))
		}
	}
	return "", ""
}
