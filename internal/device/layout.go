package device

import (
	"cmp"

	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// plainRoot is the root of a tree without a schema.
const plainRoot = "data"

// layout is what decides where a device's rows are.
type layout struct {
	epochs routing.Epochs
	schema *schema.Schema
}

func layoutOf(d routing.Device) layout { return layout{d.Epochs, d.Model.Schema} }

// root starts the keys of the tree's nodes as a model lays them out. A schema decides those keys, so each has a root of its own.
func (t Tree) root(model schema.Model) string { return t.key() + cmp.Or(model.ID(), plainRoot) + "/" }

// hasSchema reports whether a root of the tree was laid out by one.
func (t Tree) hasSchema(root string) bool { return root != t.root(schema.Model{}) }

// otherRoots lists the roots with rows that aren't the model's. It also gives one to convert from, unless the model's
// own is whole. A root is whole while it has its own row; a crash of an earlier release may have left one that isn't.
func (t Tree) otherRoots(rows tree.Rows, model schema.Model) (others []string, source string) {
	own, whole := t.root(model), false
	for key, value := range tree.Children(rows, t.key()) {
		if key == own {
			whole = value != nil
		} else if others = append(others, key); value != nil {
			source = key
		}
	}
	if whole {
		return others, ""
	}
	return others, source
}

// settle leaves a device with no tree but the present one, laid out by its model. The early tree becomes the present one,
// because it has the events from before data sync was on. It gives the root that it has converted, if any.
func settle(rows *tree.Draft, present Tree, early int64, model schema.Model) (converted string) {
	for key := range tree.Children(rows, handlePrefix(present.Handle)) {
		other, isTree := TreeOf(key)
		if !isTree || other == present {
			continue
		}
		if other.Epoch == early && present.Epoch > 0 && rows.Get(present.key()) == nil {
			for from, row := rows.Seek(key, key); row != nil; from, row = rows.Seek(from+"\x00", key) {
				rows.Set(present.key()+from[len(key):], row)
			}
		}
		rows.Drop(key)
	}
	finishJournals(rows, present)
	others, source := present.otherRoots(rows, model)
	if source != "" {
		rows.Drop(present.root(model))
		tree.Convert(rows, source, present.root(model), model, nil)
	}
	for _, root := range others {
		rows.Drop(root)
	}
	return source
}
