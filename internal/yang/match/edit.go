package match

import (
	"errors"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// editFlags records what matching noticed about an edit, for Counts and for Explain.
type editFlags uint16

const (
	flagAbove editFlags = 1 << iota
	flagWithheld
	flagKeyMismatch
	flagUnknownNode
	flagGuessedKeys
	flagGuessedCut
	flagGuessedWrapper
	flagGuessedDepth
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
	// path has its keys named and spelt as they are compared. With pathErr, it has only the steps that could be read.
	path    path.Path
	pathErr error
	// places has the root's place, and then one for each step of path.
	places []place
	// clears is set if the edit drops what its target held. Otherwise its value may be a new child of the target.
	clears bool
	// sharedSteps is how many leading steps the previous edit's target has too.
	sharedSteps int

	valueRead bool
	// oneEntry is set if the target's last step names one list entry, as far as can be told.
	oneEntry bool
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
	lookups
	event       *notification.Event
	all         []edit
	parser      path.Parser
	places      []place
	lastPlaces  []place // of the target that was parsed last
	targetNodes []jsontree.Node
}

func (s *edits) reset(event *notification.Event) {
	// What is left of an earlier event would keep its schema alive.
	clear(s.places)
	clear(s.all)
	s.event, s.places, s.targetNodes = event, append(s.places[:0], place{node: s.model.Root().Node}), s.targetNodes[:0]
	s.lastPlaces = s.places
	s.all = slices.Grow(s.all[:0], len(event.Edits()))[:len(event.Edits())]
	s.parser.Reset()
}

// withPath returns edit i with its target parsed. The first calls must come in the order of the edits, because the
// parser compares each target with the one before.
func (s *edits) withPath(i int32) *edit {
	e := &s.all[i]
	if !e.pathParsed {
		s.parse(e, &s.event.Edits()[i])
	}
	return e
}

func (s *edits) parse(e *edit, written *notification.Edit) {
	e.path, e.pathErr = s.parser.Parse(written.Target, path.ListKeys{})
	e.pathParsed, e.sharedSteps, e.clears = true, s.parser.Shared(), written.Replaces() || written.Deletes()
	first := len(s.places)
	s.places = slices.Grow(s.places, 1+len(e.path))[:first+1+len(e.path)]
	e.places = s.places[first:]
	// The shared steps are the previous target's, whose keys have been named and spelt.
	copy(e.places, s.lastPlaces[:1+e.sharedSteps])
	for k := e.sharedSteps; k < len(e.path); k++ {
		step, parent, at := &e.path[k], &e.places[k], &e.places[k+1]
		// Targets often go on through the same nodes with other keys, which then need no look-up.
		if k+1 < len(s.lastPlaces) && step.Module == "" && s.lastPlaces[k+1].isPlainChild(parent.node, step.Name) {
			*at = s.lastPlaces[k+1]
		} else {
			at.setBelow(parent, step.Module, s.child(parent.node, step.Module, step.Name))
		}
		if step.Positional() || at.node != nil && !areSpelt(step.Keys, at.node) {
			nameKeys(step.Keys, at.node, keysOf(&s.model, at.node, step))
		}
	}
	s.lastPlaces = e.places
	if s.model.Schema != nil && e.place().node == nil && slices.ContainsFunc(e.places, func(p place) bool { return p.unknown() }) {
		e.flags |= flagUnknownNode
	}
}

// place returns the target's place.
func (e *edit) place() *place { return &e.places[len(e.path)] }

// withValue returns edit i with its target parsed and its value read.
func (s *edits) withValue(i int32) *edit {
	e := s.withPath(i)
	if e.valueRead {
		return e
	}
	e.valueRead = true
	if e.tree, e.value, e.valueErr = s.event.Value(int(i)); e.value == jsontree.None {
		return e
	}
	if !e.tree.Nests(e.value) {
		e.value, e.valueErr = jsontree.None, errPlainValue
		return e
	}
	first := len(s.targetNodes)
	e.skeletonEnd, e.oneEntry = e.value, s.namesOneEntry(e)
	s.findTargetNodes(e, e.value, len(e.path) > 0)
	e.targetNodes = s.targetNodes[first:]
	if len(e.targetNodes) == 1 && e.oneEntry && e.tree.Kind(e.targetNodes[0]) == jsontree.Object {
		e.skeletonEnd = e.targetNodes[0]
	}
	return e
}

func (s *edits) namesOneEntry(e *edit) bool {
	if len(e.path) == 0 {
		return false
	}
	step := &e.path[len(e.path)-1]
	if len(step.Keys) == 0 {
		return step.Position > 0
	}
	return len(step.Keys) >= len(keysOf(&s.model, e.place().node, step))
}

// seemsLeafValue reports whether the value of edit i is a number, a boolean, or a string that is neither JSON nor XML.
func (s *edits) seemsLeafValue(i int32) bool {
	text := strings.TrimSpace(s.event.Body().Text(s.event.Edits()[i].ValueNode))
	return text == "" || !strings.ContainsAny(text[:1], "{[<")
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

// nameOf returns the name of the JSON member that n is, or whose array holds n. The value's root has no name.
func (e *edit) nameOf(n jsontree.Node) (module, name string) {
	for ; n != e.value; n = e.tree.Parent(n) {
		if e.tree.Kind(e.tree.Parent(n)) == jsontree.Object {
			return path.SplitName(e.tree.Name(n))
		}
	}
	return "", ""
}
