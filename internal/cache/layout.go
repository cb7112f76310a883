package cache

import (
	"cmp"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// A schema decides the keys of a tree's rows, so each schema has a root of its own. A root is whole while it has its
// own row. Converting writes the new root's row last, and then drops the old one's first. No edit applies before the
// old root is gone, so if two are whole they hold the same data.

// plainRoot is the root of a tree without a schema.
const plainRoot = "data"

// root starts the keys of the tree's nodes as a model lays them out.
func (t Tree) root(model schema.Model) string { return t.key() + cmp.Or(model.ID(), plainRoot) + "/" }

// otherRoots lists the roots with rows, whole or not, that aren't the model's. It also gives a whole one to convert
// from, unless the model's own is whole.
func (t Tree) otherRoots(rows tree.Rows, model schema.Model) (others []string, source string) {
	own, whole := t.root(model), false
	for key, value := range tree.Children(rows, t.key()) {
		if key == own {
			whole = value != nil
		} else if key != t.journals() {
			if others = append(others, key); value != nil {
				source = key
			}
		}
	}
	if whole {
		return others, ""
	}
	return others, source
}

// convert leaves a tree with the model's root and no other. Its rows count as those of an edit.
func (b *Batch) convert(cached Tree, model schema.Model, edit int, out Output) error {
	others, source := cached.otherRoots(b.rows, model)
	if others == nil {
		return b.scratch.err
	}
	out.Prepare(edit)
	if source != "" {
		if err := b.convertFrom(source, cached.root(model), model, out); err != nil {
			return err
		}
	}
	for _, root := range others {
		if b.rows.Get(root) != nil {
			if err := b.write(tree.Change{Key: root}, out); err != nil {
				return err
			}
		}
		if err := b.drop(root, out); err != nil {
			return err
		}
	}
	return nil
}

func (b *Batch) convertFrom(source, root string, model schema.Model, out Output) error {
	draft := tree.NewDraft(b.rows, b.scratch.overflow)
	defer draft.Close()
	draft.Drop(root)
	tree.Convert(draft, source, root, model, nil)
	own := tree.Change{Key: root, Value: draft.Get(root)}
	draft.Set(root, nil)
	if err := b.writeAll(draft, out); err != nil {
		return err
	}
	return b.write(own, out)
}

// read gives a node as it will be once the work that has begun on the tree is done.
func (t Tree) read(draft *tree.Draft, steps path.Path, descendants bool, model schema.Model) ([]byte, error) {
	for key, value := range tree.Children(draft, t.journals()) {
		replay(draft, key, value)
	}
	root := t.root(model)
	if _, source := t.otherRoots(draft, model); source != "" {
		root = t.key() + "read/" // The model's own root may have the rows of a conversion that isn't done.
		tree.Convert(draft, source, root, model, steps)
	}
	return tree.Read(draft, root, steps, descendants, model)
}
