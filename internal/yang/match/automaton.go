package match

import (
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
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
	// guessed is set if a guess about keys led here.
	guessed bool
}

// input is what the NFA consumes in one transition: a step of a target, or a node of a value.
type input struct {
	step path.Step
	edit.SchemaNode
	// onPartialKeys applies when the step lacks some of a filter's keys. Every entry that the step may stand for is
	// then entered with this ambiguity. If it is unambiguous, none is entered and needsValue is set.
	onPartialKeys ambiguity
	// admits, if it is set, says which of the filters' steps with keys may be taken.
	admits func(*keyGroup) bool

	tree  *jsontree.Tree // nil for a target's step
	value jsontree.Node
	// hasSiblings is set if the value holds other entries for the same target.
	hasSiblings bool
	// object is set for a container or an entry of a cached tree.
	object *Object
}

// automaton runs a trie as an NFA. The sets of active states are kept on one stack, so that a walk can return from a
// child of a JSON value to its parent's set without allocating.
type automaton struct {
	trie *trie
	// schema and cache are nil if the device has no schema.
	schema *schema.Schema
	cache  *schemaCache

	states []state
	// seen keeps duplicates out of the set that is being built. It has a slot for each loop state and ambiguity,
	// which equals generation if that state is in the set. Other states have only one way in, so they need none.
	seen       []uint64
	generation uint64

	// needsValue is set if the last input lacked keys or a module that a filter names. The value may have them.
	needsValue bool
	// unsureRoot is set if the first input is only guessed to be a top node. A "*" would then take any node, and shift all
	// of its filter to another depth.
	unsureRoot bool
	// noticed gathers flags for the edit. The caller resets it.
	noticed editFlags

	values [path.MaxKeys]string
	joined []byte
}

// start empties the stack, and returns the states at the root.
func (a *automaton) start(tr *trie) []state {
	if need := int(tr.loops+1) * int(numAmbiguities); len(a.seen) < need {
		a.seen = make([]uint64, need)
	}
	a.trie, a.states, a.needsValue = tr, a.states[:0], false
	a.generation++
	a.enter(&tr.root, state{})
	return a.states
}

// advance consumes one input. It pushes the set of states that follows, and returns it.
func (a *automaton) advance(from []state, in *input) []state {
	first := len(a.states)
	a.generation++
	a.needsValue = false
	for _, s := range from {
		n := s.node
		if n.loop != 0 {
			a.enterLoop(n, s)
		}
		if n.stars != nil {
			a.enterStars(n.stars, s, in)
		}
		modules := n.children.get(in.step.Name)
		switch {
		case modules == nil:
		case in.Node != nil:
			for i := range modules.items {
				if m := &modules.items[i]; in.IsWritten(m.key) {
					a.enterList(&m.value, s, in)
				}
			}
		case in.step.Module == "":
			for i := range modules.items {
				a.enterList(&modules.items[i].value, s, in)
			}
		default:
			a.enterList(modules.get(in.step.Module), s, in)
			a.enterList(modules.get(""), s, in)
		}
	}
	return a.states[first:]
}

// push puts an earlier set back on the stack, so that more states can join it.
func (a *automaton) push(set []state) []state {
	a.generation++
	for _, s := range set {
		if s.node.loop != 0 {
			a.enterLoop(s.node, s)
		} else {
			a.states = append(a.states, s)
		}
	}
	return a.states[len(a.states)-len(set):]
}

// pop takes the set that advance returned last off the stack.
func (a *automaton) pop(set []state) { a.states = a.states[:len(a.states)-len(set)] }

// enter activates a node, and the loop state after it, because a "//" may stand for no steps at all.
func (a *automaton) enter(n *node, from state) {
	from.node = n
	a.states = append(a.states, from)
	if n.descend != nil {
		a.enterLoop(n.descend, from)
	}
}

func (a *automaton) enterLoop(n *node, from state) {
	if seen := &a.seen[int(n.loop)*int(numAmbiguities)+int(from.ambiguity)]; *seen != a.generation {
		*seen, from.node = a.generation, n
		a.states = append(a.states, from)
	}
}

// enterStars gives a node whose module is unknown to no "module:*", which would otherwise take every module's data.
func (a *automaton) enterStars(stars *orderedMap[*node], from state, in *input) {
	plain := stars.get("")
	if plain != nil && (!a.unsureRoot || from.node != &a.trie.root) {
		if a.enter(*plain, from); len(stars.items) == 1 {
			return
		}
	}
	if in.Module == "" {
		a.needsValue = true
		return
	}
	if n := stars.get(in.Module); n != nil {
		a.enter(*n, from)
	}
	if in.Node == nil || in.Node.Module.Prefix == in.Module {
		return
	}
	if m := in.Node.Module; stars.get(m.Prefix) != nil && a.schema.ModuleNamed(m.Prefix) == m {
		a.enter(*stars.get(m.Prefix), from)
	}
}

func (a *automaton) enterList(l *list, from state, in *input) {
	if l == nil {
		return
	}
	if l.anyEntry != nil {
		a.enter(l.anyEntry, from)
	}
	for i := range l.keyGroups {
		g := &l.keyGroups[i]
		if in.Node != nil {
			g = a.cache.group(g, in.Node)
		}
		if in.object != nil && !l.keyGroups[i].positional && !in.object.namesKeys(g) {
			a.enterTested(&l.keyGroups[i], from, in)
		} else if in.admits == nil || in.admits(g) {
			a.enterEntries(g, from, in)
		}
	}
}

// enterEntries activates the nodes of a key group whose key values are the input's.
func (a *automaton) enterEntries(g *keyGroup, from state, in *input) {
	keys := inputKeys{values: a.values[:len(g.names)]}
	if !keys.fromStep(g, &in.step) {
		a.noticed |= flagKeyMismatch
		return
	}
	inEntry := in.tree != nil && in.tree.Kind(in.value) != jsontree.Array
	agrees := !inEntry || keys.fromEntry(g, in)
	if keys.guessed {
		a.noticed |= flagGuessedKeys
		from.guessed = true
	}
	switch {
	case !agrees:
	case keys.known == g.allKeys():
		if e := g.entries.get(joinKeys(&a.joined, keys.values)); e != nil {
			a.enterEntry(e, from)
		} else if keys.guessed && inEntry && len(in.step.Keys) == 0 && g.keyedByFirstLeaf(in.tree, in.value) {
			a.noticed |= flagKeyMismatch
		}
	case inEntry:
		a.noticed |= flagKeyMismatch
	case in.step.Position > 0:
		// A position is one entry, and only a value can say which.
		if a.needsValue = true; in.onPartialKeys == ambiguousEarlierStep {
			a.noticed |= flagKeyMismatch
		}
	case in.onPartialKeys == unambiguous:
		a.needsValue = true
	default:
		from.ambiguity = max(from.ambiguity, in.onPartialKeys)
		for i := range g.entries.items {
			if e := &g.entries.items[i]; keys.agreeWith(e.key) {
				a.enterEntry(&e.value, from)
			}
		}
	}
}

func (a *automaton) enterEntry(e *entry, from state) {
	for ; e != nil; e = e.synonym {
		a.enter(e.node, from)
	}
}
