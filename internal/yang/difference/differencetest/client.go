// Package differencetest has a strict client of the exact stream, for tests. It knows no YANG, and follows only the
// edits' paths.
package differencetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Edit is one edit of a record.
type Edit struct {
	ID        string          `json:"edit-id"`
	Operation string          `json:"operation"`
	Target    string          `json:"target"`
	Path      json.RawMessage `json:"path"`
	Value     json.RawMessage `json:"value"`
	OldValue  json.RawMessage `json:"old-value"`
}

// Client holds a copy of one device's tree. The zero value has an empty one.
type Client struct {
	// Ordered says where order counts when an old-value is checked. It may be nil.
	Ordered Ordered
	// OldValues makes a replace or delete without an old-value an error.
	OldValues bool

	root object
}

type object = map[string]any

// JSON returns the copy.
func (c *Client) JSON() []byte {
	if c.root == nil {
		return []byte("{}")
	}
	return encode(c.root)
}

// ApplyAll applies a JSON array of edits, which are numbered from 1.
func (c *Client) ApplyAll(array []byte) error {
	var edits []Edit
	if err := json.Unmarshal(array, &edits); err != nil {
		return err
	}
	for i, edit := range edits {
		if edit.ID != fmt.Sprint(i+1) {
			return fmt.Errorf("edit %d has the edit-id %q", i+1, edit.ID)
		}
		if err := c.Apply(edit); err != nil {
			return err
		}
	}
	return nil
}

// Apply applies one edit. It refuses one that doesn't fit the copy exactly, or that changes nothing.
func (c *Client) Apply(edit Edit) error {
	if err := c.apply(edit); err != nil {
		return fmt.Errorf("%s %s: %w", edit.Operation, edit.Path, err)
	}
	return nil
}

func (c *Client) apply(edit Edit) error {
	path, isPath := decode(edit.Path).([]any)
	value, hasValue := decode(edit.Value).(object)
	switch {
	case !isPath:
		return errors.New("it has no path")
	case hasValue == (edit.Operation == "delete"):
		return errors.New("it must have a value unless it is a delete")
	case len(path) == 0 && edit.Operation == "replace":
		c.root = value
		return nil
	case c.root == nil:
		c.root = object{}
	}
	at, err := find(c.root, path)
	if err != nil {
		return err
	}
	fresh, named := value[at.name]
	if entries, _ := fresh.([]any); hasValue && (!named || len(value) != 1 || at.keys != nil && (len(entries) != 1 || !has(entries[0], at.keys))) {
		return fmt.Errorf("the value %s is not the node at the path", edit.Value)
	}
	held, exists := at.get()
	if err := c.check(edit, at, held, exists); err != nil {
		return err
	}
	list, isList := at.parent[at.name].([]any)
	more, isMore := fresh.([]any)
	switch {
	case edit.Operation == "create" && at.keys != nil, edit.Operation == "merge" && at.keys == nil && isList && isMore:
		at.parent[at.name] = append(list, more...)
	case edit.Operation == "create", edit.Operation == "replace" && at.keys == nil:
		at.parent[at.name] = fresh
	case edit.Operation == "delete" && at.keys != nil && len(list) > 1:
		at.parent[at.name] = slices.Delete(list, at.index, at.index+1)
	case edit.Operation == "delete":
		delete(at.parent, at.name)
	default:
		return errors.New("the operation doesn't fit the node")
	}
	return nil
}

// check compares an edit with what the client holds at its path.
func (c *Client) check(edit Edit, at location, held any, exists bool) error {
	isHeld := func(value json.RawMessage) bool {
		wrapper, _ := decode(value).(object)
		node, named := wrapper[at.name]
		return named && len(wrapper) == 1 && c.Ordered.spell(node, at.names) == c.Ordered.spell(held, at.names)
	}
	switch drops := edit.Operation == "replace" || edit.Operation == "delete"; {
	case exists && edit.Operation == "create":
		return errors.New("the node exists")
	case !exists && edit.Operation != "create":
		return errors.New("the node is missing")
	case edit.Operation == "replace" && isHeld(edit.Value):
		return errors.New("it changes nothing")
	case edit.OldValue == nil && drops && c.OldValues:
		return errors.New("it has no old-value")
	case edit.OldValue != nil && (!drops || !isHeld(edit.OldValue)):
		return fmt.Errorf("the old-value is %s, and the client held %s", edit.OldValue, encode(held))
	}
	return nil
}

// location is a member of an object or, with keys, an entry of that member.
type location struct {
	parent object
	name   string
	keys   object
	index  int      // of the entry, or -1
	names  []string // of the members from the root down to this one
}

// get returns the node in the form of an edit's value.
func (p location) get() (node any, exists bool) {
	if node, exists = p.parent[p.name]; p.keys == nil {
		return node, exists
	}
	if p.index < 0 {
		return nil, false
	}
	return []any{node.([]any)[p.index]}, true
}

func find(root object, path []any) (at location, err error) {
	var node any = root
	for _, step := range path {
		parent, inObject := node.(object)
		entries, inArray := node.([]any)
		if name, isName := step.(string); isName && inObject {
			at, node = location{parent: parent, name: name, names: append(at.names, name)}, parent[name]
			continue
		}
		if at.keys, _ = step.(object); len(at.keys) == 0 || !inArray {
			return at, fmt.Errorf("the client has nothing in which to look for %s", encode(step))
		}
		picked := func(entry any) bool { return has(entry, at.keys) }
		if node, at.index = nil, slices.IndexFunc(entries, picked); at.index >= 0 {
			if node = entries[at.index]; slices.ContainsFunc(entries[at.index+1:], picked) {
				return at, fmt.Errorf("several entries have %s", encode(step))
			}
		}
	}
	if at.parent == nil {
		return at, errors.New("the root can only be replaced")
	}
	return at, nil
}

func has(entry any, keys object) bool {
	leaves, _ := entry.(object)
	for name, value := range keys {
		if own, ok := leaves[name]; !ok || !reflect.DeepEqual(own, value) {
			return false
		}
	}
	return true
}

// decode keeps numbers as they are written. It gives nil for what isn't JSON.
func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // It was decoded from JSON.
	return text
}
