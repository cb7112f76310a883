package match

import (
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// ambiguity says whether a state was reached through a target's step that stands for several list entries, where the
// filter names one of them. /site/cell is such a target for the filter /site/cell[id=4].
type ambiguity uint8

const (
	unambiguous ambiguity = iota
	// ambiguousLastStep means that it was the target's last step. The keys in the value tell the entries apart.
	ambiguousLastStep
	// ambiguousEarlierStep means that it was an earlier step, so nothing says which entry the value belongs to.
	ambiguousEarlierStep
	numAmbiguities
)

// state is an active state of the NFA.
type state struct {
	node      *node
	ambiguity ambiguity
}

// input is what the NFA consumes in one transition: a step of a target, or a node of a value.
type input struct {
	step *path.Step
	// onPartialKeys applies when the step lacks some of a filter's keys. Every entry that the step may stand for is
	// then entered with this ambiguity. If it is unambiguous, none is entered and needsKeys is set.
	onPartialKeys ambiguity

	tree *jsontree.Tree // nil for a target's step
	node jsontree.Node
	// hasSiblings is set if the value holds other entries for the same target.
	hasSiblings bool
}

// automaton runs a trie as an NFA. The sets of active states are kept on one stack, so that a walk can return from a
// child of a JSON value to its parent's set without allocating.
type automaton struct {
	states []state
	// seen keeps duplicates out of the set that is being built. It has a slot for each loop state and ambiguity,
	// which equals generation if that state is in the set. Other states have only one way in, so they need none.
	seen       []uint64
	generation uint64

	// needsKeys is set if the last input lacked keys that a filter names. The entries in the value may have them.
	needsKeys bool
	// mismatch is set if keys could not be compared. The caller resets it.
	mismatch bool

	values [path.MaxKeys]string
	joined []byte
}

// start empties the stack, and returns the states at the root.
func (a *automaton) start(tr *trie) []state {
	if need := int(tr.loops+1) * int(numAmbiguities); len(a.seen) < need {
		a.seen = make([]uint64, need)
	}
	a.states, a.needsKeys = a.states[:0], false
	a.generation++
	a.enter(&tr.root, unambiguous)
	return a.states
}

// advance consumes one input. It pushes the set of states that follows, and returns it.
func (a *automaton) advance(from []state, in *input) []state {
	first := len(a.states)
	a.generation++
	a.needsKeys = false
	for _, s := range from {
		n := s.node
		if n.loop != 0 {
			a.enterLoop(n, s.ambiguity)
		}
		if n.star != nil {
			a.enter(n.star, s.ambiguity)
		}
		modules := n.children.get(in.step.Name)
		switch {
		case modules == nil:
		case in.step.Module == "":
			for i := range modules.items {
				a.enterList(&modules.items[i].value, s.ambiguity, in)
			}
		default:
			a.enterList(modules.get(in.step.Module), s.ambiguity, in)
			a.enterList(modules.get(""), s.ambiguity, in)
		}
	}
	return a.states[first:]
}

// pop takes the set that advance returned last off the stack.
func (a *automaton) pop(set []state) { a.states = a.states[:len(a.states)-len(set)] }

// enter activates a node, and the loop state after it, because a "//" may stand for no steps at all.
func (a *automaton) enter(n *node, amb ambiguity) {
	a.states = append(a.states, state{n, amb})
	if n.descend != nil {
		a.enterLoop(n.descend, amb)
	}
}

func (a *automaton) enterLoop(n *node, amb ambiguity) {
	if seen := &a.seen[int(n.loop)*int(numAmbiguities)+int(amb)]; *seen != a.generation {
		*seen = a.generation
		a.states = append(a.states, state{n, amb})
	}
}

func (a *automaton) enterList(l *list, amb ambiguity, in *input) {
	if l == nil {
		return
	}
	if l.anyEntry != nil {
		a.enter(l.anyEntry, amb)
	}
	for i := range l.keyGroups {
		a.enterEntries(&l.keyGroups[i], amb, in)
	}
}

// enterEntries activates the nodes of a key group whose key values are the input's.
func (a *automaton) enterEntries(s *keyGroup, amb ambiguity, in *input) {
	values := a.values[:len(s.names)]
	known, ok := s.fromStep(in.step, values)
	if !ok {
		a.mismatch = true
		return
	}
	inEntry := in.tree != nil && in.tree.Kind(in.node) != jsontree.Array
	if inEntry {
		if known, ok = s.fromEntry(in, values, known); !ok {
			return
		}
	}
	switch {
	case known == s.allKeys():
		if entry := s.entries.get(joinKeys(&a.joined, values)); entry != nil {
			a.enter(*entry, amb)
		} else if inEntry && len(in.step.Keys) == 0 && s.keyedByFirstLeaf(in.tree, in.node) {
			a.mismatch = true
		}
	case inEntry:
		a.mismatch = true
	case in.onPartialKeys == unambiguous:
		a.needsKeys = true
	default:
		for _, entry := range s.entries.items {
			if entry.value.hasKeyValues(values, known) {
				a.enter(entry.value, max(amb, in.onPartialKeys))
			}
		}
	}
}
