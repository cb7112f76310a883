package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Finder is a Stepper for a query. No position is whole, because a filter may take further nodes below one that it takes.
type Finder struct {
	Stepper
	// holds remembers the answers of mayHold.
	holds map[visit]bool
}

// Finder starts a scope at the root of a tree.
func (c *Compiler) Finder(scope *Scope, model schema.Model) *Finder {
	f := &Finder{Stepper: Stepper{finds: true}, holds: map[visit]bool{}}
	c.Start(&f.Stepper, scope, model)
	return f
}

// Ends reports whether a filter's last step takes the node.
func (p *Position) Ends() bool { return p.ends }

// Leaf returns what the filters take of one of an object's leaves. They may take a part of a leaf-list or of anydata.
func (f *Finder) Leaf(object *Position, leaf tree.Leaf) (cut tree.Leaf, taken bool) {
	return f.cutLeaf(object, leaf)
}

// Reaches reports whether a filter may take a member of this name, in whichever module, or anything below that.
func (f *Finder) Reaches(object *Position, name string) bool {
	return slices.ContainsFunc(object.states, func(s state) bool {
		return s.node.goesOnWith(name) || s.node.loop != 0 && f.loopReaches(s.node, object.inSchema.Node, name)
	})
}

// loopReaches trusts the schema to say where the step after a "//" can be, if it has that step's name anywhere.
func (f *Finder) loopReaches(loop *node, parent *schema.Node, name string) bool {
	if parent == nil || !parent.Has(name) || !f.knowsNextSteps(loop) {
		return true
	}
	return slices.ContainsFunc(parent.Named(name), func(member *schema.Node) bool { return f.mayHold(loop, member) })
}

func (f *Finder) knowsNextSteps(loop *node) bool {
	known, found := f.holds[visit{state: loop}]
	if !found {
		names := map[string]bool{}
		collectNames(f.walker.schema.Root, names, map[*schema.Node]bool{})
		known = !slices.ContainsFunc(loop.children.items, func(step item[orderedMap[list]]) bool { return !names[step.key] })
		f.holds[visit{state: loop}] = known
	}
	return known
}

// collectNames makes each visit once, however many places share a node.
func collectNames(at *schema.Node, names map[string]bool, visited map[*schema.Node]bool) {
	visited[at], names[at.Name] = true, true
	for _, child := range at.Children {
		if !visited[child] {
			collectNames(child, names, visited)
		}
	}
}

// mayHold reports whether a step after a "//" can take anything below a node of the schema.
func (f *Finder) mayHold(loop *node, at *schema.Node) bool {
	holds, found := f.holds[visit{loop, at}]
	if !found {
		holds = at.Kind == schema.AnyData || at.IsMountPoint() || slices.ContainsFunc(at.Children, func(child *schema.Node) bool {
			return loop.goesOnWith(child.Name) || f.mayHold(loop, child)
		})
		f.holds[visit{loop, at}] = holds
	}
	return holds
}
