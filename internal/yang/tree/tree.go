package tree

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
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
	rows   *Draft
	model  schema.Model
	err    error
	memory *memory
	// doubts has what the edit has given rise to so far.
	doubts Doubts
	// searched indexes the lists that had to be searched, so that each is read once. It is a draft because a list may
	// be too large for memory.
	searched Draft
	// keyBytes counts the keys of the saved nodes, up to keyAllowance.
	keyBytes, keyAllowance int
	// restates is set for a merge at the root, which is how a device sends its data again.
	restates bool
	// converting lifts the limits and the choices, because nothing that is stored may be lost.
	converting bool
	// loads is set for a device's whole data, and merges for an edit whose entries may be new or changed ones.
	loads, merges bool
	// doubtsNewEntries is set while an entry that a path doesn't find may be a cached one, whose keys aren't known.
	doubtsNewEntries bool
}

func newTree(draft *Draft, model schema.Model) *tree { return newTreeIn(new(memory), draft, model) }

func newTreeIn(m *memory, draft *Draft, model schema.Model) *tree {
	return &tree{rows: draft, model: model, memory: m, searched: Draft{overflow: draft.overflow}}
}

// nodeRef is a node with its row key. The node need not exist yet.
type nodeRef struct {
	key  string
	name string
	// module is the node's own module, or else that of its nearest ancestor that has one.
	module   string
	inSchema *schema.Node // nil if the schema lacks it; for an entry, its list's
	*node                 // nil if absent
	// list is set for an entry.
	list *nodeRef
	// counted is set once the key is in the tree's keyBytes.
	counted bool
	// made is set for an entry that this look-up has made.
	made bool
}

func (t *tree) fail(format string, args ...any) {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *tree) decode(key string, value []byte, name, module string) *nodeRef {
	at := t.memory.refs.New()
	if at.key, at.name, at.module = key, name, module; value != nil {
		at.node = t.memory.contents.New()
		if err := decodeRow(at.node, value, &t.memory.leaves); err != nil {
			t.fail("the row %s can't be read: %w", key, err)
		}
		at.module = cmp.Or(at.Module, module)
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
	case t.converting:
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
	row := encodeRow(at.node)
	if len(row) > maxRowBytes && !t.converting {
		t.failAsTooLarge(at)
		return
	}
	t.rows.Set(at.key, row)
	t.noteStrayKeys(at)
}

func (t *tree) failAsTooLong(name string) {
	t.fail("the path of %.60q is past the limit of %d KiB", name, maxKeyBytes>>10)
}

func (t *tree) failAsTooLarge(at *nodeRef) {
	t.fail("the leaves of %q are past the limit of %d, or %d MiB, in one node", at.name, maxLeaves, maxRowBytes>>20)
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
	if at.inSchema = t.model.Root(); at.node == nil {
		if at.node = (&node{Schema: t.model.ID()}); create {
			t.save(at)
		}
	}
	for i := 0; i < len(steps) && at != nil; i++ {
		if c := t.child(at, steps[i].Module, steps[i].Name); c.inRow() && (create || t.member(at, c).node == nil) {
			t.fail("the path passes through the %s %q, which is kept whole", c.Node.Kind, c.Name)
		} else if at = t.step(at, steps[i], create); at != nil && at.List {
			t.fail("the path passes through the list %q without saying which entry", at.name)
		}
		if t.err != nil {
			return nil
		}
	}
	return at
}

// holds is the [edit.Data] of the tree under a root.
func (t *tree) holds(root string) edit.Data {
	return func(steps path.Path) bool {
		reader := newTree(t.rows, t.model) // A path that doesn't fit the tree is no fault of the edit.
		defer reader.searched.Close()
		if len(steps) == 0 {
			return reader.holdsData(reader.load(root, "", ""))
		}
		last := steps[len(steps)-1]
		parent := reader.walk(root, steps[:len(steps)-1], false)
		if parent == nil || len(last.Keys) > 0 {
			return parent != nil && reader.step(parent, last, false) != nil
		}
		return reader.has(parent, reader.child(parent, last.Module, last.Name))
	}
}

// step finds the container, list or entry that a step names.
func (t *tree) step(parent *nodeRef, step path.Step, create bool) *nodeRef {
	c := t.child(parent, step.Module, step.Name)
	at := t.member(parent, c)
	switch {
	case at.inSchema != nil:
		return t.knownStep(parent, at, c, step, create)
	case step.Position > 0:
		if create || at.node != nil {
			t.failWithoutOrder(step.Name)
		}
		return nil
	}
	step.Keys = edit.NameKeys(slices.Clone(step.Keys), c.Keys)
	keyed := len(step.Keys) > 0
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
		t.ensure(parent, at, c, keyed || at.node != nil && at.List)
	}
	if at.node == nil || keyed && !at.List {
		return nil
	}
	if !keyed {
		return at
	}
	if create && at.Keys == nil && !step.Positional() {
		t.learnKeys(at, func() { at.Keys = path.KeyNames(step.Keys) })
	}
	return t.entry(at, step.Keys, create)
}

func (t *tree) knownStep(parent, at *nodeRef, c child, step path.Step, create bool) *nodeRef {
	list := c.is(schema.List)
	if !list && (len(step.Keys) > 0 || step.Position > 1) {
		t.failAsNoList(c)
		return nil
	}
	if create {
		t.ensure(parent, at, c, list)
	}
	if at.node == nil || !list || !namesEntry(step) {
		return existing(at)
	}
	return t.exactEntry(at, step, create)
}
