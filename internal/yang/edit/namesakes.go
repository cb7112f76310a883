package edit

import (
	"fmt"
	"math"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// This file reads a name that several modules have below one node, where it is written without saying which.

// IsUnclear reports whether a name for which [schema.Node.Child] has found nothing may mean several children.
func IsUnclear(parent *schema.Node, module, name string) bool {
	for _, child := range parent.Named(name) {
		if child.MayBeWritten(module) {
			return true
		}
	}
	return false
}

// Unclear is the error of an edit with a name that stays unclear.
func Unclear(name string) error {
	return fmt.Errorf("several modules have %.60q, and neither the tree nor the edit says which is meant", name)
}

// MemberNamesake returns the child that a member with an unclear name means, or nil. cached says whether the device's
// tree has a child, and is nil for a reader without that tree.
func MemberNamesake(parent *schema.Node, t *jsontree.Tree, member jsontree.Node, cached func(*schema.Node) bool) *schema.Node {
	module, name := path.SplitName(t.Name(member))
	return choose(parent, module, name, func(child *schema.Node) int { return misfits(t, member, child) }, cached)
}

// namesake is MemberNamesake for step k of the target of edit i.
func (r *Reader) namesake(e *Edit, parent *schema.Node, k, i int, cached func(*schema.Node) bool) *schema.Node {
	return choose(parent, e.Target[k].Module, e.Target[k].Name, func(node *schema.Node) int {
		for fitting, step := range e.Target[k+1:] {
			if node = node.Child(step.Module, step.Name); node == nil {
				return math.MaxInt32 - fitting // A vendor's node may end a path that fits only one so far.
			}
		}
		return r.valueMisfits(e, i, node)
	}, cached)
}

// Namesakes gives the edit that was read last once for each module that an unclear name in its target may mean. It is
// for a reader without the device's tree, which would say which.
func (r *Reader) Namesakes(e *Edit) (all []Edit) {
	if e.unclear == 0 {
		return nil
	}
	k := e.unclear - 1
	for _, node := range e.Nodes[k+1].Parent.Named(e.Target[k].Name) {
		if !node.MayBeWritten(e.Target[k].Module) {
			continue
		}
		one := Edit{Operation: e.Operation, Target: slices.Clone(e.Target), TargetErr: e.TargetErr, Tail: e.Tail}
		for i := range one.Target { // Each module may name and spell them in its own way.
			one.Target[i].Keys = slices.Clone(one.Target[i].Keys)
		}
		one.Target[k].Module = node.Module.Name
		r.findNodes(&one, noValue, (*schema.Node).Child)
		all = append(all, one)
	}
	return all
}

// valueMisfits counts what the schema lacks of the value of edit i, wrapped or bare, if its target is taken for a node.
func (r *Reader) valueMisfits(e *Edit, i int, as *schema.Node) int {
	if i == noValue || e.Operation == Delete {
		return 0
	}
	t, value, _ := r.event.Value(i)
	if value == jsontree.None {
		return 0
	}
	bare, wrapped := misfits(t, value, as), 0
	if r.content.Nodes = r.content.Nodes[:0]; !r.content.addMembers(t, value, e.LastStep().Name) {
		return bare
	}
	for _, member := range r.content.Nodes {
		if module, _ := path.SplitName(t.Name(member)); as.Module != nil && !as.MayBeWritten(module) {
			return math.MaxInt32
		}
		wrapped += misfits(t, member, as)
	}
	if as.Module == nil { // The root's value is never bare if it has the target's name.
		return wrapped
	}
	return min(bare, wrapped)
}

// choose takes the one child that fits all that follows its name. Otherwise it takes the one that is cached, and
// otherwise the one that fits best.
func choose(parent *schema.Node, module, name string, misfits func(*schema.Node) int, cached func(*schema.Node) bool) *schema.Node {
	var best, held *schema.Node
	fewest, holds := math.MaxInt, 0
	for _, child := range parent.Named(name) {
		if !child.MayBeWritten(module) {
			continue
		}
		if count := misfits(child); count < fewest {
			best, fewest = child, count
		} else if count == fewest {
			best = nil
		}
		if cached != nil && cached(child) {
			held, holds = child, holds+1
		}
	}
	if holds == 1 && (best == nil || fewest > 0) {
		return held
	}
	return best
}
