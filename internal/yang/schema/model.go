package schema

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Model is all that is known of how a device's data is laid out. The zero value knows nothing, and guesses.
type Model struct {
	Schema   *Schema // nil if the device has none
	ListKeys path.ListKeys
}

// ID is that of the model's schema, or empty without one.
func (m Model) ID() string {
	if m.Schema == nil {
		return ""
	}
	return m.Schema.ID
}

// ModuleName gives the name of the module that a prefix or a namespace stands for, and nothing where a module is written
// in a way that can't be compared with its name. Anything else stays as it was written.
func (m Model) ModuleName(written string) string {
	if m.Schema != nil && written != "" {
		if module := m.Schema.ModuleNamed(written); module != nil {
			return module.Name
		}
	}
	if m.NamesNoModule(written) {
		return ""
	}
	return written
}

// NamesNoModule reports whether an origin, or a namespace that no schema explains, stands in a module's place.
func (m Model) NamesNoModule(written string) bool {
	return path.IsOrigin(written) || path.IsNamespace(written) && (m.Schema == nil || m.Schema.Modules[0].Namespace == "")
}

// Root is where every path starts. It is nil without a schema.
func (m Model) Root() *Node {
	if m.Schema == nil {
		return nil
	}
	return m.Schema.Root
}

// Keys names a list's keys: the schema's if it has the node, and else those of --list-keys. It is nil for other nodes,
// for a list without keys, and where only a guess is left.
func (m Model) Keys(node *Node, module, name string) []string {
	if node != nil {
		return node.Keys
	}
	return m.ListKeys.Of(module, name)
}

// LikeliestKey is the guess that goes before all others.
const LikeliestKey = "id"

// LikelyKeys lists all the guesses, in order.
func LikelyKeys() []string { return []string{LikeliestKey, "name"} }

// IsLikelyKey reports whether a leaf's name is one of the guesses.
func IsLikelyKey(name string) bool { return slices.Contains(LikelyKeys(), name) }

// GuessKey names the likely key of an entry whose list is unknown: its id, else its name, else nothing.
// has reports whether the entry has a leaf of that name.
func GuessKey(has func(leaf string) bool) string {
	for _, name := range LikelyKeys() {
		if has(name) {
			return name
		}
	}
	return ""
}
