package tree

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// ErrNotFound says that the tree has no node at a path.
var ErrNotFound = errors.New("no such node is cached")

// Read returns the node at a path in NCMP's form: an object with the node's name, and with list entries in an array.
// For the root, it returns every top-level node. Without descendants, a node has only its leaves.
func Read(rows Rows, root string, steps path.Path, descendants bool, keys path.ListKeys) ([]byte, error) {
	r := reader{tree: newTree(NewDraft(rows, nil), keys), descendants: descendants, out: []byte{'{'}}
	if len(steps) == 0 {
		rootRef := r.walk(root, nil, false)
		r.leaves(rootRef)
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

func (r *reader) target(parent *nodeRef, step path.Step) {
	if at := r.step(parent, step, false); at != nil && len(step.Keys) == 0 {
		r.member(at, at.module)
	} else if at != nil {
		r.out = append(appendName(r.out, at.module, at.name), '[')
		r.object(at, r.tree.member(parent, step.Module, step.Name))
		r.out = append(r.out, ']')
	} else if i := parent.Leaves.index(step.Module, step.Name); i >= 0 {
		found := parent.Leaves[i]
		if len(step.Keys) > 0 && !found.keepValues(func(value string) bool { return value == step.Keys[0].Value }) {
			return
		}
		r.out = append(appendName(r.out, cmp.Or(found.module, parent.module), found.name), found.value...)
	}
}

// ownModule returns the module to write before a name. RFC 7951 leaves it out if the parent has the same one.
func ownModule(module string, parent *nodeRef) string {
	if module == parent.module {
		return ""
	}
	return module
}

func (r *reader) leaves(at *nodeRef) {
	for _, one := range at.Leaves {
		r.out = append(appendName(r.out, ownModule(one.module, at), one.name), one.value...)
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
	before := len(r.out)
	r.out = appendName(r.out, module, at.name)
	if !at.List {
		r.object(at, at)
		return
	}
	r.out = append(r.out, '[')
	for key, value := range Children(r.rows, at.key) {
		if entry := r.decode(key, value, at.name, at.module); entry.node != nil {
			r.out = appendComma(r.out)
			r.object(entry, at)
		}
	}
	if r.out[len(r.out)-1] == '[' {
		r.out = r.out[:before]
	} else {
		r.out = append(r.out, ']')
	}
}

func (r *reader) object(at, list *nodeRef) {
	r.out = append(r.out, '{')
	// An entry that was made for a positional key may have no leaf for it, so one is added under the likeliest name.
	if at.Key != nil && at.Leaves.keys([]path.Key{{Value: *at.Key}}) == nil {
		name := "id"
		if own := r.listKeys(list); len(own) == 1 {
			name = own[0]
		} else if slices.Contains(list.KeySchemes, "name") && !slices.Contains(list.KeySchemes, "id") {
			name = "name"
		}
		if at.Leaves.index("", name) < 0 {
			r.out = appendString(appendName(r.out, "", name), *at.Key)
		}
	}
	r.leaves(at)
	if r.descendants {
		r.members(at)
	}
	r.out = append(r.out, '}')
}
