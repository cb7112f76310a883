package modules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// outliner writes a tree as an outline. It works in the order of names, so the order of statements has no effect.
type outliner struct {
	typer
	identities identities
	outline    schema.Outline
	// nodes and types have the index of each that is in the outline, by its JSON.
	nodes, types map[string]int
	bytes        int
	// typeOfValues spares listing the same identities for each leaf.
	typeOfValues map[string]int
}

// member is a data node. It is state if it, or any node or choice around it, is "config false".
type member struct {
	*node
	state bool
}

func outlineOf(t *tree, modules []*module) (schema.Outline, error) {
	o := outliner{
		typer: typer{tree: t, targets: map[*node]*values{}}, identities: indexIdentities(modules),
		nodes: map[string]int{}, types: map[string]int{}, typeOfValues: map[string]int{},
	}
	for _, m := range modules {
		o.outline.Modules = append(o.outline.Modules, m.Module)
	}
	children, err := o.addMembers(member{node: t.root}, nil)
	if err != nil {
		return schema.Outline{}, err
	}
	o.outline.Nodes = append(o.outline.Nodes, schema.OutlineNode{Kind: schema.Container, Children: children})
	return o.outline, nil
}

// appendMembers appends the data nodes below a node, and looks through choices and cases.
func appendMembers(members []member, of member) []member {
	for _, child := range of.children {
		if child.unsupported || child.isOperation() {
			continue
		}
		m := member{node: child, state: of.state || child.configFalse}
		if child.isChoiceOrCase() {
			members = appendMembers(members, m)
		} else {
			members = append(members, m)
		}
	}
	return members
}

func casesOf(n *node) (cases []schema.Case) {
	for around := n.parent; around.keyword == "case"; around = around.parent.parent {
		cases = append(cases, schema.Case{Choice: qualified(around.parent), Name: qualified(around)})
	}
	slices.Reverse(cases)
	return cases
}

// qualified names a choice or a case, with its module where that differs from its parent's.
func qualified(n *node) string {
	if n.module == n.parent.module {
		return n.name()
	}
	return n.module.Name + ":" + n.name()
}

func (o *outliner) addMembers(parent member, keys []string) (indexes []int, err error) {
	members := appendMembers(make([]member, 0, len(parent.children)), parent)
	slices.SortStableFunc(members, compareMembers)
	for i, m := range members {
		index, err := o.addNode(m, m.module == parent.module && slices.Contains(keys, m.name()))
		switch {
		case err != nil:
			return nil, err
		case i == 0 || compareMembers(members[i-1], m) != 0:
			indexes = append(indexes, index)
		case index != indexes[len(indexes)-1]: // A node that is defined twice alike does no harm.
			return nil, m.definition.errorf("%s has a different sibling of the same name, from %s", m.definition, members[i-1].definition.place())
		}
	}
	return indexes, nil
}

func compareMembers(a, b member) int {
	return cmp.Or(strings.Compare(a.name(), b.name()), cmp.Compare(a.module.index, b.module.index))
}

func (o *outliner) addNode(m member, isKey bool) (index int, err error) {
	out := schema.OutlineNode{Name: m.name(), Module: m.module.index, Kind: schema.Kind(m.keyword), State: m.state, Cases: casesOf(m.node)}
	switch m.keyword {
	case "anyxml":
		out.Kind = schema.AnyData
	case "list":
		out.Keys, err = o.keysOf(m.node)
	case "leaf", "leaf-list":
		out.Type, err = o.addType(m.node, isKey || out.Kind == schema.LeafList)
	}
	if err != nil {
		return 0, err
	}
	out.UserOrdered = (out.Kind == schema.List || out.Kind == schema.LeafList) && m.definition.value("ordered-by") == "user"
	out.MountPoint = (out.Kind == schema.List || out.Kind == schema.Container) && slices.ContainsFunc(m.definition.children, isMountPoint)
	if out.Children, err = o.addMembers(m, out.Keys); err != nil {
		return 0, err
	}
	return intern(o, &o.outline.Nodes, o.nodes, out, m.definition)
}

func isMountPoint(s *statement) bool {
	prefix, found := strings.CutSuffix(s.keyword, ":mount-point")
	return found && s.file.prefixes[prefix] != nil && s.file.prefixes[prefix].Name == "ietf-yang-schema-mount"
}

func (o *outliner) keysOf(list *node) (keys []string, err error) {
	s := list.definition.first("key")
	if s == nil {
		return nil, nil
	}
	for written := range strings.FieldsSeq(s.argument) {
		if err := o.spend(len(list.children), s); err != nil {
			return nil, err
		}
		_, name, _ := s.split(written)
		switch leaf := list.search(list.module, name); {
		case leaf == nil || leaf.keyword != "leaf":
			return nil, s.errorf("the key %.200q is not a leaf of %s", name, list.definition)
		case leaf.unsupported:
			return nil, s.errorf("a deviation removes the key %q of %s", name, list.definition)
		case slices.Contains(keys, name):
			return nil, s.errorf("%s names the key %q twice", list.definition, name)
		}
		keys = append(keys, name)
	}
	return keys, nil
}

// addType checks a leaf's type, and gives its number in the outline. A type with a flaw is refused only where values tell
// entries apart. Elsewhere only conditions compare them, which then do so as text.
func (o *outliner) addType(leaf *node, identifies bool) (int, error) {
	v, err := o.valuesOf(leaf)
	if err != nil || v.flaw != nil && !identifies {
		return 0, err
	}
	if v.flaw != nil || len(v.forms)+len(v.literals) == 0 {
		return 0, v.flaw
	}
	var ranges []schema.Range
	if v.isUnion { // Elsewhere a number outside the range is the device's fault, and still a number.
		ranges = v.ranges
	}
	key := fmt.Append(nil, v.forms, v.literals, ranges)
	for _, typ := range v.identityrefs {
		key = fmt.Appendf(key, " %p", typ)
	}
	if number, known := o.typeOfValues[string(key)]; known {
		return number, nil
	}
	names, err := o.identities.valuesOf(v.identityrefs, &o.budget)
	if err != nil {
		return 0, err
	}
	index, err := intern(o, &o.outline.Types, o.types, schema.Type{Forms: v.forms, Identities: names, Literals: v.literals, Ranges: ranges}, leaf.definition)
	o.typeOfValues[string(key)] = index + 1
	return index + 1, err
}

// intern gives the index of an item in one of the outline's lists, and appends it if it is new.
func intern[T any](o *outliner, list *[]T, indexes map[string]int, item T, at *statement) (int, error) {
	encoded, err := json.Marshal(item)
	if err != nil {
		return 0, err
	}
	index, known := indexes[string(encoded)]
	if !known {
		if o.bytes += len(encoded); o.bytes > maxOutlineBytes {
			return 0, at.errorf("with %s, the schema is larger than the limit of %d MiB", at, maxOutlineBytes>>20)
		}
		index, indexes[string(encoded)], *list = len(*list), len(*list), append(*list, item)
	}
	return index, o.spend(len(encoded)/64, at)
}
