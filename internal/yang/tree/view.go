package tree

import (
	"cmp"
	"io"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Leaf is a leaf, a leaf-list or anydata, as [Read] spells it. Its value is JSON, and so is its annotation, if any.
type Leaf struct{ Name, Value, Annotation string }

// AppendLeaves adds leaves to the JSON object that out ends in.
func AppendLeaves(out []byte, leaves ...Leaf) []byte {
	for _, one := range leaves {
		if out = append(AppendName(out, one.Name), one.Value...); one.Annotation != "" {
			out = append(AppendName(out, "@"+one.Name), one.Annotation...)
		}
	}
	return out
}

// AppendName starts the next member of the JSON object that out ends in.
func AppendName(out []byte, name string) []byte { return appendName(out, "", name) }

// Text is a leaf's value as a path would spell it.
func (l Leaf) Text() string { return text(l.Value) }

// Elements yields the elements of a leaf's value as JSON, if it is an array.
func (l Leaf) Elements() iter.Seq[string] { return elements(l.Value) }

// Node is the root, a container, a list or an entry, for a reader that goes through a tree step by step. It has the
// names and leaves that [Read] gives. The rows must not change while it is in use.
type Node struct {
	// Key is the row's key.
	Key string
	// Name is the member's name. An entry has its list's.
	Name   string
	Leaves []Leaf

	ref    *nodeRef
	source *source
	// ids counts a list's entries by their keys, once that was needed.
	ids map[string]int
	// earlier is this node before an event, if that has changed neither its row nor an ancestor's.
	earlier *Node
}

// source is what the nodes of one tree share.
type source struct {
	*tree
	decoded map[string]*Node
	// room is how many more bytes of rows may be kept decoded.
	room int
	// changed has the sorted keys of the rows that differ from those of the nodes' earlier versions.
	changed []string
}

// Open returns the root of a tree, which is empty if its row is absent.
func Open(rows Rows, root string, model schema.Model) *Node {
	s := &source{tree: newTree(NewDraft(rows, nil), model)}
	return s.root(root)
}

// Borrow is Open for a reader that comes back to a few nodes. Up to keep bytes of rows are decoded only once. After
// release, none of the tree's nodes or their Leaves may be used.
func Borrow(rows Rows, root string, model schema.Model, keep int) (_ *Node, release func()) {
	m := borrowMemory()
	s := &source{tree: newTreeIn(m, NewDraft(rows, nil), model), decoded: m.decoded, room: keep}
	return s.root(root), m.release
}

// Follow tells a root that its tree is an earlier one with some rows changed, so that it need not read the others
// again. The keys must be sorted.
func (n *Node) Follow(earlier *Node, changed []string) {
	if n.source.changed = changed; !n.source.hasChanged(n.Key) {
		n.earlier = earlier
	}
}

func (s *source) hasChanged(key string) bool {
	_, found := slices.BinarySearch(s.changed, key)
	return found
}

func (s *source) root(key string) *Node {
	at := s.load(key, "", "")
	if at.node == nil {
		at.node = new(node)
	}
	return s.nodeOf(at, "")
}

func (s *source) nodeOf(at *nodeRef, name string) *Node {
	all := s.leavesAsRead(at, at.list)
	n := s.memory.nodes.New()
	*n = Node{Key: at.key, Name: name, Leaves: s.memory.asRead.Take(len(all)), ref: at, source: s}
	for i, one := range all {
		n.Leaves[i] = Leaf{qualified(ownModule(one.module, at), one.name), one.value, one.annotation}
	}
	return n
}

// Err says why some row of the node's tree could not be read. What was read is then of no use.
func (n *Node) Err() error { return n.source.err }

// Child returns the member or entry with a segment, or nil.
func (n *Node) Child(segment string) *Node {
	if n.earlier != nil {
		// A list that the schema lacks is read anew, and so remembered with the count of its entries' keys.
		if old := n.earlier.Child(segment); old != nil && !n.source.hasChanged(old.Key) && (!old.IsList() || old.ref.Exact) {
			child := n.source.memory.nodes.New()
			*child = Node{Key: old.Key, Name: old.Name, Leaves: old.Leaves, ref: old.ref, source: n.source, earlier: old}
			return child
		}
	}
	key := n.Key + segment + "/"
	if child := n.source.decoded[key]; child != nil {
		return child
	}
	return n.decode(key, n.source.rows.Get(key))
}

func (n *Node) decode(key string, value []byte) *Node {
	s := n.source
	if child := s.decoded[key]; child != nil || value == nil {
		return child
	}
	var child *Node
	if at := s.decode(key, value, n.ref.name, n.ref.module); n.IsList() {
		at.list = n.ref
		child = s.nodeOf(at, n.Name)
	} else {
		at.name = nameOf(n.Key, key)
		child = s.nodeOf(at, qualified(ownModule(at.module, n.ref), at.name))
	}
	if s.room -= len(key) + len(value) + rowOverhead; s.room >= 0 {
		s.decoded[key] = child
	}
	return child
}

// Children yields the containers and lists in a node, or the entries of a list in their order. A list may be empty.
func (n *Node) Children() iter.Seq[*Node] { return n.ChildrenIf(nil) }

// ChildrenIf is Children, but decodes only the members that are wanted, by their names without a module. nil wants all.
func (n *Node) ChildrenIf(wanted func(name string) bool) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if n.IsOrdered() {
			for prev, next := "", n.Next(); next != ""; {
				at := n.Child(next)
				if at == nil || at.Prev() != prev || !yield(at) { // The links are checked as tree.entries does.
					return
				}
				prev, next = next, at.Next()
			}
			return
		}
		n.childrenFrom("", wanted)(yield)
	}
}

// ChildrenFrom yields them in the order of their rows, from a segment on.
func (n *Node) ChildrenFrom(segment string) iter.Seq[*Node] { return n.childrenFrom(segment, nil) }

func (n *Node) childrenFrom(segment string, wanted func(name string) bool) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for key, value := range childrenFrom(n.source.rows, n.Key, segment) {
			if wanted != nil && !wanted(nameOf(n.Key, key)) {
				continue
			}
			if child := n.decode(key, value); child != nil && !yield(child) {
				return
			}
		}
	}
}

// Members returns the containers and lists of one name. Without anyModule, it finds only one in the node's own module.
func (n *Node) Members(name string, anyModule bool) (members []*Node) {
	segment := url.QueryEscape(name)
	if own := n.Child(segment); own != nil {
		members = append(members, own)
	}
	for prefix, from := n.Key+segment+":", ""; anyModule; {
		key, value := n.source.rows.Seek(prefix+from, prefix)
		if value == nil {
			break
		}
		module, _, _ := strings.Cut(key[len(prefix):], "/")
		if namesake := n.Child(segment + ":" + module); namesake != nil {
			members = append(members, namesake)
		}
		from = module + "0" // '0' follows '/'
	}
	return members
}

// WriteObject writes the root, a container or an entry with all below it, as [Read] does.
func (n *Node) WriteObject(to io.Writer) error {
	r := reader{tree: n.source.tree, to: to}
	r.object(n.ref, cmp.Or(n.ref.list, n.ref))
	if r.err == nil {
		_, r.err = to.Write(r.out)
	}
	return r.err
}

// Segment is the last segment of the node's row key.
func (n *Node) Segment() string {
	key := n.Key[:len(n.Key)-1]
	return key[strings.LastIndexByte(key, '/')+1:]
}

// IsList reports whether the node's children are entries.
func (n *Node) IsList() bool { return n.ref.List }

// IsOrdered reports whether the node is a list whose order counts.
func (n *Node) IsOrdered() bool { return n.ref.Ordered }

// Next is the segment of the entry that follows in an ordered list, or of a list's first entry. It is empty at the end.
func (n *Node) Next() string { return n.ref.Next }

// Prev is Next in the other direction.
func (n *Node) Prev() string { return n.ref.Prev }

// KeyNames names a list's keys, which may be a guess.
func (n *Node) KeyNames() []string { return n.source.keyNames(n.ref) }

// Layout is equal for two lists that read the same row as the same entry, with the same keys.
type Layout struct {
	exact, ordered   bool
	keys, positional string
}

// Layout is a list's.
func (n *Node) Layout() Layout {
	return Layout{n.ref.Exact, n.IsOrdered(), strings.Join(n.KeyNames(), "\x00"), n.source.positionalName(n.ref)}
}

// KeysOf returns the leaves that tell one of a list's entries from all others, or nil if there are none. The id has
// their canonical values as RFC 8040 writes them after the list's name. It reads no other entry, unless edits without
// a schema have left the list's keys in doubt.
func (n *Node) KeysOf(entry *Node) (keys []Leaf, id string) {
	keys, id = n.source.keyLeaves(entry.ref)
	if keys == nil || (id != entry.Segment() || !n.source.segmentsAreKeys(n.ref)) && n.countIDs()[id] > 1 {
		return nil, ""
	}
	return keys, strings.ReplaceAll(id, "+", "%20")
}

func (n *Node) countIDs() map[string]int {
	if n.ids == nil {
		n.ids = map[string]int{}
		for entry := range n.Children() {
			_, id := n.source.keyLeaves(entry.ref)
			n.ids[id]++
		}
	}
	return n.ids
}

// FindsByKeys reports whether [Node.Entry] finds every entry of a list.
func (n *Node) FindsByKeys() bool {
	if n.ref.Exact {
		_, unnamed := n.source.rows.Seek(n.Key+"#", n.Key+"#")
		return unnamed == nil
	}
	return n.source.segmentsAreKeys(n.ref) && !slices.Contains(n.ref.KeySchemes, byUnnamedKeys)
}

// Entry returns a list's entry with these canonical keys, which are in the order of its KeyNames, or nil.
func (n *Node) Entry(keys []path.Key) *Node { return n.Child(entryID(keys)) }
