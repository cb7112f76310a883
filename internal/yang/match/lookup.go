package match

import (
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// lookups is a matcher's own memory of the latest answers about schemas. Events repeat the same few names, and a search
// among siblings, or a shared map with its lock, costs as much as matching the step.
type lookups struct {
	model schema.Model
	slots *lookupSlots
	// freed is the compiler's count of freed schemas when the slots were last emptied.
	freed uint64
}

type lookupSlots struct {
	children [1024]lookup
	hearers  [256]heard
}

type heard struct {
	visit
	scopeNums []int32
}

type lookup struct {
	parent, child *schema.Node
	module        string // as it was written
}

// use changes the model. It lets go of the nodes of schemas that have been freed.
func (l *lookups) use(model schema.Model, freed uint64) {
	if l.model = model; l.freed != freed {
		l.slots, l.freed = nil, freed
	}
	if l.slots == nil && model.Schema != nil {
		l.slots = new(lookupSlots)
	}
}

// child returns the schema's node for a name below a parent, or nil.
func (l *lookups) child(parent *schema.Node, module, name string) *schema.Node {
	if parent == nil {
		return nil
	}
	return l.find(parent, module, name)
}

// member is child for a member of a value, whose content may say which node its name means. It takes from the step what
// only stands in a module's place.
func (l *lookups) member(parent *schema.Node, step *path.Step, t *jsontree.Tree, n jsontree.Node) *schema.Node {
	child := l.child(parent, step.Module, step.Name)
	if child == nil && parent != nil {
		child = edit.MemberNamesake(parent, t, n, nil)
	}
	if child == nil && step.Module != "" && l.model.NamesNoModule(step.Module) {
		step.Module = ""
	}
	return child
}

func (l *lookups) find(parent *schema.Node, module, name string) *schema.Node {
	hash := 31*roughHash(parent.Name) + roughHash(name) + uint(len(module)+len(parent.Children))
	slot := &l.slots.children[hash%uint(len(l.slots.children))]
	if slot.parent == parent && slot.child.Name == name && slot.module == module {
		return slot.child
	}
	child := parent.Child(module, name)
	if child == nil {
		return nil
	}
	// The slot takes the schema's own strings, because the event's bytes will change.
	switch module {
	case "":
		*slot = lookup{parent, child, ""}
	case child.Module.Name:
		*slot = lookup{parent, child, child.Module.Name}
	case child.Module.Prefix:
		*slot = lookup{parent, child, child.Module.Prefix}
	}
	return child
}

// hearersOf returns the scopes that hear when a node of the schema is cleared, of those that pass through a state.
func (l *lookups) hearersOf(a *automaton, n *node, at *schema.Node) []int32 {
	if !n.anyDepth {
		return n.through
	}
	slot := &l.slots.hearers[(uint(n.id)+31*uint(a.trie.nodes)+roughHash(at.Name))%uint(len(l.slots.hearers))]
	if slot.visit != (visit{n, at}) {
		*slot = heard{visit{n, at}, a.hearers(n, at)}
	}
	return slot.scopeNums
}

func roughHash(name string) uint {
	if name == "" {
		return 0
	}
	return uint(len(name))*131 + uint(name[0])*37 + uint(name[len(name)/2])*7 + uint(name[len(name)-1])
}
