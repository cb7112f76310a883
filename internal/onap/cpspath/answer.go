package cpspath

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Device is a cached tree, and its cm-handle.
type Device struct {
	Handle string
	Rows   tree.Rows
	Root   string
	Model  schema.Model
}

// Answer writes NCMP's array of data nodes or, for an attribute axis, of the leaf's distinct values.
func (q *Query) Answer(to io.Writer, d Device, descendants bool) error {
	a := answer{out: bufio.NewWriter(to), handle: d.Handle, descendants: descendants, seen: map[[sha256.Size]byte]bool{}}
	a.write("[")
	err := q.nodes.Each(d.Rows, d.Root, d.Model, func(found difference.Found) error {
		switch way := found.Way(); {
		case found.IsLeaf() || q.below != nil && !found.IsAbove(q.below): // CPS has no nodes for leaves.
		case q.attribute != "":
			a.attribute(way[len(way)-1], q.attribute)
		default:
			a.node(way[len(way)-1], xpathOf(way))
		}
		return a.err
	})
	a.write("]")
	return cmp.Or(err, a.out.Flush())
}

// answer keeps its first error.
type answer struct {
	out         *bufio.Writer
	err         error
	handle      string
	descendants bool
	// follows is set if the next element needs a comma before it.
	follows bool
	// seen has the hashes of the attribute's values so far.
	seen map[[sha256.Size]byte]bool
}

func (a *answer) write(texts ...string) {
	for _, text := range texts {
		_, a.err = a.out.WriteString(text) // A bufio.Writer repeats its first error.
	}
}

func (a *answer) beginElement() {
	if a.follows {
		a.write(",")
	}
	a.follows = true
}

func (a *answer) attribute(n *tree.Node, name string) {
	for _, leaf := range leavesOf(n) {
		if leaf.Name != name {
			continue
		}
		if sum := sha256.Sum256([]byte(leaf.Value)); !a.seen[sum] {
			a.seen[sum] = true
			a.beginElement()
			a.write(object(leaf))
		}
	}
}

func (a *answer) node(n *tree.Node, xpath string) {
	a.beginElement()
	a.write(`{"anchorName":`, quote(a.handle), `,"childDataNodes":[`)
	if a.follows = false; a.descendants {
		a.children(n, xpath)
	}
	a.write(`],"dataspace":"NFP-Operational","leaves":`, object(leavesOf(n)...), `,"xpath":`, quote(xpath), "}")
	a.follows = true
}

// children writes the entries of a list in its place, since CPS has no nodes for lists.
func (a *answer) children(n *tree.Node, xpath string) {
	for child := range n.Children() {
		switch {
		case a.err != nil:
			return
		case child.IsList():
			a.children(child, xpath+stepTo(n, child))
		default:
			a.node(child, xpath+stepTo(n, child))
		}
	}
}

// leavesOf gives the leaves as CPS keeps them, without modules or annotations. Only namesakes keep their modules.
func leavesOf(n *tree.Node) (leaves []tree.Leaf) {
	namesakes := make(map[string]int, len(n.Leaves))
	for _, leaf := range n.Leaves {
		if !path.Annotates(leaf.Name) {
			leaves = append(leaves, tree.Leaf{Name: leaf.Name, Value: leaf.Value})
			namesakes[withoutModule(leaf.Name)]++
		}
	}
	for i, leaf := range leaves {
		if name := withoutModule(leaf.Name); namesakes[name] == 1 {
			leaves[i].Name = name
		}
	}
	return leaves
}

func xpathOf(way []*tree.Node) (xpath string) {
	for i, n := range way[1:] {
		xpath += stepTo(way[i], n)
	}
	return xpath
}

// stepTo spells a member's name, or an entry's keys in the order of their names.
func stepTo(parent, n *tree.Node) string {
	if !parent.IsList() {
		return "/" + withoutModule(n.Name)
	}
	keys, _ := parent.KeysOf(n)
	if keys == nil {
		return ""
	}
	var conditions []string
	for _, key := range keys {
		conditions = append(conditions, "@"+key.Name+"='"+strings.ReplaceAll(key.Text(), "'", "''")+"'")
	}
	slices.Sort(conditions)
	return "[" + strings.Join(conditions, " and ") + "]"
}

func withoutModule(member string) string {
	_, name := path.SplitName(member)
	return name
}

func object(leaves ...tree.Leaf) string {
	return string(tree.AppendLeaves([]byte{'{'}, leaves...)) + "}"
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // What isn't UTF-8 becomes U+FFFD.
	return string(quoted)
}
