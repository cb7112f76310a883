package difference

import (
	"cmp"
	"io"
	"iter"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Query finds the nodes that a filter's last step takes, in one tree after another. It is for one goroutine.
type Query struct {
	part *Part
	// searches has one for each schema.
	searches map[*schema.Schema]*search
}

// NewQuery compiles one or more filters. A node that several take is found once.
func NewQuery(compiler *match.Compiler, filters ...string) (*Query, error) {
	part, err := NewPart(compiler, []Scope{{Filters: filters}}, nil)
	return &Query{part, map[*schema.Schema]*search{}}, err
}

// search is a cut whose filter goes on below the nodes that it takes.
type search struct {
	*cut
	finder *match.Finder
	model  schema.Model
}

func (q *Query) search(model schema.Model) *search {
	if q.searches[model.Schema] == nil {
		s := &search{q.part.cut(nil, model), q.part.compiler.Finder(q.part.filters, model), model}
		s.filter, q.searches[model.Schema] = &s.finder.Stepper, s
	}
	return q.searches[model.Schema]
}

// Each visits what it finds in a tree, a node before those below it, until visit fails.
func (q *Query) Each(rows tree.Rows, root string, model schema.Model, visit func(Found) error) (err error) {
	s := q.search(model)
	top := s.root(tree.Open(&lookahead{Rows: rows, root: root}, root, model))
	s.walk(top, func(found Found) bool {
		err = visit(found)
		return err == nil
	})
	return cmp.Or(err, top.Err())
}

// walk reports whether yield wants more.
func (s *search) walk(n *node, yield func(Found) bool) bool {
	if n.filter.Ends() && !n.IsList() && !yield(Found{item{node: n}, s}) {
		return false
	}
	for i := 0; n.subscribed && i < len(n.Leaves); i++ {
		if leaf, taken := s.finder.Leaf(&n.filter, n.Leaves[i]); taken && !path.Annotates(leaf.Name) && !yield(Found{item{n, leaf}, s}) {
			return false
		}
	}
	for child := range s.children(n) {
		if !s.walk(child, yield) {
			return false
		}
	}
	return true
}

func (s *search) children(n *node) iter.Seq[*node] {
	if n.IsList() {
		return n.children()
	}
	return n.childrenAmong(n.ChildrenIf(n.filter.Reaches))
}

// Found is the root, a container, an entry or a leaf. A leaf-list and anydata count as one leaf, cut to what the filter
// takes of them. It is valid during its visit.
type Found struct {
	item
	search *search
}

// IsLeaf tells a leaf from an object.
func (f Found) IsLeaf() bool { return f.leaf.Value != "" }

// Way lists the nodes from the root down to this object, or to this leaf's. An entry follows its list.
func (f Found) Way() (way []*tree.Node) {
	for n := f.node; n != nil; n = n.parent {
		way = append(way, n.Node)
	}
	slices.Reverse(way)
	return way
}

// Target spells the place as an edit's target does. An entry that no keys tell from the others has just its list's name.
func (f Found) Target() string {
	var steps []step
	if f.IsLeaf() {
		steps = append(steps, step{name: f.leaf.Name})
	}
	for n := f.node; n.parent != nil; n = n.parent {
		if to, ok := stepTo(n); ok {
			steps = append(steps, to)
		}
	}
	slices.Reverse(steps)
	return string(appendTarget(nil, steps))
}

// WriteValue writes it as an edit's value, however large that is.
func (f Found) WriteValue(to io.Writer) error {
	var opening, closing []byte
	switch {
	case f.IsLeaf():
		_, err := to.Write(append(tree.AppendLeaves([]byte{'{'}, tree.Leaf{Name: f.leaf.Name, Value: f.leaf.Value}), '}'))
		return err
	case f.node.isEntry():
		opening, closing = append(tree.AppendName([]byte{'{'}, f.node.Name), '['), []byte("]}")
	case f.node.parent != nil:
		opening, closing = tree.AppendName([]byte{'{'}, f.node.Name), []byte("}")
	}
	if _, err := to.Write(opening); err != nil {
		return err
	}
	if err := f.node.WriteObject(to); err != nil {
		return err
	}
	_, err := to.Write(closing)
	return err
}

// IsAbove reports whether another query finds a container or an entry below this object.
func (f Found) IsAbove(other *Query) bool {
	s := other.search(f.search.model)
	same := f.node.under(s.cut)
	return same != nil && !s.walk(same, func(below Found) bool { return below.IsLeaf() || below.node == same })
}
