package tree

import (
	"sync"

	"github.com/cmrelay/cmrelay/internal/yang/slab"
)

// A usual event looks at fewer nodes and leaves than these.
const usualNodes, usualLeaves = 48, 256

// memory is where a tree's decoded nodes are. With the zero value, each is allocated.
type memory struct {
	refs     slab.Slab[nodeRef]
	contents slab.Slab[node]
	leaves   slab.Slab[leaf]
	// These are for a reader's nodes.
	nodes   slab.Slab[Node]
	asRead  slab.Slab[Leaf]
	decoded map[string]*Node
}

var memories = sync.Pool{New: func() any {
	return &memory{
		refs: slab.WithRoom[nodeRef](usualNodes), contents: slab.WithRoom[node](usualNodes), leaves: slab.WithRoom[leaf](usualLeaves),
		nodes: slab.WithRoom[Node](usualNodes), asRead: slab.WithRoom[Leaf](usualLeaves), decoded: map[string]*Node{},
	}
}}

func borrowMemory() *memory { return memories.Get().(*memory) }

// release ends all nodes in it.
func (m *memory) release() {
	m.refs.Reset()
	m.contents.Reset()
	m.leaves.Reset()
	m.nodes.Reset()
	m.asRead.Reset()
	if len(m.decoded) > usualNodes { // Clearing a large map would slow each later use.
		m.decoded = map[string]*Node{}
	}
	clear(m.decoded)
	memories.Put(m)
}
