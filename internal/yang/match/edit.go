package match

import (
	"errors"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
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
	// nodes has the schema's nodes for the leading steps of path, as far as the schema has them.
	nodes []*schema.Node
	// sharedSteps is how many leading steps the previous edit's target has too.
	sharedSteps int

	valueRead bool
	place     place // of the target
	// oneEntry is set if the target's last step names one list entry, as far as can be told.
	oneEntry bool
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
	model       schema.Model
	all         []edit
	parser      path.Parser
	nodes       []*schema.Node
	lastNodes   []*schema.Node // of the target that was parsed last
	targetNodes []jsontree.Node
}

func (s *edits) reset(event *notification.Event, model schema.Model) {
	// What is left of an earlier event would keep its schema alive.
	clear(s.nodes)
	clear(s.all)
	s.event, s.model, s.nodes, s.lastNodes, s.targetNodes = event, model, s.nodes[:0], nil, s.targetNodes[:0]
	s.all = slices.Grow(s.all[:0], len(event.Edits()))[:len(event.Edits())]
	s.parser.Reset()
}

// withPath returns edit i with its target parsed. The first calls must come in the order of the edits, because the
// parser compares each target with the one before.
func (s *edits) withPath(i int32) *edit {
	e := &s.all[i]
	if !e.pathParsed {
		s.parse(e, s.event.Edits()[i].Target)
	}
	return e
}

func (s *edits) parse(e *edit, target string) {
	e.path, e.pathErr = s.parser.Parse(target, path.ListKeys{})
	e.pathParsed, e.sharedSteps = true, s.parser.Shared()
	// The shared steps are the previous target's, whose keys have been named and spelt.
	done := e.sharedSteps
	first, at := len(s.nodes), s.model.Root()
	if s.nodes = append(s.nodes, s.lastNodes[:min(done, len(s.lastNodes))]...); done > len(s.lastNodes) {
		at.Node = nil
	} else if done > 0 {
		at.Node = s.lastNodes[done-1]
	}
	for k := done; k < len(e.path); k++ {
		step := &e.path[k]
		if at.Node == nil && !step.Positional() {
			continue
		}
		if at = s.model.Child(at, step.Module, step.Name); at.Node != nil {
			s.nodes = append(s.nodes, at.Node)
		}
		if len(step.Keys) > 0 {
			nameKeys(step.Keys, at)
		}
	}
	e.nodes = s.nodes[first:]
	s.lastNodes = e.nodes
	if known := len(e.nodes); s.model.Schema != nil && known < len(e.path) && (known == 0 || e.nodes[known-1].Kind != schema.AnyData) {
		e.flags |= flagUnknownNode
	}
}

func (s *edits) root() place { return place{node: s.model.Root().Node} }

// placeOf returns the place of the target's step k, given that of the step before.
func (e *edit) placeOf(k int, parent place) place {
	if k < len(e.nodes) {
		return parent.below("", e.nodes[k])
	}
	return parent.below(e.path[k].Module, nil)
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
	e.place = s.root()
	for k := range e.path {
		e.place = e.placeOf(k, e.place)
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
	step := e.target()
	if len(step.Keys) == 0 {
		return step.Position > 0
	}
	return len(step.Keys) >= len(keysOf(&s.model, e.place.node, &step))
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
