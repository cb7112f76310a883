package mirror

import (
	"container/list"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// node is a JSON value. It stays text until a path leads into it, which saves memory and keeps each number's spelling.
type node struct {
	// name is set for a member of an object.
	name string
	// text is empty once the node is open. It is then an array if it has entries, and else an object.
	text    string
	members []*node
	entries *entries
}

// open splits an object or an array into its children, and returns the node.
func (n *node) open() *node {
	tree := jsontree.Tree{Cached: true}
	if !n.closed('{') && !n.closed('[') || tree.Parse(n.text) != nil { // The text was part of a valid record.
		return n
	}
	if n.text = ""; tree.Kind(jsontree.Root) == jsontree.Array {
		n.entries = &entries{}
	}
	for child := tree.First(jsontree.Root); child != jsontree.None; child = tree.Next(child) {
		// With a copy of its own, a child that stays doesn't keep its former siblings in memory.
		if text := strings.Clone(tree.Raw(child)); n.entries != nil {
			n.entries.add(&node{text: text})
		} else {
			n.members = append(n.members, &node{name: strings.Clone(tree.Name(child)), text: text})
		}
	}
	return n
}

func (n *node) closed(bracket byte) bool { return n.text != "" && n.text[0] == bracket }

func (n *node) isObject() bool { return n.closed('{') || n.text == "" && n.entries == nil }

// peek gives an object's members, and leaves it closed if it is.
func (n node) peek() []*node { return n.open().members }

// member returns nil if the node has none of that name.
func (n *node) member(name string) *node { return named(n.open().members, name) }

func named(members []*node, name string) *node {
	if i := slices.IndexFunc(members, func(member *node) bool { return member.name == name }); i >= 0 {
		return members[i]
	}
	return nil
}

func (n *node) appendJSON(out []byte) []byte {
	if n.text != "" {
		return append(out, n.text...)
	}
	children, brackets := slices.Values(n.members), "{}"
	if n.entries != nil {
		children, brackets = n.entries.all(), "[]"
	}
	out = append(out, brackets[0])
	start := len(out)
	for child := range children {
		if len(out) > start {
			out = append(out, ',')
		}
		if n.entries == nil {
			name, _ := json.Marshal(child.name) // A string always encodes.
			out = append(append(out, name...), ':')
		}
		out = child.appendJSON(out)
	}
	return append(out, brackets[1])
}

// equal reports whether two nodes have the same value, whatever the order of an object's members. It leaves them as they are.
func (n node) equal(other node) bool {
	if n.text != "" && n.text == other.text {
		return true
	}
	if n.open().text != "" || other.open().text != "" || (n.entries == nil) != (other.entries == nil) {
		return false
	}
	equal := func(a, b *node) bool { return a.name == b.name && a.equal(*b) }
	if n.entries != nil {
		return slices.EqualFunc(slices.Collect(n.entries.all()), slices.Collect(other.entries.all()), equal)
	}
	byName := func(a, b *node) int { return strings.Compare(a.name, b.name) }
	return slices.EqualFunc(slices.SortedFunc(slices.Values(n.members), byName), slices.SortedFunc(slices.Values(other.members), byName), equal)
}

// entries is an array in which an entry is found, added or removed in a time that doesn't grow with its length.
type entries struct {
	order list.List
	// keys names the leaves by which the last edit picked an entry.
	keys []string
	// indexes has one for each set of leaves by which an entry was looked for.
	indexes []index
}

type index struct {
	leaves   []string
	byValues map[string][]*list.Element
}

func entryAt(place *list.Element) *node { return place.Value.(*node) }

func (e *entries) all() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for place := e.order.Front(); place != nil && yield(entryAt(place)); {
			place = place.Next()
		}
	}
}

// find gives, in order, the entries whose leaves have some values. Only the first search by those leaves reads them all.
func (e *entries) find(leaves, values []string) []*list.Element {
	i := slices.IndexFunc(e.indexes, func(x index) bool { return slices.Equal(x.leaves, leaves) })
	if i < 0 {
		i, e.indexes = len(e.indexes), append(e.indexes, index{leaves, map[string][]*list.Element{}})
		for place := e.order.Front(); place != nil; place = place.Next() {
			e.indexes[i].add(place)
		}
	}
	return e.indexes[i].byValues[joined(values)]
}

func (e *entries) add(entry *node) {
	place := e.order.PushBack(entry)
	for _, x := range e.indexes {
		x.add(place)
	}
}

func (e *entries) remove(place *list.Element) {
	for _, x := range e.indexes {
		values := x.valuesOf(entryAt(place))
		if x.byValues[values] = slices.DeleteFunc(x.byValues[values], func(other *list.Element) bool { return other == place }); len(x.byValues[values]) == 0 {
			delete(x.byValues, values)
		}
	}
	e.order.Remove(place)
}

// changing drops the indexes that an edit of this member of an entry would outdate. A key never changes, but a read may
// have picked entries by any leaf.
func (e *entries) changing(member string) {
	e.indexes = slices.DeleteFunc(e.indexes, func(x index) bool { return slices.Contains(x.leaves, member) })
}

func (x index) add(place *list.Element) {
	values := x.valuesOf(entryAt(place))
	x.byValues[values] = append(x.byValues[values], place)
}

// valuesOf is empty for an entry that lacks one of the leaves, which no search then finds.
func (x index) valuesOf(entry *node) string {
	members := entry.peek()
	var values []string
	for _, name := range x.leaves {
		leaf := named(members, name)
		if name == path.OwnValue && !entry.isObject() {
			leaf = entry
		} else if leaf == nil {
			return ""
		}
		values = append(values, keyText(leaf.appendJSON(nil)))
	}
	return joined(values)
}

// keyText is a key's value as a target spells it, where 4 and "4" are the same.
func keyText(value []byte) string {
	if value[0] == '"' {
		return jsontree.Unquote(string(value))
	}
	return string(value)
}

func joined(values []string) string {
	var text []byte
	for _, value := range values {
		text = strconv.AppendQuote(text, value)
	}
	return string(text)
}
