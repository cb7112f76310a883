package match

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// shape says which children each of the model's nodes has, by the node's name. The root's is "".
// A nil shape has no schema, and any node may have any child.
type shape map[string]struct{ inner, leaves []string }

// shapeDepth is the depth of a shape's last inner nodes, and of the deepest that the generator makes.
const shapeDepth = 5

// shape gives some nodes an id or a name that is no key.
func (g *generator) shape() shape {
	s := shape{}
	for _, name := range append([]string{""}, innerNames...) {
		children := s[name]
		for _, i := range g.Perm(len(innerNames))[:2+g.IntN(2)] {
			children.inner = append(children.inner, innerNames[i])
		}
		children.leaves = []string{pick(g, leafNames)}
		if decoy := pick(g, []string{"id", "name"}); name != "" && !slices.Contains(schemaKeys[name], decoy) {
			children.leaves = append(children.leaves, decoy)
		}
		s[name] = children
	}
	return s
}

func (s shape) inner(parent string) []string {
	if s == nil {
		return innerNames
	}
	return s[parent].inner
}

// holds reports whether the filter takes the path, or any that the shape has below it.
func (s shape) holds(filter, path []modelStep) bool {
	if covers(filter, path) {
		return true
	}
	// The children take turns in one slice.
	children, below := s[lastName(path)], append(slices.Clip(path), modelStep{})
	for _, leaf := range children.leaves {
		if below[len(path)].name = leaf; covers(filter, below) {
			return true
		}
	}
	return len(path) < shapeDepth && slices.ContainsFunc(children.inner, func(name string) bool {
		below[len(path)].name = name
		return s.holds(filter, below)
	})
}

func lastName(path []modelStep) string {
	if len(path) == 0 {
		return ""
	}
	return path[len(path)-1].name
}

// schema makes the keys id and set numbers, where their values look like any.
func (s shape) schema(t *testing.T) *schema.Schema {
	if s == nil {
		return nil
	}
	outline := schema.Outline{
		Modules: []schema.Module{{Name: "m", Prefix: "pm"}, {Name: "n", Prefix: "pn"}},
		Types:   []schema.Type{{Forms: []schema.Form{schema.Integer}}},
	}
	made := map[string]int{}
	var add func(name, module string, depth int) int
	add = func(name, module string, depth int) int {
		if own := schemaModules[name]; own != "" {
			module = own
		}
		id := fmt.Sprint(name, module, depth)
		if i, ok := made[id]; ok {
			return i
		}
		n := schema.OutlineNode{Name: name, Module: int(module[0] - 'm'), Kind: schema.Container, Keys: schemaKeys[name]}
		children, nests := s[name]
		switch {
		case !nests:
			if n.Kind = schema.Leaf; isNumberKey(name) {
				n.Type = 1
			}
		case n.Keys != nil:
			n.Kind = schema.List
		}
		if depth == shapeDepth {
			children.inner = nil
		}
		for _, child := range slices.Concat(n.Keys, children.leaves, children.inner) {
			n.Children = append(n.Children, add(child, module, depth+1))
		}
		made[id], outline.Nodes = len(outline.Nodes), append(outline.Nodes, n)
		return made[id]
	}
	add("", "m", 0)
	compiled, err := schema.New(outline)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func isNumberKey(name string) bool { return name == "id" || name == "set" }
