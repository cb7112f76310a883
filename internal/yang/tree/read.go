package tree

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// ErrNotFound says that the tree has no node at a path.
var ErrNotFound = errors.New("no such node is cached")

// Read returns the node at a path in NCMP's form: an object with the node's name, and with list entries in an array.
// For the root, it returns every top-level node. Without descendants, a node has only its leaves.
func Read(draft *Draft, root string, steps path.Path, descendants bool, model schema.Model) ([]byte, error) {
	r := reader{tree: newTree(draft, model), descendants: descendants, out: []byte{'{'}}
	r.reading = true
	defer r.searched.Close()
	if len(steps) == 0 {
		rootRef := r.walk(root, nil, false)
		r.leaves(rootRef, nil)
		r.members(rootRef)
	} else if parent := r.walk(root, steps[:len(steps)-1], false); parent != nil {
		r.target(parent, steps[len(steps)-1])
	}
	if r.err == nil && len(r.out) == 1 {
		return nil, ErrNotFound
	}
	return append(r.out, '}'), r.err
}

type reader struct {
	*tree
	descendants bool
	out         []byte
}

// render returns the value of a container, an entry or a list, with its descendants.
func (t *tree) render(at *nodeRef) []byte {
	r := reader{tree: t, descendants: true}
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
	} else if at := r.step(parent, step, false); at != nil && len(step.Keys) == 0 {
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

func (r *reader) leaves(at, list *nodeRef) {
	for _, one := range r.leavesAsRead(at, list) {
		r.leaf(one, ownModule(one.module, at))
	}
}

func (r *reader) members(parent *nodeRef) {
	for key, value := range Children(r.rows, parent.key) {
		if at := r.decode(key, value, nameOf(parent.key, key), parent.module); at.node != nil {
			r.member(at, ownModule(at.module, parent))
		}
	}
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

func (r *reader) list(at *nodeRef, module string, entries iter.Seq[*nodeRef]) {
	start := len(r.out)
	if r.out = appendName(r.out, module, at.name); !r.array(at, entries) {
		r.out = r.out[:start]
	}
}

// array reports whether there were any entries.
func (r *reader) array(list *nodeRef, entries iter.Seq[*nodeRef]) (some bool) {
	r.out = append(r.out, '[')
	for entry := range entries {
		r.out, some = appendComma(r.out), true
		r.object(entry, list)
	}
	r.out = append(r.out, ']')
	return some
}

func (r *reader) object(at, list *nodeRef) {
	r.out = append(r.out, '{')
	r.leaves(at, list)
	if r.descendants {
		r.members(at)
	}
	r.out = append(r.out, '}')
}
