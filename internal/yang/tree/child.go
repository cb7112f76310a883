package tree

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// child names a member of a node, which may be a leaf or have a row.
type child struct {
	Node *schema.Node // nil if the schema lacks it
	// Module is the one to store.
	Module, Name string
	Keys         []string
	// exact is set where the schema tells namesakes apart. Then no module stands for the parent's, and not for any.
	exact bool
}

// child asks the model about a name as it was written.
func (t *tree) child(parent *nodeRef, module, name string) child {
	c := child{Name: name}
	if parent.inSchema != nil {
		c.Node = parent.inSchema.Child(module, name)
		c.exact = c.Node != nil || parent.inSchema.Has(name)
	}
	if c.Node != nil {
		c.Module = c.Node.Module.Name
	} else {
		c.Module = t.model.ModuleName(module)
	}
	c.Keys = t.model.Keys(c.Node, cmp.Or(c.Module, parent.module), name)
	if c.exact && c.Module == parent.module {
		c.Module = ""
	}
	if c.exact && c.Node == nil && edit.IsUnclear(parent.inSchema, module, name) {
		return t.loneNamesake(parent, c)
	}
	// A load may have left the node apart from all modules. Naming its module must not start a second one.
	if c.Node != nil && c.Module != "" && parent.inSchema.Child("", name) == nil && !t.converting && !t.has(parent, c) {
		if apart := (child{Name: name, exact: true}); t.has(parent, apart) {
			return apart
		}
	}
	return c
}

// loneNamesake returns the one cached child that an unclear name could mean, or else the name as it is.
func (t *tree) loneNamesake(parent *nodeRef, unclear child) child {
	var cached []child
	for _, n := range parent.inSchema.Named(unclear.Name) {
		if n.MayBeWritten(unclear.Module) && t.has(parent, childOf(parent, n)) {
			cached = append(cached, childOf(parent, n))
		}
	}
	if len(cached) != 1 {
		return unclear
	}
	return cached[0]
}

// childIn is child for a member of a value, whose content may say which node an unclear name means.
func (t *tree) childIn(parent *nodeRef, module string, member value) child {
	_, name := member.name()
	c := t.child(parent, module, name)
	if !c.exact || parent.inSchema.Child(module, name) != nil || !edit.IsUnclear(parent.inSchema, module, name) || c.Node == nil && t.has(parent, c) {
		return c
	}
	cached := func(n *schema.Node) bool {
		return t.has(parent, childOf(parent, n)) || t.had(parent, childOf(parent, n))
	}
	if meant := edit.MemberNamesake(parent.inSchema, member.Tree, member.node, cached); meant != nil {
		return childOf(parent, meant)
	}
	// A load must not fail for this, so it keeps the node apart from all modules.
	if !t.loads && !t.converting {
		t.fail("%w", edit.Unclear(name))
	}
	return c
}

// had reports whether a child had a row before the edit, which may have dropped it by now.
func (t *tree) had(parent *nodeRef, c child) bool {
	return t.rows.below != nil && newTree(NewDraft(t.rows.below, nil), t.model).member(parent, c).node != nil
}

func (t *tree) has(parent *nodeRef, c child) bool {
	return parent.Leaves.find(c) >= 0 || t.member(parent, c).node != nil
}

// childOf names a child of the schema.
func childOf(parent *nodeRef, n *schema.Node) child {
	return child{Node: n, Module: ownModule(n.Module.Name, parent), Name: n.Name, Keys: n.Keys, exact: true}
}

// ownModule returns the module to write before a name. RFC 7951 leaves it out if the parent has the same one.
func ownModule(module string, parent *nodeRef) string {
	if module == parent.module {
		return ""
	}
	return module
}

func (c child) is(kind schema.Kind) bool { return c.Node != nil && c.Node.Kind == kind }

// inRow reports whether the schema says that the child is stored in its parent's row.
func (c child) inRow() bool { return c.Node != nil && !c.is(schema.Container) && !c.is(schema.List) }

func (c child) mayBeLeafList() bool { return c.Node == nil || c.is(schema.LeafList) }

// compared is the spelling by which a JSON value of this key or leaf-list is compared.
func (c child) compared(value string) string { return c.Node.Canonical(text(value)) }

// member finds a child's row. The first child with a name has just that name as its segment, so that it is found with
// or without a module, and a namesake from another module has "name:module". An exact child has its module there
// unless that is its parent's.
func (t *tree) member(parent *nodeRef, c child) *nodeRef {
	at := t.memberRow(parent, c)
	if at.inSchema = c.Node; c.inRow() { // The row was made without the schema, and doesn't fit it.
		at.inSchema = nil
	}
	return at
}

func (t *tree) memberRow(parent *nodeRef, c child) *nodeRef {
	if c.exact && c.Module == "" {
		return t.load(parent.key+url.QueryEscape(c.Name)+"/", c.Name, parent.module)
	}
	plain, inherited := parent.key+url.QueryEscape(c.Name), cmp.Or(c.Module, parent.module)
	if c.Module != "" {
		own := t.load(plain+":"+url.QueryEscape(c.Module)+"/", c.Name, c.Module)
		if c.exact || own.node != nil {
			return own
		}
		if at := t.load(plain+"/", c.Name, inherited); at.node == nil || at.Module == "" || at.Module == c.Module {
			return at
		}
		return own
	}
	at := t.load(plain+"/", c.Name, inherited)
	if at.node == nil {
		if key, value := t.rows.Seek(plain+":", plain+":"); value != nil {
			return t.decode(key, value, c.Name, inherited)
		}
	}
	return at
}

// nameOf returns the name in the last segment of a child's row key.
func nameOf(parent, key string) string {
	segment, _, _ := strings.Cut(key[len(parent):len(key)-1], ":")
	name, _ := url.QueryUnescape(segment) // we escaped it
	return name
}

// ensure makes the node exist as a list or a container. It replaces a leaf of that name, or a node of the other kind.
func (t *tree) ensure(parent, at *nodeRef, c child, list bool) {
	t.doubts.Guessed = t.doubts.Guessed || list && c.Node == nil && c.Keys == nil
	if t.choose(parent, c) {
		t.save(parent)
	}
	if at.node == nil || at.List != list {
		t.rows.Drop(at.key)
		if at.node = (&node{Module: c.Module, List: list}); c.is(schema.List) {
			at.Exact, at.Keys, at.Ordered = true, c.Keys, c.Node.UserOrdered || c.Keys == nil
		}
		if parent.Leaves.remove(c) {
			t.save(parent)
		}
		t.save(at)
	} else if at.Module == "" && c.Module != "" {
		at.Module = c.Module
		t.save(at)
	}
}

// choose drops the siblings that are in other cases than a child's. It reports whether the parent's leaves changed.
func (t *tree) choose(parent *nodeRef, c child) (changed bool) {
	if c.Node == nil || len(c.Node.Cases) == 0 || t.converting {
		return false
	}
	for _, sibling := range parent.inSchema.Children {
		if c.Node.Excludes(sibling) {
			changed = t.dropMember(parent, childOf(parent, sibling)) || changed
		}
	}
	return changed
}

// dropMember drops a child, whatever it is. It reports whether the parent's leaves changed.
func (t *tree) dropMember(parent *nodeRef, c child) bool {
	if parent.Leaves.remove(c) {
		t.dropAnnotationRow(parent, c.Name)
		return true
	}
	if at := t.member(parent, c); at.node != nil {
		t.rows.Drop(at.key)
	}
	return false
}
