package match

import (
	"cmp"
	"math"
	"slices"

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
	hits     []hit
	branches []branch
	// singleScope is set if the trie has one scope. Once a filter covers a node, other filters can then add nothing.
	singleScope bool
}

// walk adds the hits of one trie, in the order of the edits. Consecutive targets often start with the same steps. If
// those steps alone decided the previous edit's hits, walk repeats the hits without running the NFA.
func (w *walker) walk(tr *trie) {
	w.singleScope = tr.scopes == 1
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
		e, first := w.withPath(i), len(w.hits)
		switch {
		case e.pathErr != nil:
			continue
		case e.sharedSteps >= decidedAfter:
			for _, h := range last {
				w.addHit(i, atOrBelow, h.filter, h.scopeNums)
			}
		default:
			w.mismatch = false
			decidedAfter = w.walkTarget(tr, i)
			last = w.hits[first:]
		}
		if w.mismatch {
			e.flags |= flagKeyMismatch
		}
	}
}

// undecided says that an edit's hits depend on more than the first steps of its target.
const undecided = math.MaxInt

func (w *walker) addHit(i int32, r relation, filter *node, scopeNums []int32) {
	w.hits = append(w.hits, hit{edit: i, relation: r, scopeNums: scopeNums, filter: filter})
}

// walkTarget adds the hits of one edit. If the target's first steps decided them, whatever the operation and the
// value, it returns the number of those steps. Otherwise it returns undecided.
func (w *walker) walkTarget(tr *trie, i int32) (decidedAfter int) {
	steps := w.all[i].path
	var before []state
	states := w.start(tr)
	for k := range steps {
		in := input{step: &steps[k], onPartialKeys: ambiguousEarlierStep}
		if k == len(steps)-1 {
			// An edit that clears a list affects every entry that a filter names. Any other edit affects only the
			// entries in its value, so the rest need no visit.
			if in.onPartialKeys = unambiguous; w.clears(i) {
				in.onPartialKeys = ambiguousLastStep
			}
		}
		if before, states = states, w.advance(states, &in); len(states) == 0 && !w.needsKeys {
			return max(decidedAfter, k+1)
		}
		for _, s := range states {
			switch {
			case len(s.node.ends) == 0:
			case s.ambiguity == unambiguous:
				if w.addHit(i, atOrBelow, s.node, s.node.ends); w.singleScope {
					return max(decidedAfter, k+1)
				}
			case s.ambiguity == ambiguousEarlierStep:
				w.addAmbiguousHit(i, s.node, s.node.ends)
				decidedAfter = undecided
			}
		}
	}
	if w.findAbove(i, states) {
		w.walkValue(i, before, states)
	}
	return undecided
}

// findAbove looks at the filters that go on where the target ends, and reports whether the value matters.
func (w *walker) findAbove(i int32, states []state) (above bool) {
	above = w.needsKeys
	for _, s := range states {
		switch {
		case s.node.loop != 0:
			// A "//" may match in any value, so the value is searched. But it gives no cleared hit, or its client
			// would get every delete.
			above = above || s.ambiguity != ambiguousEarlierStep
		case s.ambiguity == ambiguousEarlierStep:
			w.addAmbiguousHit(i, s.node, s.node.through)
		case s.ambiguity == ambiguousLastStep || s.node.hasChildren():
			if above = true; w.clears(i) {
				w.addHit(i, cleared, s.node, s.node.through)
			}
		}
	}
	return above
}

// addAmbiguousHit handles a filter that names one entry of a list which the target passes through without keys. The
// value may belong to another entry, so it is withheld.
func (w *walker) addAmbiguousHit(i int32, filter *node, scopeNums []int32) {
	e := w.withValue(i)
	if e.flags |= flagAbove; e.hasValue() {
		e.flags |= flagWithheld
	}
	if w.clears(i) {
		w.addHit(i, clearedAmbiguous, filter, scopeNums)
	}
}

// walkValue finds the subscribed branches of a value. before and after are the states on either side of the target's
// last step.
func (w *walker) walkValue(i int32, before, after []state) {
	e := w.withValue(i)
	if e.flags |= flagAbove; e.valueErr != nil {
		e.flags |= flagWithheld
	}
	first := len(w.branches)
	for _, targetNode := range e.targetNodes {
		if len(e.path) == 0 {
			w.walkMembers(after, e.tree, targetNode)
			continue
		}
		// The last step is consumed again, because the value may have keys and a module that the target lacks.
		step := e.target()
		if step.Module == "" {
			step.Module, _ = e.nameOf(targetNode)
		}
		w.walkNode(before, input{step: &step, tree: e.tree, node: targetNode, hasSiblings: len(e.targetNodes) > 1})
	}

	// Branches are grouped into one hit for each filter, so that the number of hits doesn't grow with the value.
	found := w.branches[first:]
	slices.SortFunc(found, func(a, b branch) int { return cmp.Compare(a.filter.id, b.filter.id) })
	for len(found) > 0 {
		filter, n := found[0].filter, 1
		for n < len(found) && found[n].filter == filter {
			n++
		}
		w.hits = append(w.hits, hit{i, inValue, filter.ends, filter, found[:n]})
		found = found[n:]
	}
}

func (w *walker) walkNode(from []state, in input) {
	states := w.advance(from, &in)
	taken, goesOn := false, w.needsKeys
	for _, s := range states {
		if s.ambiguity != unambiguous {
			continue
		}
		if len(s.node.ends) > 0 {
			w.branches, taken = append(w.branches, branch{s.node, in.node}), true
		}
		goesOn = goesOn || s.node.hasChildren()
	}
	switch t, n := in.tree, in.node; {
	case !goesOn || taken && w.singleScope:
	case t.Kind(n) == jsontree.Array:
		// An array is not a step of its own. Each element is a list entry with the array's name.
		for in.node = t.First(n); in.node != jsontree.None; in.node = t.Next(in.node) {
			w.walkNode(from, in)
		}
	default:
		w.walkMembers(states, t, n)
	}
	w.pop(states)
}

func (w *walker) walkMembers(from []state, t *jsontree.Tree, object jsontree.Node) {
	var step path.Step
	for n := t.First(object); n != jsontree.None; n = t.Next(n) {
		step.Module, step.Name = path.SplitName(t.Name(n))
		w.walkNode(from, input{step: &step, tree: t, node: n})
	}
}
