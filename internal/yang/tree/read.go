package tree

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// ErrNotFound says that the tree has no node at a path.
var ErrNotFound = errors.New("no such node is cached")

// flushBytes is how much a read gathers before it writes.
const flushBytes = 32 << 10

// Window is the part of a node that a read gives. No row outside it is read, except for one that shows that there is
// more. The zero value is the whole node.
type Window struct {
	// Depth counts levels of nodes. At 1, the node has only its leaves.
	Depth int `json:"depth,omitempty"`
	// Entries is the most that each list gives.
	Entries int `json:"entries,omitempty"`
	// From is the entry at which to start, if the path names a whole list. It is the Next of an earlier read.
	From string `json:"from,omitempty"`
	// Bytes is the size after which no further node is begun.
	Bytes int `json:"bytes,omitempty"`
}

// Rest tells of what lies past a window.
type Rest struct {
	// More is set if some node or entry was left out.
	More bool `json:"more,omitempty"`
	// Next is the first entry that was left out, if the path names a whole list.
	Next string `json:"next,omitempty"`
}

// Read writes the node at a path in NCMP's form: an object with the node's name, and with list entries in an array.
// For the root, it writes every top-level node. It keeps only the rows on the way to the one at hand in memory, and
// writes nothing if the path is wrong or leads nowhere.
func Read(to io.Writer, draft *Draft, root string, steps path.Path, window Window, model schema.Model) (Rest, error) {
	r := reader{tree: newTree(draft, model), window: window, to: to, out: []byte{'{'}}
	defer r.searched.Close()
	if len(steps) == 0 {
		r.depth-- // The root is no node, so the top-level ones are the first level.
		r.content(r.walk(root, nil, false), nil)
	} else if parent := r.walk(root, steps[:len(steps)-1], false); parent != nil {
		r.target(parent, steps[len(steps)-1])
	}
	if r.err != nil {
		return Rest{}, r.err
	}
	if r.size() == 1 {
		return Rest{}, ErrNotFound
	}
	_, err := to.Write(append(r.out, '}'))
	return r.rest, err
}

type reader struct {
	*tree
	window Window
	rest   Rest
	// depth counts the nodes that are open.
	depth int
	// out has what is yet to be written. Without a writer, that is everything.
	out     []byte
	to      io.Writer
	written int
}

func (r *reader) size() int { return r.written + len(r.out) }

// flush keeps the last byte, which tells whether a comma must follow.
func (r *reader) flush() {
	if n := len(r.out) - 1; r.to != nil && n >= flushBytes && r.err == nil {
		_, r.err = r.to.Write(r.out[:n])
		r.written, r.out = r.written+n, append(r.out[:0], r.out[n])
	}
}

// stops reports whether the node at hand is left out: if it is outside the window, and after a fault.
func (r *reader) stops(outside bool) bool {
	outside = outside || r.window.Bytes > 0 && r.size() >= r.window.Bytes
	r.rest.More = r.rest.More || outside
	return outside || r.to != nil && r.err != nil
}

// render returns the value of a container, an entry or a list, with its descendants.
func (t *tree) render(at *nodeRef) []byte {
	r := reader{tree: t}
	if at.List {
		r.array(at, r.entries(at))
	} else {
		r.object(at, at)
	}
	return r.out
}

func (r *reader) target(parent *nodeRef, step path.Step) {
	c := r.child(parent, step.Module, step.Name)
	if i := parent.Leaves.find(c); i >= 0 {
		found := parent.Leaves[i]
		if !namesEntry(step) || !c.mayBeLeafList() && step.Position == 1 || found.keep(c, step, true) {
			r.leaf(found, cmp.Or(found.module, parent.module))
		}
	} else if list := r.tree.member(parent, c); list.node != nil && list.Exact && namesEntry(step) {
		r.list(list, list.module, r.matching(list, step))
	} else if at := r.step(parent, step, false); at != nil && at.List {
		r.rest.Next = r.list(at, at.module, r.entriesFrom(at, r.window.From))
	} else if at != nil && len(step.Keys) == 0 {
		r.member(at, at.module)
	} else if at != nil {
		r.list(list, at.module, slices.Values([]*nodeRef{at}))
	}
}

func (r *reader) leaf(one leaf, module string) {
	if r.out = append(appendName(r.out, module, one.name), one.value...); one.annotation != "" {
		r.out = append(appendName(r.out, "", "@"+qualified(module, one.name)), one.annotation...)
	}
}

// content writes the members of the root, a container or an entry.
func (r *reader) content(at, list *nodeRef) {
	for _, one := range r.leavesAsRead(at, list) {
		r.leaf(one, ownModule(one.module, at))
	}
	r.flush()
	r.depth++
	for key, value := range Children(r.rows, at.key) {
		if r.stops(r.window.Depth > 0 && r.depth == r.window.Depth) {
			break
		}
		if child := r.decode(key, value, nameOf(at.key, key), at.module); child.node != nil {
			r.member(child, ownModule(child.module, at))
		}
	}
	r.depth--
}

// member writes a container, or a list that has entries.
func (r *reader) member(at *nodeRef, module string) {
	if at.List {
		r.list(at, module, r.entries(at))
		return
	}
	r.out = appendName(r.out, module, at.name)
	r.object(at, at)
}

// list returns the segment of the first entry that it leaves out.
func (r *reader) list(at *nodeRef, module string, entries iter.Seq[*nodeRef]) (next string) {
	start := len(r.out)
	r.out = appendName(r.out, module, at.name)
	count, next := r.array(at, entries)
	if count == 0 { // Only an entry leads to a flush, so the name is still here.
		r.out = r.out[:start]
	}
	return next
}

// array has at least one entry if there is any, so that a list that is cut short doesn't look empty.
func (r *reader) array(list *nodeRef, entries iter.Seq[*nodeRef]) (count int, next string) {
	r.out = append(r.out, '[')
	for entry := range entries {
		if count > 0 && r.stops(count == r.window.Entries) {
			next = segment(list, entry)
			break
		}
		r.out, count = appendComma(r.out), count+1
		r.object(entry, list)
	}
	r.out = append(r.out, ']')
	return count, next
}

func (r *reader) object(at, list *nodeRef) {
	r.out = append(r.out, '{')
	r.content(at, list)
	r.out = append(r.out, '}')
}
