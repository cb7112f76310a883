package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// trie holds the filters of one or more scopes as a tree of steps, in which filters share their common prefix. Its
// nodes are the states of the NFA. It numbers its scopes from 0 as they are added, and never changes once built.
type trie struct {
	root                 node
	scopes, nodes, loops int32
}

type node struct {
	children orderedMap[orderedMap[list]] // by name, then by module
	star     *node
	descend  *node // the loop that stands for a "//" after this node

	// ends has the numbers of the scopes with a filter that ends here, in ascending order.
	ends []int32
	// through has the numbers of the scopes with a filter that ends here or passes through.
	through []int32

	id int32
	// loop numbers the states that stand for a "//", from 1. They stay active on any input. It is 0 in other nodes.
	loop      int32
	parent    *node
	keyedStep *path.Step // the step that leads here, if it has keys
}

// list holds the steps with one module and name.
type list struct {
	anyEntry  *node // the step without keys
	keyGroups []keyGroup
}

// keyGroup holds the steps of a list that have the same key names, so that one look-up finds an entry among them.
type keyGroup struct {
	names   []string          // empty strings if the keys are positional
	entries orderedMap[*node] // by joinKeys
}

func (n *node) hasChildren() bool {
	return len(n.children.items) > 0 || n.star != nil || n.descend != nil
}

// add inserts the filters of the next scope. An empty list stands for every path.
func (tr *trie) add(filters []string, keys path.ListKeys) error {
	scopeNum := tr.scopes
	tr.scopes++
	if len(filters) == 0 {
		tr.insert(nil, scopeNum)
	}
	for _, filter := range filters {
		paths, err := path.ParseFilter(filter, keys)
		if err != nil {
			return err
		}
		for _, steps := range paths {
			tr.insert(steps, scopeNum)
		}
	}
	return nil
}

func (tr *trie) insert(steps path.Path, scopeNum int32) {
	n := &tr.root
	for _, step := range steps {
		n.through = appendScopeNum(n.through, scopeNum)
		if step.AnyDepth {
			if n = tr.child(n, &n.descend); n.loop == 0 {
				tr.loops++
				n.loop = tr.loops
			}
		}
		n = tr.child(n, n.slot(step))
		if len(step.Keys) > 0 && n.keyedStep == nil {
			n.keyedStep = &path.Step{Name: step.Name, Keys: slices.Clone(step.Keys)}
		}
	}
	n.through = appendScopeNum(n.through, scopeNum)
	n.ends = appendScopeNum(n.ends, scopeNum)
}

func (tr *trie) child(parent *node, slot **node) *node {
	if *slot == nil {
		tr.nodes++
		*slot = &node{id: tr.nodes, parent: parent}
	}
	return *slot
}

// slot returns where the child for that step belongs.
func (n *node) slot(step path.Step) **node {
	if step.Name == path.AnyName && step.Module == "" {
		return &n.star
	}
	l := n.children.add(step.Name).add(step.Module)
	if len(step.Keys) == 0 {
		return &l.anyEntry
	}
	var names, values []string
	for _, key := range step.Keys {
		names, values = append(names, key.Name), append(values, key.Value)
	}
	i := slices.IndexFunc(l.keyGroups, func(s keyGroup) bool { return slices.Equal(s.names, names) })
	if i < 0 {
		i, l.keyGroups = len(l.keyGroups), append(l.keyGroups, keyGroup{names: names})
	}
	return l.keyGroups[i].entries.add(joinKeys(new([]byte), values))
}

func appendScopeNum(scopeNums []int32, scopeNum int32) []int32 {
	if len(scopeNums) > 0 && scopeNums[len(scopeNums)-1] == scopeNum {
		return scopeNums
	}
	return append(scopeNums, scopeNum)
}
