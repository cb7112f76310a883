package edit

import "github.com/cmrelay/cmrelay/internal/yang/schema"

// SchemaNode says where a step of a target, or a member of a value, lies in the device's schema.
type SchemaNode struct {
	// Node and Parent are nil if there is no schema, or it lacks them.
	Node, Parent *schema.Node
	// Module is the node's own, or else the nearest one above it, as in RFC 7951. It is empty if there is none.
	Module string
}

// SetBelow makes n a child that was written with this module.
func (n *SchemaNode) SetBelow(parent *SchemaNode, module string, child *schema.Node) {
	if child != nil {
		module = child.Module.Name
	} else if module == "" {
		module = parent.Module
	}
	n.Node, n.Parent, n.Module = child, parent.Node, module
}

// isPlainChild reports whether this is the child of a parent that a name without a module means.
func (n *SchemaNode) isPlainChild(parent *schema.Node, name string) bool {
	return n.Node != nil && n.Parent == parent && n.Node.Module == parent.Module && n.Node.Name == name
}

// IsWritten reports whether the node's name means this node when it is written with that module, or with none.
func (n *SchemaNode) IsWritten(module string) bool {
	return module == "" && n.Node.Module == n.Parent.Module || n.isResolved(module)
}

func (n *SchemaNode) isResolved(module string) bool {
	if module == n.Module {
		return true
	}
	if !n.Node.MayBeWritten(module) {
		return false
	}
	// A name that could mean several namesakes takes them all, as it does without a schema. OpenConfig imports the
	// IETF's /interfaces beside its own, and adding its modules must not silence the filters on that.
	meant := n.Parent.Child(module, n.Node.Name)
	return meant == n.Node || meant == nil
}

// Unknown reports whether the schema ends here. It never describes what is in anydata, and need not describe what is
// mounted, so those don't count.
func (n *SchemaNode) Unknown() bool {
	return n.Node == nil && n.Parent != nil && n.Parent.Kind != schema.AnyData && !n.Parent.IsMountPoint()
}

// IsLeaf reports whether the schema says that nothing lies below.
func (n *SchemaNode) IsLeaf() bool {
	return n.Node != nil && (n.Node.Kind == schema.Leaf || n.Node.Kind == schema.LeafList)
}
