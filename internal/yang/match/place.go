package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// place says where a step of a target, or a node of a value, lies in the device's schema.
type place struct {
	// node and parent are nil if there is no schema, or it lacks them.
	node, parent *schema.Node
	// module is the node's own, or else the nearest one above it, as in RFC 7951. It is empty if there is none.
	module string
}

// setBelow makes p the place of a child that was written with this module.
func (p *place) setBelow(parent *place, module string, child *schema.Node) {
	if child != nil {
		module = child.Module.Name
	} else if module == "" {
		module = parent.module
	}
	p.node, p.parent, p.module = child, parent.node, module
}

// isPlainChild reports whether this is the child of a parent that a name without a module means.
func (p *place) isPlainChild(parent *schema.Node, name string) bool {
	return p.node != nil && p.parent == parent && p.node.Module == parent.Module && p.node.Name == name
}

// isWritten reports whether the node's name means this node when it is written with that module, or with none.
func (p *place) isWritten(module string) bool {
	return module == "" && p.node.Module == p.parent.Module || p.isResolved(module)
}

func (p *place) isResolved(module string) bool {
	if module == p.module {
		return true
	}
	if module != "" && module != p.node.Module.Prefix {
		return false
	}
	// A name that could mean several namesakes takes them all, as it does without a schema. OpenConfig imports the
	// IETF's /interfaces beside its own, and adding its modules must not silence the filters on that.
	meant := p.parent.Child(module, p.node.Name)
	return meant == p.node || meant == nil
}

// unknown reports whether the schema ends here. It never describes what is in anydata, so that doesn't count.
func (p *place) unknown() bool {
	return p.node == nil && p.parent != nil && p.parent.Kind != schema.AnyData
}

// isLeaf reports whether the schema says that nothing lies below.
func (p *place) isLeaf() bool {
	return p.node != nil && (p.node.Kind == schema.Leaf || p.node.Kind == schema.LeafList)
}

// keysOf names the keys of a step's list, if they are known. node is the step's, or nil.
func keysOf(model *schema.Model, node *schema.Node, step *path.Step) []string {
	if node != nil {
		return node.Keys
	}
	return model.Child(schema.Info{}, step.Module, step.Name).Keys
}

// canonical spells the value of a list's key, or of a leaf-list, as it is compared. Without a node it is text.
func canonical(list *schema.Node, key, value string) string {
	if list == nil || isPlainNumber(value) {
		return value
	}
	if i := slices.Index(list.Keys, key); i >= 0 || key == path.OwnValue {
		return schema.Info{Node: list}.Canonical(max(i, 0), value)
	}
	return value
}

// isPlainNumber reports whether a value is digits with no leading zero, which no type spells otherwise.
func isPlainNumber(value string) bool {
	for i := range len(value) {
		if value[i] < '0' || value[i] > '9' {
			return false
		}
	}
	return len(value) < 2 || value[0] != '0'
}

// areSpelt reports whether nameKeys is sure to leave named keys as they are.
func areSpelt(keys []path.Key, list *schema.Node) bool {
	return len(keys) == 0 || len(keys) == 1 && list.Kind == schema.List && isPlainNumber(keys[0].Value)
}

// nameKeys gives positional keys their names, and all keys the spelling in which they are compared.
func nameKeys(keys []path.Key, list *schema.Node, names []string) {
	positional := keys[0].Name == "" && len(keys) <= len(names)
	for i := range keys {
		key := &keys[i]
		if positional {
			key.Name = names[i]
		} else if len(keys) == 1 && list != nil && list.Kind == schema.LeafList {
			key.Name = path.OwnValue
		}
		if !key.Any {
			key.Value = canonical(list, key.Name, key.Value)
		}
	}
}
