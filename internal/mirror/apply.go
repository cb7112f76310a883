package mirror

import (
	"container/list"
	"errors"
	"fmt"
	"slices"
)

// The ways in which an edit may not fit a tree. Each means that the tree is not what cmrelay takes it to be.
var (
	errAbsent  = errors.New("the tree has no such node")
	errPresent = errors.New("the tree has that node already")
)

// apply follows an edit's path from the root, and makes the change there.
func (n *node) apply(edit Edit) error {
	value := &node{text: string(edit.Value)}
	switch {
	case edit.Path == nil:
		return errors.New("it has no path")
	case edit.Operation != "delete" && !value.closed('{'):
		return errors.New("its value is not an object")
	case len(edit.Path) == 0 && edit.Operation == "replace":
		*n = *value
		return nil
	case len(edit.Path) == 0:
		return errors.New("the root can only be replaced")
	}
	parent, last := n, edit.Path[len(edit.Path)-1]
	for i, step := range edit.Path[:len(edit.Path)-1] {
		if parent = parent.member(step.Member); parent != nil && step.Keys != nil {
			parent = parent.enter(step.Keys, edit.Path[i+1].Member)
		}
		if parent == nil || !parent.isObject() {
			return errAbsent
		}
	}
	if value = value.member(last.Member); value == nil && edit.Operation != "delete" {
		return fmt.Errorf("its value has no member %q", last.Member)
	}
	if last.Keys != nil {
		return parent.editEntry(edit.Operation, last, value)
	}
	return parent.editMember(edit.Operation, last.Member, value)
}

// enter gives an array's entry, for an edit at or below one of its members.
func (n *node) enter(keys []Key, member string) *node {
	place := n.pick(keys)
	if place == nil {
		return nil
	}
	n.entries.changing(member)
	return entryAt(place)
}

// pick returns nil unless the node is an array that has an entry with those keys.
func (n *node) pick(keys []Key) *list.Element {
	if n == nil || n.open().entries == nil {
		return nil
	}
	var names, values []string
	for _, key := range keys {
		names, values = append(names, key.Name), append(values, keyText(key.Value))
	}
	n.entries.keys = names
	if found := n.entries.find(names, values); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (n *node) editMember(operation, name string, value *node) error {
	switch held := n.member(name); {
	case operation == "merge":
		return n.extend(value)
	case operation == "create" && held != nil:
		return errPresent
	case operation == "create":
		n.members = append(n.members, value)
	case held == nil:
		return errAbsent
	case operation == "replace":
		*held = *value
	case operation == "delete":
		n.drop(held)
	default:
		return errors.New("its operation is unknown")
	}
	return nil
}

func (n *node) editEntry(operation string, step Step, value *node) error {
	array := n.member(step.Member)
	switch place := array.pick(step.Keys); {
	case operation == "create" && place != nil:
		return errPresent
	case operation == "create":
		return n.extend(value)
	case operation != "delete":
		return errors.New("an entry can only be created or deleted")
	case place == nil:
		return errAbsent
	case array.entries.order.Len() == 1: // A list ends with its last entry.
		n.drop(array)
	default:
		array.entries.remove(place)
	}
	return nil
}

// extend appends an array's entries to the member of the same name, which they start if there is none.
func (n *node) extend(more *node) error {
	held := n.member(more.name)
	switch {
	case more.open().entries == nil || held != nil && held.open().entries == nil:
		return errors.New("it appends to what is not an array")
	case held == nil:
		n.members = append(n.members, more)
	default:
		for entry := range more.entries.all() {
			held.entries.add(entry)
		}
	}
	return nil
}

func (n *node) drop(member *node) {
	n.members = slices.DeleteFunc(n.members, func(other *node) bool { return other == member })
}
