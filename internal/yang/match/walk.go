package match

import (
	"cmp"
	"math"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// relation says where an edit's target lies relative to a filter.
type relation uint8

const (
	// atOrBelow means that the filter covers the whole edit.
	atOrBelow relation = iota
	// inValue means that the target is above the filter, and the value holds a subscribed branch.
	inValue
	// cleared means that the target is above the filter, and the edit drops what was there.
	cleared
	// clearedAmbiguous is like cleared, but the value can't be cut, because its list entry is unknown.
	clearedAmbiguous
)

// hit says that an edit matters to the scopes whose filters end at, or pass through, one node of a trie.
type hit struct {
	edit      int32
	relation  relation
	guessed   bool // for atOrBelow
	scopeNums []int32
	filter    *node
	branches  []branch // for inValue
}

// branch is a node of a value at which a filter ends.
type branch struct {
	filter *node
	node   jsontree.Node
}

// walker runs the edits of one event through tries, and collects the hits.
type walker struct {
	edits
	automaton
	compiler *Compiler
	hits     []hit
	branches []branch
	// singleScope is set if the trie has one scope. Once a filter covers a node, other filters can then add nothing.
	singleScope bool
	// cached is set if the values are a cached tree's, and so whole enough for a condition.
	cached bool
	// resumable says where the sets of states end on the stack: the root's, and those after the previous target's leading
	// steps, as long as these led to nothing but states. A target with the same steps goes on from there.
	resumable []int
}

// walk adds the hits of one trie, in the order of the edits. Consecutive targets often start with the same steps. If
// those steps alone decided the previous edit's hits, walk repeats the hits without running the NFA.
func (w *walker) walk(tr *trie) {
	w.singleScope, w.cache = tr.scopes == 1, w.compiler.cacheOf(tr, w.schema)
	w.resumable = append(w.resumable[:0], 0, len(w.start(tr)))
	makeRoom(&w.hits, len(w.all))
	makeRoom(&w.branches, len(w.all))
	var (
		decidedAfter = undecided
		last         []hit // of the previous target
	)
	for i := range int32(len(w.all)) {
		if len(tr.root.ends) > 0 {
			w.addHit(i, atOrBelow, &tr.root, tr.root.ends)
			if w.singleScope || !tr.root.hasChildren() {
				continue
			}
		}
		e, first := w.withTarget(i), len(w.hits)
		if e.SharedSteps >= decidedAfter {
			w.resumable = w.resumable[:min(len(w.resumable), e.SharedSteps+2)]
			for _, h := range last {
				h.edit = i
				w.hits = append(w.hits, h)
			}
		} else {
			w.noticed = 0
			decidedAfter = w.walkTarget(i)
			last = w.hits[first:]
		}
		e.flags |= w.noticed
		if (e.Tail > 0 || e.Operation == edit.Delete) && w.walkOtherReadings(i) {
			decidedAfter = undecided
		}
		if e.namesakes != nil {
			w.walkNamesakes(i)
			decidedAfter = undecided
		}
	}
}

// makeRoom doubles a slice that is nearly full. append grows a long one by a quarter, and so leaves four times its size as garbage.
func makeRoom[T any](items *[]T, n int) {
	if cap(*items)-len(*items) < n {
		*items = append(make([]T, 0, 2*len(*items)+n), *items...)
	}
}

// undecided says that an edit's hits depend on more than the first steps of its target.
const undecided = math.MaxInt

func (w *walker) addHit(i int32, r relation, filter *node, scopeNums []int32) {
	w.hits = append(w.hits, hit{edit: i, relation: r, scopeNums: scopeNums, filter: filter})
}

// walkTarget adds the hits of one edit. If the target's first steps decided them, whatever the operation and the
// value, it returns the number of those steps. Otherwise it returns undecided.
func (w *walker) walkTarget(i int32) (decidedAfter int) {
	e := &w.all[i]
	var before []state
	// The last step is always consumed anew, because it is treated differently.
	k := min(e.SharedSteps, len(w.resumable)-2, max(len(e.Target)-1, 0))
	w.resumable, w.states, w.needsValue = w.resumable[:k+2], w.states[:w.resumable[k+1]], false
	states, onlyStates := w.states[w.resumable[k]:], true
	var in input
	for in.onPartialKeys = ambiguousEarlierStep; k < len(e.Target); k++ {
		in.step, in.SchemaNode = e.Target[k], e.Nodes[k+1]
		if k == len(e.Target)-1 && e.TargetErr == nil {
			// An edit that clears a list affects every entry that a filter names. Any other edit affects only the
			// entries in its value, so the rest need no visit.
			if in.onPartialKeys = unambiguous; w.all[i].Operation.Clears() {
				in.onPartialKeys = ambiguousLastStep
			}
		}
		if before, states = states, w.advance(states, &in); len(states) == 0 && !w.needsValue {
			return max(decidedAfter, k+1)
		}
		for _, s := range states {
			if len(s.node.ends) == 0 {
				continue
			}
			switch onlyStates = false; s.ambiguity {
			case ambiguousLastStep:
			case unambiguous:
				w.hits = append(w.hits, hit{edit: i, relation: atOrBelow, guessed: s.guessed, scopeNums: s.node.ends, filter: s.node})
				if w.singleScope {
					return max(decidedAfter, k+1)
				}
			case ambiguousEarlierStep:
				w.addAmbiguousHit(i, s.node, s.node.ends)
				decidedAfter = undecided
			}
		}
		if onlyStates && w.noticed == 0 && in.onPartialKeys == ambiguousEarlierStep {
			w.resumable = append(w.resumable, len(w.states))
		}
	}
	if e.TargetErr != nil {
		if slices.ContainsFunc(states, func(s state) bool { return s.node.hasChildren() }) {
			e.flags |= flagWithheld
		}
	} else if need := w.findAbove(i, states, e.Node()); need != notNeeded {
		w.walkValue(i, before, states, need)
	}
	return undecided
}

// valueNeed says how much an edit's value matters to the filters that go on where its target ends.
type valueNeed uint8

const (
	notNeeded valueNeed = iota
	// neededUnlessLeaf is the need of a "//", which goes on below every target, and so below leaves too.
	neededUnlessLeaf
	needed
)

// findAbove looks at the filters that go on where the target ends.
func (w *walker) findAbove(i int32, states []state, target *edit.SchemaNode) (need valueNeed) {
	if w.needsValue {
		need = needed
	}
	clears := w.all[i].Operation.Clears()
	for _, s := range states {
		n := s.node
		scopeNums, goesOn := n.through, n.hasChildren() && !target.IsLeaf()
		switch {
		case !goesOn && (s.ambiguity != ambiguousLastStep || len(n.ends) == 0):
			continue
		case !goesOn:
			scopeNums = n.ends
		case target.Node != nil && (clears || s.ambiguity == ambiguousEarlierStep):
			scopeNums = w.hearersOf(&w.automaton, n, target.Node)
		case n.loop != 0 && (!clears || !w.all[i].IsMountedEntry()):
			// Without the schema a "//" hears of nothing here, or its client would get every delete.
			if scopeNums = nil; clears {
				w.noticed |= flagGuessedDepth
			}
		}
		if s.ambiguity == ambiguousEarlierStep {
			if len(scopeNums) > 0 {
				w.addAmbiguousHit(i, n, scopeNums)
			}
			continue
		}
		if need = max(need, neededUnlessLeaf); target.Node != nil || !n.pastLoop && n.hasSteps() || len(n.ends) > 0 && s.ambiguity != unambiguous {
			need = needed
		}
		if clears && len(scopeNums) > 0 {
			w.addHit(i, cleared, n, scopeNums)
		}
	}
	return need
}

// addAmbiguousHit handles a filter that names one entry of a list which the target passes through without keys. The
// value may belong to another entry, so it is withheld.
func (w *walker) addAmbiguousHit(i int32, filter *node, scopeNums []int32) {
	e := w.withValue(i)
	if e.flags |= flagAbove; e.hasValue() {
		e.flags |= flagWithheld
	}
	if w.all[i].Operation.Clears() {
		w.addHit(i, clearedAmbiguous, filter, scopeNums)
	}
}

// walkValue finds the subscribed branches of a value. before and after are the states on either side of the target's
// last step.
func (w *walker) walkValue(i int32, before, after []state, need valueNeed) {
	e := w.withValue(i)
	if e.flags |= flagAbove; e.valueErr != nil && (need == needed || !w.seemsLeafValue(i)) {
		e.flags |= flagWithheld
	}
	if w.needsValue && len(e.targetNodes) == 0 && e.LastStep().Position > 0 {
		w.noticed |= flagKeyMismatch
	}
	// If the target doesn't say which entry or module it clears, the filters that hear of it depend on the value.
	clearsWhatValueSays := w.needsValue && w.all[i].Operation.Clears()
	first := len(w.branches)
	for _, targetNode := range e.targetNodes {
		in := input{SchemaNode: *e.Node(), tree: e.tree, value: targetNode, hasSiblings: len(e.targetNodes) > 1}
		if len(e.Target) == 0 {
			w.walkMembers(after, &in)
			continue
		}
		// The last step is consumed again, because the value may have keys and a module that the target lacks.
		if in.step = e.LastStep(); in.step.Module == "" && in.Node == nil {
			if in.step.Module, _ = e.nameOf(targetNode); w.model.NamesNoModule(in.step.Module) {
				in.step.Module = ""
			}
			in.Module = cmp.Or(in.step.Module, in.Module)
		}
		if clearsWhatValueSays && !in.hasSiblings {
			states := w.advance(before, &in)
			w.findAbove(i, states, e.Node())
			w.pop(states)
		}
		w.walkNode(before, &in)
	}

	// Branches are grouped into one hit for each filter, so that the number of hits doesn't grow with the value.
	found := w.branches[first:]
	slices.SortFunc(found, func(a, b branch) int { return cmp.Compare(a.filter.id, b.filter.id) })
	for len(found) > 0 {
		filter, n := found[0].filter, 1
		for n < len(found) && found[n].filter == filter {
			n++
		}
		w.hits = append(w.hits, hit{edit: i, relation: inValue, scopeNums: filter.ends, filter: filter, branches: found[:n]})
		found = found[n:]
	}
}

func (w *walker) walkNode(from []state, in *input) {
	states := w.advance(from, in)
	if w.cached && in.tree.Kind(in.value) == jsontree.Object && hasConditions(states) {
		object := objectIn(in.tree, in.value)
		states = w.meetConditions(states, &object, &in.SchemaNode)
	}
	taken, goesOn := false, w.needsValue
	for _, s := range states {
		if s.ambiguity != unambiguous {
			continue
		}
		if len(s.node.ends) > 0 {
			w.branches, taken = append(w.branches, branch{s.node, in.value}), true
		}
		goesOn = goesOn || s.node.hasChildren()
	}
	switch t, n := in.tree, in.value; {
	case !goesOn || taken && w.singleScope:
	case t.Kind(n) == jsontree.Array:
		// An array is not a step of its own. Each element is a list entry with the array's name.
		for in.value = t.First(n); in.value != jsontree.None; in.value = t.Next(in.value) {
			w.walkNode(from, in)
		}
		in.value = n
	default:
		w.walkMembers(states, in)
	}
	w.pop(states)
}

func (w *walker) walkMembers(from []state, object *input) {
	t := object.tree
	if t.Kind(object.value) != jsontree.Object {
		return
	}
	in := input{tree: t}
	step := &in.step
	for in.value = t.First(object.value); in.value != jsontree.None; in.value = t.Next(in.value) {
		member := t.Name(in.value)
		if path.Annotates(member) {
			w.walkAnnotation(from, &object.SchemaNode, member[1:], in.value)
			continue
		}
		step.Module, step.Name = path.SplitName(member)
		child := w.member(object.Node, step, t, in.value)
		if in.SetBelow(&object.SchemaNode, step.Module, child); in.Unknown() {
			w.noticed |= flagUnknownNode
		}
		w.walkNode(from, &in)
	}
}

// walkAnnotation gives an annotation to the filters that end at its leaf. Its content is no data, and is not searched.
func (w *walker) walkAnnotation(from []state, parent *edit.SchemaNode, leaf string, annotation jsontree.Node) {
	if leaf == "" {
		return // It is about the parent, which no filter has taken whole.
	}
	var in input
	in.step.Module, in.step.Name = path.SplitName(leaf)
	in.SetBelow(parent, in.step.Module, w.child(parent.Node, in.step.Module, in.step.Name))
	states := w.advance(from, &in)
	for _, s := range states {
		if s.ambiguity == unambiguous && len(s.node.ends) > 0 {
			w.branches = append(w.branches, branch{s.node, annotation})
		}
	}
	w.pop(states)
}
