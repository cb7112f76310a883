package match

import (
	"errors"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// editFlags records what matching noticed about an edit, for Counts and for Explain.
type editFlags uint8

const (
	flagAbove editFlags = 1 << iota
	flagWithheld
	flagKeyMismatch
	flagBadTarget
)

var (
	errPlainValue = errors.New("the edit's value is neither an object nor an array")
	errWholeList  = errors.New("the target passes through a list without saying which entry")
)

// edit is what is known about one edit of the current event. Its path and its value are each read once, when first
// needed.
type edit struct {
	flags editFlags

	pathParsed bool
	path       path.Path
	pathErr    error
	// sharedSteps is how many leading steps the previous edit's target has too.
	sharedSteps int

	valueRead bool
	// onlyAdds is set if the edit drops nothing. Its value may then be a new child of the target.
	onlyAdds bool
	tree     *jsontree.Tree
	value    jsontree.Node // None if there is none
	valueErr error
	// targetNodes are the nodes of the value that stand for the target, in ascending order. They are the value
	// without its wrapper, or the entries of a list.
	targetNodes []jsontree.Node
	// skeletonEnd is the deepest node that stays when the value has no subscribed branch.
	skeletonEnd jsontree.Node
}

// edits holds the edits of the current event.
type edits struct {
	event       *notification.Event
	keys        path.ListKeys
	all         []edit
	parser      path.Parser
	targetNodes []jsontree.Node
}

func (s *edits) reset(event *notification.Event, keys path.ListKeys) {
	s.event, s.keys, s.targetNodes = event, keys, s.targetNodes[:0]
	s.all = append(s.all[:0], make([]edit, len(event.Edits()))...)
	s.parser.Reset()
}

// withPath returns edit i with its target parsed. The first calls must come in the order of the edits, because the
// parser compares each target with the one before.
func (s *edits) withPath(i int32) *edit {
	e := &s.all[i]
	if !e.pathParsed {
		e.pathParsed = true
		if e.path, e.pathErr = s.parser.Parse(s.event.Edits()[i].Target, s.keys); e.pathErr != nil {
			e.flags |= flagBadTarget
		}
		e.sharedSteps = s.parser.Shared()
	}
	return e
}

// clears reports whether the edit drops what its target held.
func (s *edits) clears(i int32) bool {
	e := &s.event.Edits()[i]
	return e.Deletes() || e.Replaces()
}

// withValue returns edit i with its target parsed and its value read.
func (s *edits) withValue(i int32) *edit {
	e := s.withPath(i)
	if e.valueRead {
		return e
	}
	e.valueRead, e.onlyAdds = true, !s.clears(i)
	if e.tree, e.value, e.valueErr = s.event.Value(int(i)); e.value == jsontree.None {
		return e
	}
	if !e.tree.Nests(e.value) {
		e.value, e.valueErr = jsontree.None, errPlainValue
		return e
	}
	first := len(s.targetNodes)
	e.skeletonEnd = e.value
	s.findTargetNodes(e, e.value, len(e.path) > 0)
	e.targetNodes = s.targetNodes[first:]
	if len(e.targetNodes) == 1 && len(e.target().Keys) > 0 && e.tree.Kind(e.targetNodes[0]) == jsontree.Object {
		e.skeletonEnd = e.targetNodes[0]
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

func (s *edits) findTargetNodes(e *edit, n jsontree.Node, mayWrap bool) {
	t := e.tree
	wraps := mayWrap && e.isWrapper(n)
	if !wraps && t.Kind(n) != jsontree.Array {
		s.targetNodes = append(s.targetNodes, n)
		return
	}
	for child := t.First(n); child != jsontree.None; child = t.Next(child) {
		if wraps && path.Annotates(t.Name(child)) {
			continue
		}
		if wraps && e.skeletonEnd == e.value && t.Nests(child) {
			e.skeletonEnd = child
		}
		s.findTargetNodes(e, child, mayWrap && !wraps)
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
		} else if wraps = target.Wraps(name); !wraps || e.onlyAdds && otherEntries(t, member, target.Keys) {
			return false
		}
	}
	return wraps
}

// otherEntries reports whether all entries in n have other keys than the target. If so, n is a nested list that has
// the target's name, and its parent is not a wrapper.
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

// nameOf returns the name of the JSON member that n is, or whose array holds n. The value's root has no name.
func (e *edit) nameOf(n jsontree.Node) (module, name string) {
	for ; n != e.value; n = e.tree.Parent(n) {
		if e.tree.Kind(e.tree.Parent(n)) == jsontree.Object {
			return path.SplitName(e.tree.Name(n))
		}
	}
	return "", ""
}
