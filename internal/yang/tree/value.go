package tree

import (
	"iter"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// value is a part of an edit's value.
type value struct {
	*jsontree.Tree
	node jsontree.Node
}

func (v value) is(kind jsontree.Kind) bool { return v.Kind(v.node) == kind }

// children yields an object's members, or an array's elements.
func (v value) children() iter.Seq[value] {
	return func(yield func(value) bool) {
		for n := v.First(v.node); n != jsontree.None && yield(value{v.Tree, n}); {
			n = v.Next(n)
		}
	}
}

func (v value) name() (module, name string) { return path.SplitName(v.Name(v.node)) }

// countObjects is 1 for an object, and the length of an array of nothing else. Anything else is a leaf, and has none.
func (v value) countObjects() (n int) {
	if v.is(jsontree.Object) {
		return 1
	}
	for element := range v.children() {
		if n++; !element.is(jsontree.Object) {
			return 0
		}
	}
	return n
}

// objects yields those that countObjects counts.
func (v value) objects() iter.Seq[value] {
	return func(yield func(value) bool) {
		if v.countObjects() > 0 {
			v.Each(v.node)(func(n jsontree.Node) bool { return yield(value{v.Tree, n}) })
		}
	}
}

func (v value) firstObject() value {
	if !v.is(jsontree.Object) {
		v.node = v.First(v.node)
	}
	return v
}

// leaves returns an object's members that hold a single value. It stops where a node would be too large.
func (v value) leaves() leaves {
	var found leaves
	for member := range v.children() {
		if !v.Nests(member.node) && !member.is(jsontree.Null) && len(found) <= maxLeaves {
			module, name := member.name()
			found = append(found, leaf{module: module, name: name, value: member.Raw(member.node)})
		}
	}
	return found
}

// isNothing reports whether the value is null or an empty array.
func (v value) isNothing() bool {
	return v.is(jsontree.Null) || v.is(jsontree.Array) && v.First(v.node) == jsontree.None
}

// qualifiedNames has the names of an object's members that are written with a module. It stops past the limit.
func (v value) qualifiedNames() (names map[string]bool) {
	for member := range v.children() {
		if module, name := member.name(); module != "" && !member.isAnnotation() && len(names) <= maxQualifiedNames {
			if names == nil {
				names = map[string]bool{}
			}
			names[name] = true
		}
	}
	return names
}
