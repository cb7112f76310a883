package modules

// node is a node of the schema tree, at one place. Choices and cases are nodes here.
type node struct {
	// keyword is the definition's, except in a case that is only implied.
	keyword    string
	definition *statement
	// module is the namespace, which for a grouping's node is not where it was defined.
	module   *module
	parent   *node
	children []*node
	// typ and configFalse may come from a refine or a deviation.
	typ         *statement
	configFalse bool
	unsupported bool
	depth       int32
}

func (n *node) name() string { return n.definition.argument }

func (n *node) isChoiceOrCase() bool { return n.keyword == "choice" || n.keyword == "case" }

// isOperation reports whether the node holds no data. It is only in the tree so that paths into it can be ignored.
func (n *node) isOperation() bool {
	return n.keyword == "rpc" || n.keyword == "action" || n.keyword == "notification"
}

// dataParent is the parent as instance data has it, or nil for the root.
func (n *node) dataParent() *node {
	parent := n.parent
	for parent != nil && parent.isChoiceOrCase() {
		parent = parent.parent
	}
	return parent
}

type childName struct {
	parent *node
	module *module
	name   string
}

// tree is the schema tree of all modules.
type tree struct {
	budget
	root  *node
	nodes int
	// children has those of the wide nodes in which one was looked for, and indexed says how many of each node's.
	children map[childName]*node
	indexed  map[*node]int
	// inChoices has the data nodes of choices once more, under their data parent.
	inChoices map[childName]*node
}

func (t *tree) add(parent *node, keyword string, definition *statement, m *module) (*node, error) {
	if parent.depth >= maxDepth {
		return nil, definition.errorf("%s is nested deeper than the limit of %d", definition, maxDepth)
	}
	if t.nodes++; t.nodes > maxNodes {
		return nil, definition.errorf("with %s, the modules expand to more than the limit of %d nodes", definition, maxNodes)
	}
	n := &node{keyword: keyword, definition: definition, module: m, parent: parent, depth: parent.depth + 1}
	parent.children = append(parent.children, n)
	if parent.isChoiceOrCase() && !n.isChoiceOrCase() {
		t.inChoices[childName{n.dataParent(), m, n.name()}] = n
	}
	return n, t.spend(len(definition.children), definition)
}

// wide is the number of children from which they are worth an index.
const wide = 64

// child finds a child by its name, or nil.
func (t *tree) child(parent *node, m *module, name string) *node {
	if len(parent.children) < wide {
		return parent.search(m, name)
	}
	for _, n := range parent.children[t.indexed[parent]:] {
		if own := (childName{parent, n.module, n.name()}); t.children[own] == nil || t.children[own].isOperation() {
			t.children[own] = n
		}
	}
	t.indexed[parent] = len(parent.children)
	return t.children[childName{parent, m, name}]
}

// search gives an operation only if no other child has the name.
func (n *node) search(m *module, name string) (found *node) {
	for _, child := range n.children {
		if child.module == m && child.name() == name {
			if found = child; !child.isOperation() {
				break
			}
		}
	}
	return found
}

// dataChild finds a child as instance data has it, or nil.
func (t *tree) dataChild(parent *node, m *module, name string) *node {
	if n := t.child(parent, m, name); n != nil && !n.isChoiceOrCase() {
		return n
	}
	return t.inChoices[childName{parent, m, name}]
}
