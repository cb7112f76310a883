package tree

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// The limits on one row.
const (
	maxKeyBytes = 16 << 10
	maxRowBytes = 4 << 20
	maxLeaves   = 10_000
)

// The limits on one edit. Its rows' keys may take freeKeyBytes, and keyBytesPerByte for each byte of the edit.
const (
	freeKeyBytes      = 4 << 20
	keyBytesPerByte   = 32
	maxEditKeyBytes   = 256 << 20
	maxQualifiedNames = 100_000
)

// tree gives one edit or read access to a device's rows. It keeps its first error, and after an error none of its
// changes are used.
type tree struct {
	rows *Draft
	keys path.ListKeys
	err  error
	// searched indexes the lists that had to be searched, so that each is read once. It is a draft because a list may
	// be too large for memory.
	searched Draft
	// keyBytes counts the keys of the saved nodes, up to keyAllowance.
	keyBytes, keyAllowance int
}

// nodeRef is a node with its row key. The node need not exist yet.
type nodeRef struct {
	key  string
	name string
	// module is the node's own module, or else that of its nearest ancestor that has one.
	module string
	*node  // nil if absent
	// counted is set once the key is in the tree's keyBytes.
	counted bool
}

func (t *tree) fail(format string, args ...any) {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *tree) decode(key string, value []byte, name, module string) *nodeRef {
	at := &nodeRef{key: key, name: name, module: module}
	if value != nil {
		n, err := versioned.Unmarshal[node](value)
		if err != nil {
			t.fail("the row %s can't be read: %w", key, err)
		}
		at.node, at.module = &n, cmp.Or(n.Module, module)
	}
	return at
}

func (t *tree) load(key, name, module string) *nodeRef {
	return t.decode(key, t.rows.Get(key), name, module)
}

func (t *tree) save(at *nodeRef) {
	if !at.counted {
		at.counted, t.keyBytes = true, t.keyBytes+len(at.key)
	}
	switch {
	case len(at.key) > maxKeyBytes:
		t.failAsTooLong(at.name)
	case len(at.Leaves) > maxLeaves || at.Leaves.size() > maxRowBytes:
		t.failAsTooLarge(at)
	case t.keyBytes > t.keyAllowance:
		t.fail("the paths of the nodes that it writes are together past the limit of %d MiB plus %d times the edit's size, or of %d MiB",
			freeKeyBytes>>20, keyBytesPerByte, maxEditKeyBytes>>20)
	}
	if t.err != nil {
		return
	}
	switch value, err := versioned.Marshal(at.node); {
	case err != nil:
		t.fail("%q: %w", at.name, err)
	case len(value) > maxRowBytes:
		t.failAsTooLarge(at)
	default:
		t.rows.Set(at.key, value)
	}
}

func (t *tree) failAsTooLong(name string) {
	t.fail("the path of %.60q is past the limit of %d KiB", name, maxKeyBytes>>10)
}

func (t *tree) failAsTooLarge(at *nodeRef) {
	t.fail("the leaves of %q are past the limit of %d, or %d MiB, in one node", at.name, maxLeaves, maxRowBytes>>20)
}

// member finds a child container or list. The first child with a name has just that name as its segment, so that it
// is found with or without a module. A child of the same name from another module has "name:module".
func (t *tree) member(parent *nodeRef, module, name string) *nodeRef {
	plain, inherited := parent.key+url.QueryEscape(name), cmp.Or(module, parent.module)
	at := t.load(plain+"/", name, inherited)
	if module != "" {
		own := t.load(plain+":"+url.QueryEscape(module)+"/", name, module)
		if own.node != nil || at.node != nil && at.Module != "" && at.Module != module {
			return own
		}
	} else if at.node == nil {
		if key, value := t.rows.Seek(plain+":", plain+":"); value != nil {
			return t.decode(key, value, name, inherited)
		}
	}
	return at
}

// nameOf returns the name in the last segment of a child's row key.
func nameOf(parent, key string) string {
	segment, _, _ := strings.Cut(key[len(parent):len(key)-1], ":")
	name, _ := url.QueryUnescape(segment) // we escaped it
	return name
}

// ensure makes the node exist as a list or a container. It replaces a leaf of that name, or a node of the other kind.
func (t *tree) ensure(parent, at *nodeRef, module string, list bool) {
	if at.node == nil || at.List != list {
		t.rows.Drop(at.key)
		at.node = &node{Module: module, List: list}
		if parent.Leaves.index(module, at.name) >= 0 {
			parent.Leaves.remove(module, at.name)
			t.save(parent)
		}
		t.save(at)
	} else if at.Module == "" && module != "" {
		at.Module = module
		t.save(at)
	}
}

func (t *tree) holdsData(at *nodeRef) bool {
	if at.node == nil || len(at.Leaves) > 0 {
		return at.node != nil
	}
	_, child := t.rows.Seek(at.key+"\x00", at.key)
	return child != nil
}

func (t *tree) failAsContainer(at *nodeRef) {
	t.fail("%q is cached as a container, and the edit takes it for a list: --list-keys can say that it is one", at.name)
}

// walk follows a path of containers and list entries, and makes the missing ones if create is set. It returns nil if
// a node is missing, or after an error.
func (t *tree) walk(root string, steps path.Path, create bool) *nodeRef {
	at := t.load(root, "", "")
	if at.node == nil {
		if at.node = new(node); create {
			t.save(at)
		}
	}
	for i := 0; i < len(steps) && at != nil; i++ {
		if at = t.step(at, steps[i], create); at != nil && at.List {
			t.fail("the path passes through the list %q without saying which entry", at.name)
		}
		if t.err != nil {
			return nil
		}
	}
	return at
}

// step finds the container, list or entry that a step names.
func (t *tree) step(parent *nodeRef, step path.Step, create bool) *nodeRef {
	at, keyed := t.member(parent, step.Module, step.Name), len(step.Keys) > 0
	if keyed && t.holdsData(at) && !at.List {
		// A list of one entry may have been written as an object.
		if at.Leaves.keys(step.Keys) != nil {
			return at
		}
		if create {
			t.failAsContainer(at)
		}
		return nil
	}
	if create {
		t.ensure(parent, at, step.Module, keyed || at.node != nil && at.List)
	}
	if at.node == nil || keyed && !at.List {
		return nil
	}
	if !keyed {
		return at
	}
	if create && at.Keys == nil && !step.Positional() {
		at.Keys = names(step.Keys)
		t.save(at)
	}
	return t.entry(at, step.Keys, create)
}
