package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Finder is a Stepper for a query. No position is whole, because a filter may take further nodes below one that it takes.
type Finder struct{ Stepper }

// Finder starts a scope at the root of a tree.
func (c *Compiler) Finder(scope *Scope, model schema.Model) *Finder {
	f := &Finder{Stepper{finds: true}}
	c.Start(&f.Stepper, scope, model)
	return f
}

// Ends reports whether a filter's last step takes the node.
func (p *Position) Ends() bool { return p.ends }

// Leaf returns what the filters take of one of an object's leaves. They may take a part of a leaf-list or of anydata.
func (f *Finder) Leaf(object *Position, leaf tree.Leaf) (cut tree.Leaf, taken bool) {
	return f.cutLeaf(object, leaf)
}

// Reaches reports whether a filter may take a member of this name, in whichever module, or anything below that. A "//"
// reaches all, because devices write nodes where their schema has no place for them.
func (p *Position) Reaches(name string) bool {
	return slices.ContainsFunc(p.states, func(s state) bool { return s.node.loop != 0 || s.node.goesOnWith(name) })
}
