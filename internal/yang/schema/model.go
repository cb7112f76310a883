package schema

import "github.com/cmrelay/cmrelay/internal/yang/path"

// Model is all that is known of how a device's data is laid out. The zero value knows nothing, and guesses.
type Model struct {
	Schema   *Schema // nil if the device has none
	ListKeys path.ListKeys
}

// Info is what is known of one node.
type Info struct {
	// Node is nil if there is no schema, or it lacks the node.
	Node *Node
	// Module is the name of the node's module, or without a Node whatever was written, which may be nothing.
	Module, Name string
	// Keys names a list's keys. It is nil for other nodes, for a list without keys, and where only a guess is left.
	Keys []string
}

// ID is that of the model's schema, or empty without one.
func (m Model) ID() string {
	if m.Schema == nil {
		return ""
	}
	return m.Schema.ID
}

// ModuleName gives the name of the module that a prefix stands for. Anything else stays as it was written.
func (m Model) ModuleName(written string) string {
	if m.Schema != nil && written != "" {
		if module := m.Schema.ModuleNamed(written); module != nil {
			return module.Name
		}
	}
	return written
}

// Root is where every path starts.
func (m Model) Root() Info {
	if m.Schema == nil {
		return Info{}
	}
	return Info{Node: m.Schema.Root}
}

// Child describes the node of this name below a parent. Below a node that the schema lacks, it lacks all.
func (m Model) Child(parent Info, module, name string) Info {
	if parent.Node != nil {
		if n := parent.Node.Child(module, name); n != nil {
			return Info{Node: n, Module: n.Module.Name, Name: name, Keys: n.Keys}
		}
	}
	return Info{Module: module, Name: name, Keys: m.ListKeys.Of(module, name)}
}

// Canonical gives the spelling by which the value of key number n is compared. For a leaf-list, n is 0.
func (i Info) Canonical(n int, value string) string {
	switch {
	case i.Node == nil:
		return value
	case i.Node.Kind == List && n < len(i.Node.KeyLeaves):
		return i.Node.KeyLeaves[n].Canonical(value)
	}
	return i.Node.Canonical(value)
}

// GuessKey names the likely key of an entry whose list is unknown: its id, else its name, else nothing.
// has reports whether the entry has a leaf of that name.
func GuessKey(has func(leaf string) bool) string {
	for _, name := range [...]string{"id", "name"} {
		if has(name) {
			return name
		}
	}
	return ""
}
