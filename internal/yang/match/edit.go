package match

import (
	"errors"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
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

// editState is what is known about one edit of the current event. Its target and its value are each read once, when
// first needed. The target's keys are then canonical.
type editState struct {
	edit.Edit
	flags editFlags
	// point is the index of the edit's point among all edits, or 0 if it has none that can be read.
	point int32
	// namesakes has the edit once for each module, if its target doesn't say which.
	namesakes []edit.Edit

	// isRoot is set once a target that is the device itself has been read as the root.
	isRoot    bool
	valueRead bool
	// oneEntry is set if the target's last step names one list entry, as far as can be told.
	oneEntry bool
	tree     *jsontree.Tree
	value    jsontree.Node // None if there is none
	valueErr error
	// targetNodes are the nodes of the value that stand for the target, in ascending order. They are the value
	// without its wrapper, or the entries of a list.
	targetNodes []jsontree.Node
	// deepestKept is the deepest node that stays when the value has no subscribed branch.
	deepestKept jsontree.Node
}

// edits holds the edits of the current event.
type edits struct {
	lookups
	event *notification.Event
	// all has the event's edits, and then a delete for each of their points. A client with a hit there may see the point.
	all         []editState
	reader      edit.Reader
	content     edit.Content
	targetNodes []jsontree.Node
}

func (s *edits) reset(event *notification.Event, alternateID string) {
	clear(s.all) // What is left of an earlier event would keep its schema alive.
	s.reader.Open(event, edit.Device{Model: s.model, AlternateID: alternateID})
	s.event, s.targetNodes = event, s.targetNodes[:0]
	s.all = slices.Grow(s.all[:0], len(event.Edits()))[:len(event.Edits())]
	if event.HasPoints() {
		s.addPoints()
	}
}

func (s *edits) addPoints() {
	written := int32(len(s.all))
	for i := range written {
		s.withTarget(i)
	}
	for i := range written {
		if point := (editState{valueRead: true, value: jsontree.None}); s.reader.ReadPoint(&point.Edit, &s.all[i].Edit, int(i)) {
			s.canonicalizeTarget(&point.Edit)
			s.all[i].point = int32(len(s.all))
			s.all = append(s.all, point)
		}
	}
}

// isPoint reports whether an index in all is that of a point.
func (s *edits) isPoint(i int32) bool { return int(i) >= len(s.event.Edits()) }

// withTarget returns edit i with its target read. The first calls must come in the order of the edits, because the
// reader compares each target with the one before.
func (s *edits) withTarget(i int32) *editState {
	e := &s.all[i]
	if e.Nodes == nil {
		s.reader.ReadTarget(&e.Edit, int(i), s.find)
		e.namesakes = s.reader.Namesakes(&e.Edit)
		for k := range e.namesakes {
			s.canonicalizeTarget(&e.namesakes[k])
		}
		if s.canonicalizeTarget(&e.Edit); s.model.Schema != nil && e.namesakes == nil && e.leavesSchema() {
			e.flags |= flagUnknownNode
		}
	}
	return e
}

func (e *editState) leavesSchema() bool {
	return e.Node().Node == nil && slices.ContainsFunc(e.Nodes[e.Tail+1:], func(n edit.SchemaNode) bool { return n.Unknown() })
}

func (s *edits) canonicalizeTarget(e *edit.Edit) {
	// The shared steps are the previous target's, whose keys are canonical already.
	for k := e.SharedSteps; k < len(e.Target); k++ {
		if step, node := &e.Target[k], e.Nodes[k+1].Node; step.Positional() || node != nil && !areCanonical(step.Keys, node) {
			canonicalize(step.Keys, node, s.model.Keys(node, step.Module, step.Name))
		}
	}
}

// withValue returns edit i with its target and its value read.
func (s *edits) withValue(i int32) *editState {
	e := s.withTarget(i)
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
	e.deepestKept, e.oneEntry = e.value, s.namesOneEntry(e)
	if e.Unwrap(&s.content, e.tree, e.value, e.LastStep().Keys); s.content.Guessed {
		e.flags |= flagGuessedWrapper
	}
	for _, n := range s.content.Nodes {
		if s.addTargetNodes(e.tree, n); e.deepestKept == e.value && e.tree.Nests(n) {
			e.deepestKept = n
		}
	}
	e.targetNodes = s.targetNodes[first:]
	if len(e.targetNodes) == 1 && e.oneEntry && e.tree.Kind(e.targetNodes[0]) == jsontree.Object {
		e.deepestKept = e.targetNodes[0]
	}
	return e
}

func (s *edits) namesOneEntry(e *editState) bool {
	step := e.LastStep()
	if len(step.Keys) == 0 {
		return step.Position > 0
	}
	return len(step.Keys) >= len(s.model.Keys(e.Node().Node, step.Module, step.Name))
}

// seemsLeafValue reports whether the value of edit i is a number, a boolean, or a string that is neither JSON nor XML.
func (s *edits) seemsLeafValue(i int32) bool {
	written := &s.event.Edits()[i]
	text := strings.TrimSpace(written.Tree.Text(written.ValueNode))
	return text == "" || !strings.ContainsAny(text[:1], "{[<")
}

func (e *editState) hasValue() bool { return e.value != jsontree.None || e.valueErr != nil }

func (s *edits) addTargetNodes(t *jsontree.Tree, n jsontree.Node) {
	if t.Kind(n) != jsontree.Array {
		s.targetNodes = append(s.targetNodes, n)
		return
	}
	for element := range t.Each(n) {
		s.addTargetNodes(t, element)
	}
}

// nameOf returns the name of the JSON member that n is, or whose array holds n. The value's root has no name.
func (e *editState) nameOf(n jsontree.Node) (module, name string) {
	for ; n != e.value; n = e.tree.Parent(n) {
		if e.tree.Kind(e.tree.Parent(n)) == jsontree.Object {
			return path.SplitName(e.tree.Name(n))
		}
	}
	return "", ""
}
