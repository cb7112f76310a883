package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// trie holds the filters of one or more scopes as a tree of steps, in which filters share their common prefix. Its
// nodes are the states of the NFA. It numbers its scopes from 0 as they are added. Once it is built, only its caches change.
type trie struct {
	root                         node
	scopes, nodes, loops, groups int32
	caches                       schemaCaches
}

type node struct {
	children orderedMap[orderedMap[list]] // by name, then by module
	stars    *orderedMap[*node]           // the steps "*" and "module:*", by module
	descend  *node                        // the loop that stands for a "//" after this node
	// conditions has the states that follow this one at the same node, by the text of the condition that leads there.
	conditions *orderedMap[*node]
	condition  *path.Condition

	// ends has the numbers of the scopes with a filter that ends here, in ascending order.
	ends []int32
	// through has the numbers of the scopes with a filter that ends here or passes through.
	through []int32

	id int32
	// loop numbers the states that stand for a "//", from 1. They stay active on any input. It is 0 in other nodes.
	loop int32
	// anyDepth is set if a filter with "//" ends here or passes through, and pastLoop if its "//" is here or above.
	anyDepth, pastLoop bool
	parent             *node
	keyedStep          *path.Step // the step that leads here, if it has keys
}

// list holds the steps with one module and name.
type list struct {
	anyEntry  *node // the step without keys
	keyGroups []keyGroup
}

// keyGroup holds the steps of a list that have the same key names, so that one look-up finds an entry among them.
// A trie's groups are as the filters were written. A schemaCache has their forms for the lists of a schema.
type keyGroup struct {
	names   []string          // empty strings for positional keys whose names are unknown
	any     keySet            // the keys that are "*"
	entries orderedMap[entry] // by entryKey
	// listKeys names all the keys of the list, if they are known.
	listKeys []string

	// These are set in a trie.
	id         int32
	positional bool
	// written has the keys without their values. Modules and quotes count where the leaves are no keys.
	written []path.Key

	// These are set in a schemaCache.
	list *schema.Node
	next *keyGroup
}

// entry leads to the steps that name one list entry. Only a schema tells that several spellings do so.
type entry struct {
	node    *node
	synonym *entry
}

func (n *node) hasChildren() bool { return n.hasSteps() || n.descend != nil || n.conditions != nil }

// hasSteps reports whether a filter goes on from n with a single slash.
func (n *node) hasSteps() bool { return len(n.children.items) > 0 || n.stars != nil }

// goesOnWith reports whether a filter may go on from n with a single slash and a name.
func (n *node) goesOnWith(name string) bool { return n.stars != nil || n.children.get(name) != nil }

// eachEnd visits the nodes at or below n at which filters end.
func (n *node) eachEnd(visit func(*node)) {
	if n == nil {
		return
	}
	if len(n.ends) > 0 {
		visit(n)
	}
	n.descend.eachEnd(visit)
	for _, nodes := range [...]*orderedMap[*node]{n.stars, n.conditions} {
		for i := 0; nodes != nil && i < len(nodes.items); i++ {
			nodes.items[i].value.eachEnd(visit)
		}
	}
	for _, modules := range n.children.items {
		for _, l := range modules.value.items {
			l.value.anyEntry.eachEnd(visit)
			for _, g := range l.value.keyGroups {
				for _, e := range g.entries.items {
					e.value.node.eachEnd(visit)
				}
			}
		}
	}
}

// add inserts the filters of the next scope. An empty list stands for every path.
func (tr *trie) add(filters []string, keys path.ListKeys) error {
	scopeNum := tr.scopes
	tr.scopes++
	if len(filters) == 0 {
		tr.insert(nil, scopeNum, keys)
	}
	for _, filter := range filters {
		paths, err := path.ParseFilter(filter)
		if err != nil {
			return err
		}
		for _, steps := range paths {
			tr.insert(steps, scopeNum, keys)
		}
	}
	return nil
}

func (tr *trie) insert(steps path.Path, scopeNum int32, keys path.ListKeys) {
	n := &tr.root
	for _, step := range steps {
		if step.AnyDepth {
			if n = tr.child(n, &n.descend); n.loop == 0 {
				tr.loops++
				n.loop, n.pastLoop = tr.loops, true
			}
		}
		n = tr.child(n, tr.slot(n, step, keys))
		if len(step.Keys) > 0 && n.keyedStep == nil {
			n.keyedStep = &path.Step{Name: step.Name, Keys: slices.Clone(step.Keys)}
		}
		if step.Condition != nil {
			if n.conditions == nil {
				n.conditions = new(orderedMap[*node])
			}
			n = tr.child(n, n.conditions.add(step.Condition.Text))
			n.condition = step.Condition
		}
	}
	n.ends = appendScopeNum(n.ends, scopeNum)
	for anyDepth := n.pastLoop; n != nil; n = n.parent {
		n.through, n.anyDepth = appendScopeNum(n.through, scopeNum), n.anyDepth || anyDepth
	}
}

func (tr *trie) child(parent *node, slot **node) *node {
	if *slot == nil {
		tr.nodes++
		*slot = &node{id: tr.nodes, parent: parent, pastLoop: parent.pastLoop}
	}
	return *slot
}

// slot returns where n's child for that step belongs. It gives the step's keys their names from --list-keys.
func (tr *trie) slot(n *node, step path.Step, keys path.ListKeys) **node {
	if step.Name == path.AnyName {
		if n.stars == nil {
			n.stars = new(orderedMap[*node])
		}
		return n.stars.add(step.Module)
	}
	l := n.children.add(step.Name).add(step.Module)
	if len(step.Keys) == 0 {
		return &l.anyEntry
	}
	group := keyGroup{id: tr.groups, positional: step.Positional(), listKeys: keys.Of(step.Module, step.Name)}
	canonicalize(step.Keys, nil, group.listKeys)
	group.names = path.KeyNames(step.Keys)
	for i, key := range step.Keys {
		if key.Any {
			group.any |= 1 << i
		}
		key.Value = ""
		group.written = append(group.written, key)
	}
	i := slices.IndexFunc(l.keyGroups, func(g keyGroup) bool {
		return slices.Equal(g.written, group.written) && g.positional == group.positional
	})
	if i < 0 {
		i, l.keyGroups = len(l.keyGroups), append(l.keyGroups, group)
		tr.groups++
	}
	return &l.keyGroups[i].entries.add(entryKey(step.Keys)).node
}

func appendScopeNum(scopeNums []int32, scopeNum int32) []int32 {
	if len(scopeNums) > 0 && scopeNums[len(scopeNums)-1] == scopeNum {
		return scopeNums
	}
	return append(scopeNums, scopeNum)
}
