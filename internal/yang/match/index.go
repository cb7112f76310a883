package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// index is the filters of one or more scopes, its owners, as a tree of steps with common beginnings shared.
// It is run as a nondeterministic automaton whose states are its nodes, so there is no backtracking,
// and a step costs at most one visit to each node. It doesn't change once built.
type index struct {
	root                 node
	owners, nodes, loops int32
}

type node struct {
	children table[table[list]] // by name, then by module
	star     *node
	descend  *node // the loop that stands for a "//" after this node

	ends    []int32 // the owners with a filter that ends here, ascending
	through []int32 // the owners with a filter that ends here or passes

	id     int32
	loop   int32 // from 1, in a node that is its own child for any step
	parent *node
	keyed  *path.Step // the step that leads here, if it has keys
}

// list holds the steps with one module and name.
type list struct {
	every  *node // the step without keys
	shapes []shape
}

// shape holds the steps of a list that have the same key names, so that one look-up finds an entry among them.
type shape struct {
	names   []string     // empty strings if the keys are positional
	entries table[*node] // by joinKeys
}

func (n *node) leadsOn() bool {
	return len(n.children.rows) > 0 || n.star != nil || n.descend != nil
}

// add indexes the filters of the next owner. No filters is every path.
func (ix *index) add(filters []string, keys path.ListKeys) error {
	owner := ix.owners
	ix.owners++
	if len(filters) == 0 {
		ix.insert(nil, owner)
	}
	for _, filter := range filters {
		paths, err := path.ParseFilter(filter, keys)
		if err != nil {
			return err
		}
		for _, steps := range paths {
			ix.insert(steps, owner)
		}
	}
	return nil
}

func (ix *index) insert(steps path.Path, owner int32) {
	n := &ix.root
	for _, step := range steps {
		n.through = appendOwner(n.through, owner)
		if step.AnyDepth {
			if n = ix.child(n, &n.descend); n.loop == 0 {
				ix.loops++
				n.loop = ix.loops
			}
		}
		n = ix.child(n, n.slot(step))
		if len(step.Keys) > 0 && n.keyed == nil {
			n.keyed = &path.Step{Name: step.Name, Keys: slices.Clone(step.Keys)}
		}
	}
	n.through = appendOwner(n.through, owner)
	n.ends = appendOwner(n.ends, owner)
}

func (ix *index) child(parent *node, slot **node) *node {
	if *slot == nil {
		ix.nodes++
		*slot = &node{id: ix.nodes, parent: parent}
	}
	return *slot
}

// slot returns where the child for that step belongs.
func (n *node) slot(step path.Step) **node {
	if step.Name == path.AnyName {
		return &n.star
	}
	l := n.children.add(step.Name).add(step.Module)
	if len(step.Keys) == 0 {
		return &l.every
	}
	var names, values []string
	for _, key := range step.Keys {
		names, values = append(names, key.Name), append(values, key.Value)
	}
	i := slices.IndexFunc(l.shapes, func(s shape) bool { return slices.Equal(s.names, names) })
	if i < 0 {
		i, l.shapes = len(l.shapes), append(l.shapes, shape{names: names})
	}
	return l.shapes[i].entries.add(joinKeys(new([]byte), values))
}

func appendOwner(owners []int32, owner int32) []int32 {
	if len(owners) > 0 && owners[len(owners)-1] == owner {
		return owners
	}
	return append(owners, owner)
}
