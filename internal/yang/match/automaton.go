package match

import (
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// doubt says how a state was reached.
type doubt uint8

const (
	sure doubt = iota
	// The target's last step stands for several entries, and the filter's for one of them. The value can tell.
	amongEntries
	// An earlier step of the target does. Nothing can tell which entry the value belongs to.
	blind
	doubts
)

type state struct {
	node  *node
	doubt doubt
}

// place is one step down the data: a step of a target, a node of a value, or the node that stands for the target.
type place struct {
	step *path.Step
	// widen, unless it is sure, is how a step that stands for several entries enters each that a filter names.
	widen doubt

	tree    *jsontree.Tree // nil for a target's step
	node    jsontree.Node
	several bool // the value holds other entries for the same target
}

// automaton runs indexes. Sets of states lie on one stack, from which the caller pops them.
type automaton struct {
	states []state
	// seen[loop, doubt] == round if that state is in the set being made. Only a loop has two ways in.
	seen  []uint64
	round uint64

	open     bool // the last advance met keys that its place left open
	mismatch bool // keys could not be compared; the caller resets it

	values [path.MaxKeys]string
	joined []byte
}

// start empties the stack, and returns the states at the root.
func (a *automaton) start(ix *index) []state {
	if need := int(ix.loops+1) * int(doubts); len(a.seen) < need {
		a.seen = make([]uint64, need)
	}
	a.states, a.open = a.states[:0], false
	a.round++
	a.enter(&ix.root, sure)
	return a.states
}

// advance pushes and returns the states one step further down.
func (a *automaton) advance(from []state, at *place) []state {
	first := len(a.states)
	a.round++
	a.open = false
	for _, s := range from {
		n := s.node
		if n.loop != 0 {
			a.enterLoop(n, s.doubt)
		}
		if n.star != nil {
			a.enter(n.star, s.doubt)
		}
		modules := n.children.get(at.step.Name)
		switch {
		case modules == nil:
		case at.step.Module == "":
			for i := range modules.rows {
				a.enterList(&modules.rows[i].value, s.doubt, at)
			}
		default:
			a.enterList(modules.get(at.step.Module), s.doubt, at)
			a.enterList(modules.get(""), s.doubt, at)
		}
	}
	return a.states[first:]
}

// pop takes the set that advance returned last off the stack.
func (a *automaton) pop(set []state) { a.states = a.states[:len(a.states)-len(set)] }

func (a *automaton) enter(n *node, d doubt) {
	a.states = append(a.states, state{n, d})
	if n.descend != nil {
		a.enterLoop(n.descend, d)
	}
}

func (a *automaton) enterLoop(n *node, d doubt) {
	if seen := &a.seen[int(n.loop)*int(doubts)+int(d)]; *seen != a.round {
		*seen = a.round
		a.states = append(a.states, state{n, d})
	}
}

func (a *automaton) enterList(l *list, d doubt, at *place) {
	if l == nil {
		return
	}
	if l.every != nil {
		a.enter(l.every, d)
	}
	for i := range l.shapes {
		a.enterEntries(&l.shapes[i], d, at)
	}
}

func (a *automaton) enterEntries(s *shape, d doubt, at *place) {
	values := a.values[:len(s.names)]
	known, ok := s.fromStep(at.step, values)
	if !ok {
		a.mismatch = true
		return
	}
	inEntry := at.tree != nil && at.tree.Kind(at.node) != jsontree.Array
	if inEntry {
		if known, ok = s.fromEntry(at, values, known); !ok {
			return
		}
	}
	switch {
	case known == s.allKeys():
		if entry := s.entries.get(joinKeys(&a.joined, values)); entry != nil {
			a.enter(*entry, d)
		} else if inEntry && len(at.step.Keys) == 0 && s.keyedOtherwise(at.tree, at.node) {
			a.mismatch = true
		}
	case inEntry:
		a.mismatch = true
	case at.widen == sure:
		a.open = true
	default:
		for _, entry := range s.entries.rows {
			if entry.value.agrees(values, known) {
				a.enter(entry.value, max(d, at.widen))
			}
		}
	}
}
