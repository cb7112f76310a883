// Package schema answers what a node's keys, module and kind are: from a device's YANG modules, else from
// --list-keys, else by a guess. The matcher and the cache both ask it, so they always agree.
//
// Modules are compiled once, into an [Outline], which is stored. Each replica makes a [Schema] of that, and all
// devices with the same modules share it. A [Model] joins it with --list-keys.
package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Schema is an outline that is ready for look-ups. It never changes, so any goroutine may use it.
type Schema struct {
	// ID is the same for equal outlines, on every replica.
	ID      string
	Modules []Module
	Root    *Node
}

// Node is a data node. It doesn't know its parent, because one Node may stand at many places.
type Node struct {
	Name        string
	Module      *Module // nil for the root
	Kind        Kind
	Keys        []string
	KeyLeaves   []*Node // in the order of Keys
	UserOrdered bool
	State       bool
	Cases       []Case
	Children    []*Node // sorted by name

	values *values // nil where values are compared as text
	// mounted is the root, in a mount point. The device's modules are all that is known of what may be mounted.
	mounted *Node
}

// IsMountPoint reports whether the node can hold any other, besides its Children.
func (n *Node) IsMountPoint() bool { return n.mounted != nil }

// New checks an outline, and makes its schema.
func New(outline Outline) (*Schema, error) {
	if len(outline.Nodes) == 0 {
		return nil, errors.New("the schema has no root")
	}
	encoded, err := json.Marshal(outline)
	if err != nil {
		return nil, fmt.Errorf("encode the schema: %w", err)
	}
	digest := sha256.Sum256(encoded)
	s := &Schema{ID: hex.EncodeToString(digest[:8]), Modules: outline.Modules}
	types := []*values{nil}
	for _, t := range outline.Types {
		types = append(types, newValues(t, s.Modules))
	}
	nodes := make([]Node, len(outline.Nodes))
	for i, from := range outline.Nodes {
		n := &nodes[i]
		if err := n.link(from, nodes[:i], s.Modules, types); err != nil {
			return nil, fmt.Errorf("the schema's node %.80q %w", from.Name, err)
		}
		if s.Root = n; from.MountPoint {
			n.mounted = &nodes[len(nodes)-1]
		}
	}
	if s.Root.Name != "" || s.Root.IsMountPoint() || s.Root.Kind != Container || s.Root.values != nil {
		return nil, errors.New("the schema has no root")
	}
	s.Root.Module = nil
	return s, nil
}

// ModuleNamed finds a module by its name, or else by a prefix or a namespace that no other module has. Otherwise it is nil.
func (s *Schema) ModuleNamed(written string) *Module {
	var found *Module
	candidates := 0
	for i := range s.Modules {
		switch module := &s.Modules[i]; written {
		case module.Name:
			return module
		case module.Prefix, module.Namespace:
			found, candidates = module, candidates+1
		}
	}
	if candidates != 1 {
		return nil
	}
	return found
}

func (n *Node) link(from OutlineNode, earlier []Node, modules []Module, types []*values) error {
	if from.Module < 0 || from.Module >= len(modules) || from.Type < 0 || from.Type >= len(types) {
		return errors.New("has an unknown module or type")
	}
	if !slices.Contains([]Kind{Container, List, Leaf, LeafList, AnyData}, from.Kind) {
		return errors.New("has an unknown kind")
	}
	*n = Node{
		Name: from.Name, Module: &modules[from.Module], Kind: from.Kind, Keys: from.Keys,
		UserOrdered: from.UserOrdered, State: from.State, Cases: from.Cases, values: types[from.Type],
	}
	for _, child := range from.Children {
		if child < 0 || child >= len(earlier) {
			return errors.New("has an unknown child")
		}
		n.Children = append(n.Children, &earlier[child])
	}
	slices.SortStableFunc(n.Children, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	for _, key := range n.Keys {
		leaf := n.Child("", key)
		if leaf == nil || leaf.Kind != Leaf {
			return fmt.Errorf("lacks its key leaf %.80q", key)
		}
		n.KeyLeaves = append(n.KeyLeaves, leaf)
	}
	return nil
}

// Child finds a child by its name and its module, which may be written as the module's name, prefix or namespace.
// Without one, the child is in its parent's module, or else the only one of that name. Otherwise it is nil.
func (n *Node) Child(module, name string) *Node {
	var found *Node
	candidates, isOrigin := 0, path.IsOrigin(module)
	for _, child := range n.Named(name) {
		switch own := child.Module; {
		case module == own.Name, module == "" && own == n.Module, isOrigin && strings.HasPrefix(own.Name, module+"-"):
			return child
		case child.MayBeWritten(module):
			found, candidates = child, candidates+1
		}
	}
	if candidates != 1 {
		return nil
	}
	return found
}

// MayBeWritten reports whether the node's name may mean it with that module, or with none.
func (n *Node) MayBeWritten(module string) bool {
	return module == "" || module == n.Module.Name || n.Module.IsCalled(module) || path.IsOrigin(module)
}

// Named returns the children of this name, in whichever module. In a mount point without any, those are top nodes.
func (n *Node) Named(name string) []*Node {
	first, found := slices.BinarySearchFunc(n.Children, name, func(child *Node, name string) int { return strings.Compare(child.Name, name) })
	if !found && n.mounted != nil {
		return n.mounted.Named(name)
	}
	end := first
	for end < len(n.Children) && n.Children[end].Name == name {
		end++
	}
	return n.Children[first:end]
}

// Has reports whether a node has a child of this name, in whichever module.
func (n *Node) Has(name string) bool { return len(n.Named(name)) > 0 }

// Excludes reports whether making n drops its sibling, because the two are in different cases of one choice.
func (n *Node) Excludes(sibling *Node) bool {
	for i := range min(len(n.Cases), len(sibling.Cases)) {
		if ours, theirs := n.Cases[i], sibling.Cases[i]; ours != theirs {
			return ours.Choice == theirs.Choice
		}
	}
	return false
}

// Size counts the nodes and the lists below a node, at every place where they stand.
func (n *Node) Size() (nodes, lists int) { return n.size(map[*Node][2]int{}) }

func (n *Node) size(known map[*Node][2]int) (nodes, lists int) {
	if counts, ok := known[n]; ok {
		return counts[0], counts[1]
	}
	for _, child := range n.Children {
		below, listsBelow := child.size(known)
		if nodes, lists = nodes+1+below, lists+listsBelow; child.Kind == List {
			lists++
		}
	}
	known[n] = [2]int{nodes, lists}
	return nodes, lists
}
