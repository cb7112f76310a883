package schema

import "github.com/cmrelay/cmrelay/internal/yang/path"

// Outline is what matching and caching need of a set of YANG modules, in the form in which it is stored.
// Equal subtrees appear once, because large models use the same groupings thousands of times.
type Outline struct {
	Modules []Module `json:"modules"`
	Types   []Type   `json:"types,omitempty"`
	// Nodes has each node after its children. The last is the root, which has no name.
	Nodes []OutlineNode `json:"nodes"`
}

// Module is one YANG module.
type Module struct {
	Name     string `json:"name"`
	Prefix   string `json:"prefix"`
	Revision string `json:"revision,omitempty"`
	// Namespace is empty in a schema that an earlier release has stored.
	Namespace string `json:"namespace,omitempty"`
}

// IsCalled reports whether a prefix or a namespace may stand for the module.
func (m *Module) IsCalled(written string) bool {
	return written == m.Prefix || written == m.Namespace || m.Namespace == "" && path.IsNamespace(written)
}

// Kind is the kind of a data node.
type Kind string

// The kinds. Choices and cases are no data nodes, and rpcs, actions and notifications are left out.
const (
	Container Kind = "container"
	List      Kind = "list"
	Leaf      Kind = "leaf"
	LeafList  Kind = "leaf-list"
	AnyData   Kind = "anydata" // and anyxml
)

// Case says that a node belongs to one case of a choice. Both names are unique among the node's siblings.
type Case struct {
	Choice string `json:"choice"`
	Name   string `json:"name"`
}

// OutlineNode is a data node. It refers to modules, types and other nodes by their indexes.
type OutlineNode struct {
	Name   string `json:"name,omitempty"`
	Module int    `json:"module,omitempty"`
	Kind   Kind   `json:"kind"`
	// Keys names a list's key leaves, in the order of its key statement.
	Keys        []string `json:"keys,omitempty"`
	UserOrdered bool     `json:"userOrdered,omitempty"`
	// State is set for "config false". A leaf-list of state may repeat a value.
	State bool `json:"state,omitempty"`
	// MountPoint is set for a container or a list that can hold the top nodes of any module (RFC 8528).
	MountPoint bool `json:"mountPoint,omitempty"`
	// Type counts from 1. It is 0 where values are compared as text, and for leaves that are no keys.
	Type int `json:"type,omitempty"`
	// Cases lists the choices around the node, from the outermost.
	Cases    []Case `json:"cases,omitempty"`
	Children []int  `json:"children,omitempty"`
}
