package match

import (
	"math"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// mostSteps bounds a search for the sake of one request.
const mostSteps = 200_000

// CanMatch reports whether the model's schema has a node that the filter names, with the keys and leaves that it tests.
// One side of a "|" is enough. It is true without a schema, and when finding out would take long.
func CanMatch(filter string, model schema.Model) bool {
	var tr trie
	if tr.add([]string{filter}, model.ListKeys) != nil {
		return false
	}
	if model.Schema == nil {
		return true
	}
	s := newSearch(&tr, newSchemaCache(&tr, model.Schema), model.Schema)
	s.intoAnyData, s.firstOnly, s.stepsLeft, s.admits = true, true, mostSteps, (*keyGroup).namesLeaves
	s.from(&tr.root, model.Schema.Root)
	return len(s.ends) > 0 || s.stepsLeft <= 0
}

// TestingStep finds a step whose predicate is written as keys are, and names a leaf that the schema knows to be no key.
// It gives nil if there is none, and when finding out would take long.
func TestingStep(paths []path.Path, in *schema.Schema) *path.Step {
	stepsLeft := mostSteps
	for _, steps := range paths {
		for i, step := range steps {
			if len(step.Keys) == 0 || step.Positional() || stepsLeft <= 0 {
				continue
			}
			alone := slices.Clone(steps)
			for j := range alone {
				alone[j].Keys = nil
			}
			alone[i].Keys = step.Keys
			var tr trie
			tr.insert(alone, 0, path.ListKeys{})
			s := newSearch(&tr, newSchemaCache(&tr, in), in)
			s.firstOnly, s.stepsLeft, s.admits = true, stepsLeft, (*keyGroup).testsLeaf
			if s.from(&tr.root, in.Root); len(s.ends) > 0 {
				return &steps[i]
			}
			stepsLeft = s.stepsLeft
		}
	}
	return nil
}

// isTested reports whether the schema has a group's key as a leaf that is no key.
func (g *keyGroup) isTested(key int) bool {
	return g.any&(1<<key) == 0 && !slices.Contains(g.listKeys, g.names[key]) && leadsToLeaf(path.Path{{Name: g.names[key]}}, g.list, false)
}

func (g *keyGroup) testsLeaf() bool {
	for key := range g.names {
		if g.isTested(key) {
			return true
		}
	}
	return false
}

// namesLeaves reports whether the schema has all that a group names, be it a key or not.
func (g *keyGroup) namesLeaves() bool {
	for key, name := range g.names {
		if g.any&(1<<key) == 0 && name != path.OwnValue && !slices.Contains(g.listKeys, name) && !g.isTested(key) {
			return false
		}
	}
	return true
}

// leadsToLeaf reports whether a condition's path can lead anywhere from a node of the schema.
func leadsToLeaf(steps path.Path, from *schema.Node, orContainer bool) bool {
	step, last := steps[0], len(steps) == 1
	return slices.ContainsFunc(from.Named(step.Name), func(n *schema.Node) bool {
		switch {
		case !n.MayBeWritten(step.Module) || n.Kind == schema.List:
			return false
		case n.Kind == schema.Container:
			return last && orContainer || !last && leadsToLeaf(steps[1:], n, orContainer)
		}
		return last || n.Kind == schema.AnyData
	})
}

// visit is a state of the NFA at a node of a schema.
type visit struct {
	state *node
	at    *schema.Node
}

// search runs a trie on a schema in place of data, to find the filters that can end there. It makes each visit once,
// however many places share a node.
type search struct {
	automaton
	// intoAnyData lets anydata and mount points hold whatever a filter looks for.
	intoAnyData, firstOnly bool
	stepsLeft              int
	admits                 func(*keyGroup) bool

	visited map[visit]bool
	ends    map[*node]bool
}

func newSearch(tr *trie, sc *schemaCache, s *schema.Schema) *search {
	found := &search{stepsLeft: math.MaxInt, admits: (*keyGroup).namesOnlyKeys, visited: map[visit]bool{}, ends: map[*node]bool{}}
	found.schema, found.cache = s, sc
	found.start(tr)
	return found
}

// from adds the ends that a state leads to, at or below a node.
func (s *search) from(n *node, at *schema.Node) {
	if len(n.ends) > 0 {
		s.ends[n] = true
	}
	anything := s.intoAnyData && (at.Kind == schema.AnyData || at.IsMountPoint())
	if !n.hasChildren() || len(at.Children) == 0 && !anything || s.visited[visit{n, at}] {
		return
	}
	s.visited[visit{n, at}] = true
	if anything {
		n.eachEnd(func(end *node) { s.ends[end], s.stepsLeft = true, s.stepsLeft-1 })
		return
	}
	if n.descend != nil {
		s.from(n.descend, at)
	}
	for i := 0; n.conditions != nil && i < len(n.conditions.items); i++ {
		next := n.conditions.items[i].value
		if !slices.ContainsFunc(next.condition.Tests(), func(test *path.Condition) bool { return !leadsToLeaf(test.Leaf, at, test.Operator == path.Exists) }) {
			s.from(next, at)
		}
	}
	for _, child := range at.Children {
		if s.stepsLeft <= 0 || s.firstOnly && len(s.ends) > 0 {
			return
		}
		in := input{
			step: path.Step{Name: child.Name}, SchemaNode: edit.SchemaNode{Node: child, Parent: at, Module: child.Module.Name},
			onPartialKeys: ambiguousLastStep, admits: s.admits,
		}
		states := s.advance([]state{{node: n}}, &in)
		s.stepsLeft -= 1 + len(states)
		for _, next := range states {
			s.from(next.node, child)
		}
		s.pop(states)
	}
}

// hearers returns the scopes, of those that pass through a state, that hear when a node of the schema is cleared.
// A filter with "//" hears if the node can hold what it looks for. Any other filter, and one that names what the
// schema lacks, hears as it would without a schema.
func (a *automaton) hearers(n *node, at *schema.Node) []int32 {
	sc := a.cache
	sc.mu.RLock()
	scopeNums, ok := sc.hearers[visit{n, at}]
	sc.mu.RUnlock()
	if ok {
		return scopeNums
	}
	scopeNums = a.findHearers(n, at)
	const spare = 4096
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.hearers == nil || len(sc.hearers) > spare+int(a.trie.nodes) {
		sc.hearers = map[visit][]int32{}
	}
	sc.hearers[visit{n, at}] = scopeNums
	return scopeNums
}

func (a *automaton) findHearers(n *node, at *schema.Node) (scopeNums []int32) {
	held := newSearch(a.trie, a.cache, a.schema)
	held.intoAnyData = true
	held.from(n, at)
	n.eachEnd(func(end *node) {
		if held.ends[end] || n.loop == 0 && (!end.pastLoop || !a.inSchema(end)) {
			scopeNums = append(scopeNums, end.ends...)
		}
	})
	slices.Sort(scopeNums)
	return slices.Clone(slices.Compact(scopeNums))
}

// inSchema reports whether the filter that ends at a trie node names any node of the schema.
func (a *automaton) inSchema(end *node) bool {
	a.cache.knownOnce.Do(func() {
		all := newSearch(a.trie, a.cache, a.schema)
		all.from(&a.trie.root, a.cache.root)
		a.cache.known = all.ends
	})
	return a.cache.known[end]
}
