package difference

import (
	"crypto/sha256"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/slab"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// cut takes a client's part of a tree. The filters see only what the grant leaves, so that a predicate can't tell the
// client anything about a leaf that it may not see.
type cut struct {
	filter, grant *match.Stepper
	// of is the difference that is being cut, if any. read counts the rows that the cut has looked at.
	of    *Difference
	read  int
	nodes slab.Slab[node]
}

// node is a node of a tree that may hold something of the client's.
type node struct {
	*tree.Node
	cut           *cut
	parent        *node
	filter, grant match.Position
	// leaves are those that the client has, if it has the node.
	leaves []tree.Leaf
	// granted and subscribed say whether the grant and the filters each take the node whole, or one of its leaves.
	granted, subscribed bool
}

func (c *cut) root(root *tree.Node) *node {
	n := &node{Node: root, cut: c, filter: c.filter.Root(), grant: c.grant.Root()}
	n.leaves, n.granted = c.grant.Leaves(&n.grant, root.Leaves, false, nil)
	n.leaves, n.subscribed = c.filter.Leaves(&n.filter, n.leaves, false, nil)
	return n
}

// child steps down to a member or an entry. It gives nil if that is absent, or can hold nothing of the client's.
func (n *node) child(row *tree.Node) *node {
	if row == nil {
		return nil
	}
	c, child := n.cut, n.cut.nodes.New()
	child.Node, child.cut, child.parent, child.filter, child.grant = row, c, n, n.filter, n.grant
	if c.read++; !n.IsList() {
		child.filter, child.grant = c.filter.Member(&n.filter, row.Name), c.grant.Member(&n.grant, row.Name)
	}
	if !row.IsList() && !child.none() {
		var keys []string
		if n.IsList() && (!child.filter.Whole() || !child.grant.Whole()) {
			keys = n.KeyNames()
		}
		child.grant = c.grant.Object(&child.grant, match.Object{Leaves: row.Leaves, Keys: keys, Containers: allContainers{row}})
		child.leaves, child.granted = c.grant.Leaves(&child.grant, row.Leaves, n.IsList(), keys)
		child.filter = c.filter.Object(&child.filter, match.Object{Leaves: child.leaves, Keys: keys, Containers: grantedContainers{child}})
		child.leaves, child.subscribed = c.filter.Leaves(&child.filter, child.leaves, n.IsList(), keys)
	}
	if child.none() {
		return nil
	}
	return child
}

func (n *node) none() bool { return n.filter.None() || n.grant.None() }

// under gives the same node in another cut, or nil.
func (n *node) under(other *cut) *node {
	if n.parent == nil {
		return other.root(n.Node)
	}
	if parent := n.parent.under(other); parent != nil {
		return parent.child(n.Node)
	}
	return nil
}

func (n *node) isEntry() bool { return n.parent != nil && n.parent.IsList() }

// children yields the members or entries that may hold something of the client's, in their order if that counts.
func (n *node) children() iter.Seq[*node] {
	children, _ := n.candidates(n.IsOrdered())
	return children
}

// candidates is children, and says whether the client is known to have each of them.
func (n *node) candidates(inOrder bool) (_ iter.Seq[*node], allHeld bool) {
	switch rows, named := n.namedRows(); {
	case named && (!inOrder || len(rows) < 2):
		return n.childrenAmong(slices.Values(rows)), false
	case n.IsList() && !inOrder && n.cut.of != nil && (!n.filter.Whole() || !n.grant.Whole()):
		return n.cut.of.heldEntries(n), true
	}
	return n.childrenAmong(n.Children()), false
}

func (n *node) childrenAmong(rows iter.Seq[*tree.Node]) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for row := range rows {
			if child := n.child(row); child != nil && !yield(child) {
				return
			}
		}
	}
}

// rows yields the children that are worth a look.
func (n *node) rows() iter.Seq[*tree.Node] {
	if rows, ok := n.namedRows(); ok {
		return slices.Values(rows)
	}
	return n.Children()
}

// namedRows gives a list's entries that the filters or the grant name by their keys. It fails where that takes a search.
func (n *node) namedRows() (rows []*tree.Node, ok bool) {
	if !n.IsList() {
		return nil, false
	}
	named, ok := n.cut.filter.Entries(&n.filter, n.KeyNames())
	if !ok {
		named, ok = n.cut.grant.Entries(&n.grant, n.KeyNames())
	}
	if !ok || !n.FindsByKeys() {
		return nil, false
	}
	for _, keys := range named {
		if row := n.Entry(keys); row != nil {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b *tree.Node) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(rows, func(a, b *tree.Node) bool { return a.Key == b.Key }), true
}

// heldItself reports whether the client has the node, even if it has none of its children.
func (n *node) heldItself() bool {
	if !n.subscribed || n.granted || n.filter.Whole() {
		return n.subscribed && n.granted
	}
	// A filter takes a key, which the grant leaves only on the way to something else.
	return n.unfiltered().held()
}

// unfiltered is the node as the grant alone leaves it and all below it.
func (n *node) unfiltered() *node {
	onlyGrant := *n
	onlyGrant.filter = match.Everything()
	return &onlyGrant
}

// held reports whether the client has the node. It stops at the first thing of the client's that it finds.
func (n *node) held() bool {
	if n == nil || n.heldItself() {
		return n != nil
	}
	children, allHeld := n.candidates(false)
	for child := range children {
		if allHeld || child.held() {
			return true
		}
	}
	return false
}

func (n *node) brackets() (opening, closing byte) {
	if n.IsList() {
		return '[', ']'
	}
	return '{', '}'
}

// appendValue writes what the client has of the node, and reports whether it has the node. Past limit it breaks off.
func (n *node) appendValue(out []byte, limit int) (_ []byte, held bool) {
	opening, closing := n.brackets()
	out, held = tree.AppendLeaves(append(out, opening), n.leaves...), n.heldItself()
	for child := range n.children() {
		start := len(out)
		if held && start > limit {
			break
		}
		if out = appendComma(out); !n.IsList() {
			out = append(appendString(out, child.Name), ':')
		}
		var has bool
		if out, has = child.appendValue(out, limit); !has {
			out = out[:start]
		}
		held = held || has
	}
	return append(out, closing), held
}

// digest is the same for two nodes of which the client has the same, in whatever order where that doesn't count. It is
// empty if the client lacks the node.
func (n *node) digest() string {
	if n == nil {
		return ""
	}
	var parts []string
	for child := range n.children() {
		if digest := child.digest(); digest != "" {
			parts = append(parts, digest)
		}
	}
	if len(parts) == 0 && !n.heldItself() {
		return ""
	}
	for _, leaf := range members(n.leaves) {
		parts = append(parts, hash(leaf.Name, canonical(leaf.Value)))
	}
	if !n.IsOrdered() {
		slices.Sort(parts)
	}
	opening, _ := n.brackets()
	return hash(n.Name, string(opening)+strings.Join(parts, ""))
}

func hash(name, content string) string {
	sum := sha256.Sum256(append(appendString(nil, name), content...))
	return string(sum[:])
}

// members makes each annotation a leaf of its own. The result must not be changed.
func members(leaves []tree.Leaf) []tree.Leaf {
	if !slices.ContainsFunc(leaves, func(leaf tree.Leaf) bool { return leaf.Annotation != "" }) {
		return leaves
	}
	all := make([]tree.Leaf, 0, len(leaves))
	for _, leaf := range leaves {
		if all = append(all, tree.Leaf{Name: leaf.Name, Value: leaf.Value}); leaf.Annotation != "" {
			all = append(all, tree.Leaf{Name: "@" + leaf.Name, Value: leaf.Annotation})
		}
	}
	return all
}

// canonical spells a JSON value without regard to its escapes or its members' order. Numbers stay as they are.
func canonical(value string) string {
	if !strings.ContainsAny(value, `{[\`) {
		return value
	}
	text := jsontext.Value(value)
	if text.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)) != nil {
		return value
	}
	return string(text)
}
