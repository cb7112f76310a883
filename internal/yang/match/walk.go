package match

import (
	"cmp"
	"math"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// relation is how an edit stands to a filter.
type relation uint8

const (
	atOrBelow    relation = iota
	inValue               // the edit is above, and its value holds a subscribed branch
	cleared               // the edit is above, and drops what was there
	clearedBlind          // the same, but its value can't be cut for this filter
)

// finding says that an edit concerns some owners of an index.
type finding struct {
	edit     int32
	relation relation
	owners   []int32
	filter   *node
	branches []branch // for inValue
}

// branch is a node of a value at which a filter ends.
type branch struct {
	filter *node
	node   jsontree.Node
}

// walker runs the edits of one event through indexes.
type walker struct {
	edits
	automaton
	findings []finding
	branches []branch
	sole     bool // the index has one owner, so the first filter that takes a node settles it
}

// walk adds the findings of one index, in the order of the edits.
func (w *walker) walk(ix *index) {
	w.sole = ix.owners == 1
	var (
		settled = unsettled
		last    []finding // of the previous target
	)
	for i := range int32(len(w.all)) {
		if len(ix.root.ends) > 0 {
			w.find(i, atOrBelow, &ix.root, ix.root.ends)
			if w.sole || !ix.root.leadsOn() {
				continue
			}
		}
		e, first := w.withPath(i), len(w.findings)
		switch {
		case e.pathErr != nil:
			continue
		case e.shared >= settled:
			for _, f := range last {
				w.find(i, atOrBelow, f.filter, f.owners)
			}
		default:
			w.mismatch = false
			settled = w.walkTarget(ix, i)
			last = w.findings[first:]
		}
		if w.mismatch {
			e.notes |= noteKeyMismatch
		}
	}
}

const unsettled = math.MaxInt

func (w *walker) find(i int32, r relation, filter *node, owners []int32) {
	w.findings = append(w.findings, finding{edit: i, relation: r, owners: owners, filter: filter})
}

// walkTarget adds the findings of one edit. If its first steps settled them, whatever the operation and the value,
// it returns how many: the same holds for the next target that starts so.
func (w *walker) walkTarget(ix *index, i int32) (settled int) {
	steps := w.all[i].path
	var before []state
	states := w.start(ix)
	for k := range steps {
		at := place{step: &steps[k], widen: blind}
		if k == len(steps)-1 {
			// Other operations concern only the entries in their value, so there is no need to visit all.
			if at.widen = sure; w.clears(i) {
				at.widen = amongEntries
			}
		}
		if before, states = states, w.advance(states, &at); len(states) == 0 && !w.open {
			return max(settled, k+1)
		}
		for _, s := range states {
			switch {
			case len(s.node.ends) == 0:
			case s.doubt == sure:
				if w.find(i, atOrBelow, s.node, s.node.ends); w.sole {
					return max(settled, k+1)
				}
			case s.doubt == blind:
				w.findBlind(i, s.node, s.node.ends)
				settled = unsettled
			}
		}
	}
	if w.findAbove(i, states) {
		w.walkValue(i, before, states)
	}
	return unsettled
}

// findAbove looks at the filters that go on where the target ends, and reports whether the value matters.
func (w *walker) findAbove(i int32, states []state) (above bool) {
	above = w.open
	for _, s := range states {
		switch {
		case s.node.loop != 0:
			// A "//" is above everything. If that made a delete anywhere the client's, it would get them all.
			above = above || s.doubt != blind
		case s.doubt == blind:
			w.findBlind(i, s.node, s.node.through)
		case s.doubt == amongEntries || s.node.leadsOn():
			if above = true; w.clears(i) {
				w.find(i, cleared, s.node, s.node.through)
			}
		}
	}
	return above
}

func (w *walker) findBlind(i int32, filter *node, owners []int32) {
	e := w.withValue(i)
	if e.notes |= noteAbove; e.hasValue() {
		e.notes |= noteWithheld
	}
	if w.clears(i) {
		w.find(i, clearedBlind, filter, owners)
	}
}

// walkValue finds the subscribed branches of a value. before is the states before the target's last step.
func (w *walker) walkValue(i int32, before, after []state) {
	e := w.withValue(i)
	if e.notes |= noteAbove; e.valueErr != nil {
		e.notes |= noteWithheld
	}
	first := len(w.branches)
	for _, top := range e.tops {
		if len(e.path) == 0 {
			w.walkMembers(after, e.tree, top)
			continue
		}
		// The last step is taken again, as the value may know keys and a module that the target doesn't.
		step := e.target()
		if step.Module == "" {
			step.Module, _ = e.nameOf(top)
		}
		w.walkNode(before, place{step: &step, tree: e.tree, node: top, several: len(e.tops) > 1})
	}

	// One finding for each filter, not each branch, keeps their number independent of the value's size.
	found := w.branches[first:]
	slices.SortFunc(found, func(a, b branch) int { return cmp.Compare(a.filter.id, b.filter.id) })
	for len(found) > 0 {
		filter, n := found[0].filter, 1
		for n < len(found) && found[n].filter == filter {
			n++
		}
		w.findings = append(w.findings, finding{i, inValue, filter.ends, filter, found[:n]})
		found = found[n:]
	}
}

func (w *walker) walkNode(from []state, at place) {
	states := w.advance(from, &at)
	taken, goesOn := false, w.open
	for _, s := range states {
		if s.doubt != sure {
			continue
		}
		if len(s.node.ends) > 0 {
			w.branches, taken = append(w.branches, branch{s.node, at.node}), true
		}
		goesOn = goesOn || s.node.leadsOn()
	}
	switch t, n := at.tree, at.node; {
	case !goesOn || taken && w.sole:
	case t.Kind(n) == jsontree.Array:
		// An array is no step: each element is an entry under the member's name.
		for at.node = t.First(n); at.node != jsontree.None; at.node = t.Next(at.node) {
			w.walkNode(from, at)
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
		w.walkNode(from, place{step: &step, tree: t, node: n})
	}
}
