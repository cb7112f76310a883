// Package jsontree records where each value of a JSON text lies, in one validating pass,
// so that the text can be walked and cut without being read again or encoded anew.
package jsontree

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/romshark/jscan/v2"
)

// The limits on a text. They bound the tree's memory, and the stack of whoever walks it.
const (
	MaxBytes  = 64 << 20
	maxValues = 4 << 20
	maxDepth  = 256
	// maxCachedDepth has room for the deepest tree that edits can build, in an envelope. That is a value of maxDepth
	// below a target whose 128 steps each name an entry in an array.
	maxCachedDepth = 3 * maxDepth
)

// keptValues is how many nodes a tree always keeps for reuse. It gives up more than that when a small text follows a
// large one.
const keptValues = 1 << 14

// Node is a value's number, in the order of the text.
type Node int32

// Root is the whole text's value. None is no value.
const (
	Root Node = 0
	None Node = -1
)

// Kind is a value's type.
type Kind uint8

// The kinds of value. A Literal is a number, true or false.
const (
	Literal Kind = iota
	Null
	String
	Object
	Array
)

type node struct {
	// name and nameEnd enclose a member's name with its quotes. For an array's element, name equals start.
	name, nameEnd int32
	start, end    int32
	parent, next  Node // next is the following sibling
}

// Tree is the index of one text. The zero value works, and Parse reuses its memory.
// The strings that it returns share the text's bytes or its own, and are valid until the next Parse.
type Tree struct {
	// Cached is set for a text that comes from the cache, which may nest deeper than any one event.
	Cached bool

	text  string
	nodes []node

	// While parsing: the last value seen, and its depth.
	last  Node
	depth int

	// plain is set if the text has no backslash, as is usual. Its strings then need no search for one.
	plain    bool
	unquoted []byte
	escaped  map[int32]string // by offset, so that a string is decoded once
}

// Parse validates and indexes text. Bytes that aren't UTF-8 are let through inside strings.
func (t *Tree) Parse(text string) error {
	if len(text) > MaxBytes {
		return fmt.Errorf("larger than the limit of %d MiB", MaxBytes>>20)
	}
	if cap(t.nodes) > max(keptValues, len(text)) || cap(t.unquoted) > max(16*keptValues, 4*len(text)) {
		*t = Tree{Cached: t.Cached}
	}
	if len(t.unquoted) > 0 {
		clear(t.escaped)
	}
	t.text, t.nodes, t.unquoted, t.last, t.depth = text, t.nodes[:0], t.unquoted[:0], None, -1
	t.plain = strings.IndexByte(text, '\\') < 0
	switch err := jscan.Scan(text, t.add); {
	case !err.IsErr():
		t.closeTo(0)
		return nil
	case err.Code != jscan.ErrorCodeCallback:
		return errors.New("not valid JSON: " + describe(err))
	case len(t.nodes) == maxValues:
		return fmt.Errorf("past the limit of %d JSON values", maxValues)
	default:
		return fmt.Errorf("nested deeper than the limit of %d levels", t.depthLimit())
	}
}

func (t *Tree) depthLimit() int {
	if t.Cached {
		return maxCachedDepth
	}
	return maxDepth
}

func describe(err jscan.Error[string]) string {
	if err.Index >= len(err.Src) {
		return fmt.Sprintf("it breaks off after %d bytes", len(err.Src))
	}
	before := err.Src[:err.Index]
	line, column := strings.Count(before, "\n")+1, utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])+1
	return fmt.Sprintf("unexpected %.12q at line %d, column %d", err.Src[err.Index:], line, column)
}

func (t *Tree) add(it *jscan.Iterator[string]) (stop bool) {
	depth, n := it.Level(), Node(len(t.nodes))
	if depth >= t.depthLimit() || n == maxValues {
		return true
	}
	parent := t.last
	if depth <= t.depth {
		sibling := &t.nodes[t.closeTo(depth)]
		sibling.next, parent = n, sibling.parent
	}
	if len(t.nodes) == cap(t.nodes) && len(t.nodes) >= keptValues {
		t.reserve(t.text[it.ValueIndex():])
	}
	t.nodes = append(t.nodes, node{})
	added := &t.nodes[n]
	added.start, added.end = int32(it.ValueIndex()), int32(it.ValueIndexEnd())
	added.name, added.nameEnd = int32(it.KeyIndex()), int32(it.KeyIndexEnd())
	added.parent, added.next = parent, None
	if added.name < 0 {
		added.name = added.start
	}
	t.last, t.depth = n, depth
	return false
}

// reserve makes room for all values in the rest of a large text at once, as growing by steps would take several times
// the memory. Each value but the first follows a comma or an opening bracket.
func (t *Tree) reserve(rest string) {
	most := len(t.nodes) + 1 + strings.Count(rest, ",") + strings.Count(rest, "{") + strings.Count(rest, "[")
	t.nodes = append(make([]node, 0, min(most, maxValues)), t.nodes...)
}

// closeTo records the end of each open value from the last one up to that depth, and returns the value at that depth.
// jscan doesn't report where an object or array ends, but only white space can lie between its last child and its
// bracket.
func (t *Tree) closeTo(depth int) Node {
	n := t.last
	if last := &t.nodes[n]; last.end < 0 {
		last.end = t.afterBracket(last.start + 1)
	}
	for range t.depth - depth {
		child := &t.nodes[n]
		n = child.parent
		t.nodes[n].end = t.afterBracket(child.end)
	}
	return n
}

func (t *Tree) afterBracket(at int32) int32 {
	for t.text[at] <= ' ' {
		at++
	}
	return at + 1
}

// Len returns the number of values.
func (t *Tree) Len() int { return len(t.nodes) }

// Kind returns n's type.
func (t *Tree) Kind(n Node) Kind {
	switch t.text[t.nodes[n].start] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 'n':
		return Null
	}
	return Literal
}

// Nests reports whether n is an object or an array.
func (t *Tree) Nests(n Node) bool { return t.Kind(n) >= Object }

// First returns n's first member or element, or None.
func (t *Tree) First(n Node) Node {
	if int(n)+1 < len(t.nodes) && t.nodes[n+1].parent == n {
		return n + 1
	}
	return None
}

// Next returns the member or element after n, or None.
func (t *Tree) Next(n Node) Node { return t.nodes[n].next }

// Each yields an array's elements, or any other value itself.
func (t *Tree) Each(n Node) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if t.Kind(n) != Array {
			yield(n)
			return
		}
		for element := t.First(n); element != None && yield(element); {
			element = t.Next(element)
		}
	}
}

// Parent returns the object or array that holds n, or None.
func (t *Tree) Parent(n Node) Node { return t.nodes[n].parent }

// Span returns where n lies in the text, without its name.
func (t *Tree) Span(n Node) Span { return Span{t.nodes[n].start, t.nodes[n].end} }

// Raw returns n as it is written.
func (t *Tree) Raw(n Node) string { return t.text[t.nodes[n].start:t.nodes[n].end] }

// Name returns the decoded name of n, which must be a member of an object.
func (t *Tree) Name(n Node) string { return t.unquote(t.nodes[n].name, t.nodes[n].nameEnd) }

// Text returns a string's decoded content, and any other value as it is written.
func (t *Tree) Text(n Node) string {
	if t.Kind(n) != String {
		return t.Raw(n)
	}
	return t.unquote(t.nodes[n].start, t.nodes[n].end)
}

func (t *Tree) unquote(start, end int32) string {
	if content := t.text[start+1 : end-1]; t.plain || strings.IndexByte(content, '\\') < 0 {
		return content
	}
	content, ok := t.escaped[start]
	if !ok {
		from := len(t.unquoted)
		// The string is valid, so an error only says that something ill-formed became U+FFFD.
		t.unquoted, _ = jsontext.AppendUnquote(t.unquoted, t.text[start:end])
		content = View(t.unquoted[from:])
		if t.escaped == nil {
			t.escaped = map[int32]string{}
		}
		t.escaped[start] = content
	}
	return content
}

// View returns b as a string without copying it. b must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
