package match

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Stepper runs a scope's NFA on a cached tree, one node at a time, so that its caller reads only the nodes that it
// needs. It takes what a [Matcher] takes of a replace of the root with that tree, and follows conditions too. It is
// for one goroutine.
type Stepper struct {
	walker walker
	cutter cutter
	root   Position
	text   []byte
	parsed jsontree.Tree
	object Object
	// finds is set in a [Finder].
	finds bool
}

// Position says how a scope's filters stand at a node. The zero value takes nothing.
type Position struct {
	whole  bool
	states []state
	// ends is set if a filter's last step takes the node.
	ends bool
	// before has the states at the parent, if the node's content may lead from them to further states.
	before []state

	module, name string // as they are written
	inSchema     edit.SchemaNode
}

// Everything is the position at any node of a scope without filters.
func Everything() Position { return Position{whole: true} }

// Whole reports whether a filter takes the node and all below it.
func (p *Position) Whole() bool { return p.whole }

// None reports whether no filter can take the node or anything below it.
func (p *Position) None() bool { return !p.whole && len(p.states) == 0 && p.before == nil }

// Equal reports whether the filters take the same below two versions of a node, wherever those are the same.
func (p *Position) Equal(other *Position) bool {
	return p.whole == other.whole && p.module == other.module && p.inSchema == other.inSchema &&
		slices.Equal(p.states, other.states) && slices.Equal(p.before, other.before)
}

// Stepper starts a scope at the root of a tree. A nil scope takes nothing.
func (c *Compiler) Stepper(scope *Scope, model schema.Model) *Stepper {
	return c.Start(new(Stepper), scope, model)
}

// Start is Stepper in the memory of a zero one.
func (c *Compiler) Start(s *Stepper, scope *Scope, model schema.Model) *Stepper {
	if w := &s.walker; scope != nil {
		w.model, w.schema, w.cache, w.singleScope = model, model.Schema, c.cacheOf(&scope.trie, model.Schema), true
		w.cached, s.root.inSchema.Node = true, model.Root()
		s.settle(&s.root, w.start(&scope.trie), nil)
	}
	return s
}

// Root is the position at the root.
func (s *Stepper) Root() Position { return s.root }

// settle takes a set of states off the stack, and gives it to a position. Below a "//" it is mostly the parent's.
func (s *Stepper) settle(at *Position, states, parents []state) {
	at.ends = slices.ContainsFunc(states, func(s state) bool { return len(s.node.ends) > 0 })
	switch at.whole = at.ends && !s.finds; {
	case at.whole:
		at.states, at.before = nil, nil
	case slices.Equal(states, parents):
		at.states = parents
	default:
		at.states = slices.Clone(states)
	}
	s.walker.pop(states)
}

// Member goes from an object to one of its members, as far as the name alone decides.
func (s *Stepper) Member(object *Position, name string) Position {
	if len(object.states) == 0 {
		return Position{whole: object.whole}
	}
	var at Position
	leaf, annotates := strings.CutPrefix(name, "@")
	if leaf == "" && annotates {
		return at // It is about the object, which no filter has taken whole.
	}
	w := &s.walker
	at.module, at.name = path.SplitName(leaf)
	var child *schema.Node
	if object.inSchema.Node != nil {
		child = object.inSchema.Node.Child(at.module, at.name)
	}
	at.inSchema.SetBelow(&object.inSchema, at.module, child)
	states := w.advance(object.states, &input{step: at.step(), SchemaNode: at.inSchema})
	if w.needsValue {
		at.before = object.states
	}
	if s.settle(&at, states, object.states); annotates {
		return Position{whole: at.whole}
	}
	return at
}

func (p *Position) step() path.Step { return path.Step{Module: p.module, Name: p.name} }

// Object goes from a member to its container, or to one of its entries. Predicates are tested on the object.
func (s *Stepper) Object(member *Position, object Object) Position {
	at, w := *member, &s.walker
	if at.before = nil; member.before != nil && s.parse(object.Leaves...) {
		s.object = object
		in := input{step: at.step(), SchemaNode: at.inSchema, tree: &s.parsed, value: jsontree.Root, object: &s.object}
		s.settle(&at, w.advance(member.before, &in), member.states)
	}
	if hasConditions(at.states) {
		s.settle(&at, w.meetConditions(w.push(at.states), &object, &at.inSchema), at.states)
		// Without this, a walk would go on below each entry that meets no condition.
		if !at.ends && !slices.ContainsFunc(at.states, func(s state) bool { return s.node.hasSteps() || s.node.loop != 0 }) {
			at.states = nil
		}
	}
	return at
}

// parse indexes some leaves as an object. It fails only past the limits of an event, and then no filter looks inside.
func (s *Stepper) parse(leaves ...tree.Leaf) bool {
	s.text = append(tree.AppendLeaves(append(s.text[:0], '{'), leaves...), '}')
	return s.parsed.Parse(jsontree.View(s.text)) == nil
}

// Leaves returns the leaves that an object has in the cut, if it is there at all, and whether that is sure because a
// filter takes one of them or the whole object. For an entry, listKeys has what its list's row knows of its keys.
func (s *Stepper) Leaves(object *Position, leaves []tree.Leaf, isEntry bool, listKeys []string) (kept []tree.Leaf, taken bool) {
	if object.whole {
		return leaves, true
	}
	keys := s.keptKeys(object, isEntry, listKeys)
	for _, leaf := range leaves {
		if cut, ok := s.cutLeaf(object, leaf); ok {
			kept, taken = append(kept, cut), true
		} else if isKey(leaf, leaves, keys, object.inSchema.Node) {
			kept = append(kept, leaf)
		}
	}
	return kept, taken
}

// keptKeys names the leaves that an object keeps on the way to a subscribed branch, by the rules of cutter.keepKeys.
func (s *Stepper) keptKeys(object *Position, isEntry bool, listKeys []string) []string {
	if node := object.inSchema.Node; node != nil && node.Kind == schema.List {
		return node.Keys
	} else if node != nil {
		return listKeys
	}
	keys := slices.Concat(listKeys, s.walker.model.Keys(nil, object.module, object.name))
	for _, state := range object.states {
		if keyed := state.node.keyedStep; keyed != nil {
			keys = append(keys, path.KeyNames(keyed.Keys)...)
		}
	}
	if isEntry || len(keys) > 0 {
		keys = append(keys, schema.LikelyKeys()...)
	}
	return keys
}

// isKey reports whether a leaf is one of the named keys. One with a module is an augmentation, if there is one without.
func isKey(leaf tree.Leaf, all []tree.Leaf, keys []string, list *schema.Node) bool {
	module, name := path.SplitName(leaf.Name)
	if !slices.Contains(keys, name) {
		return false
	}
	if leaf.Value == "null" || strings.ContainsAny(leaf.Value[:1], "{[") {
		return leaf.Value == "[null]" && list != nil && module == ""
	}
	return module == "" || list == nil && !slices.ContainsFunc(all, func(other tree.Leaf) bool { return other.Name == name })
}

// cutLeaf returns what the filters take of a leaf. They may take a part of a leaf-list or of anydata.
func (s *Stepper) cutLeaf(object *Position, leaf tree.Leaf) (cut tree.Leaf, taken bool) {
	at := s.Member(object, leaf.Name)
	holdsObjects := leaf.Value[0] == '{' || leaf.Value[0] == '[' && strings.Contains(leaf.Value, "{")
	if taken = at.whole || at.ends; taken || at.None() || at.before == nil && !holdsObjects || !s.parse(leaf) {
		return leaf, taken
	}
	w, c, t := &s.walker, &s.cutter, &s.parsed
	w.use(w.model, 0)
	w.branches = w.branches[:0]
	if w.walkMembers(object.states, &input{SchemaNode: object.inSchema, tree: t, value: jsontree.Root}); len(w.branches) == 0 {
		return leaf, false
	}
	c.begin(&editState{tree: t, value: jsontree.Root}, &w.lookups)
	for _, b := range w.branches {
		c.addPredicates(b.filter)
		c.keep(b.node)
	}
	c.withKeys = true
	c.prune(jsontree.Root, false, nil, object.inSchema.Node)
	_ = t.Parse(string(t.AppendWithout(nil, t.Span(jsontree.Root), c.spans))) // A cut of valid JSON is valid.
	value := t.First(jsontree.Root)
	if cut = (tree.Leaf{Name: leaf.Name, Value: t.Raw(value)}); t.Next(value) != jsontree.None {
		cut.Annotation = t.Raw(t.Next(value))
	}
	return cut, true
}

// Entries returns the canonical keys of all entries of a list that the filters can take anything of, in the order of
// names. It fails if some filter takes entries by anything but all of those keys.
func (s *Stepper) Entries(list *Position, names []string) (entries [][]path.Key, ok bool) {
	if list.whole || len(list.states) > 0 || len(names) == 0 {
		return nil, false
	}
	for _, state := range list.before {
		modules := state.node.children.get(list.name)
		for m := 0; modules != nil && m < len(modules.items); m++ {
			for i := range modules.items[m].value.keyGroups {
				g := &modules.items[m].value.keyGroups[i]
				if list.inSchema.Node != nil {
					g = s.walker.cache.group(g, list.inSchema.Node)
				}
				if entries, ok = g.appendEntries(entries, names); !ok {
					return nil, false
				}
			}
		}
	}
	return entries, true
}

func (g *keyGroup) appendEntries(entries [][]path.Key, names []string) (_ [][]path.Key, ok bool) {
	own := g.names
	if slices.Equal(own, []string{""}) && g.list == nil {
		own = []string{schema.LikeliestKey}
	}
	if g.any != 0 || len(own) != len(names) || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(own, name) }) {
		return nil, false
	}
	for _, e := range g.entries.items {
		keys := make([]path.Key, len(names))
		for i, key := range e.value.node.keyedStep.Keys {
			keys[slices.Index(names, own[i])].Value = edit.Canonical(g.list, own[i], key.Value)
		}
		entries = append(entries, keys)
	}
	return entries, true
}
