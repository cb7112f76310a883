package difference

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// naiveCut cuts a whole JSON tree by the rules of docs/subscriptions.md. It tries every filter on every node.
type naiveCut struct {
	filters []path.Path
	model   schema.Model
	// conditions has the meanings of the filters' conditions, by their text.
	conditions map[string]func(object) bool
}

// spot is a node on the way from the root.
type spot struct {
	written, module, name string // the module as it is written, and as it is inherited
	node                  *schema.Node
	value                 any
	isEntry               bool
}

func (at spot) below(member string, value any) spot {
	s := spot{node: childOf(at.node, member), value: value}
	s.written, s.name = path.SplitName(member)
	if s.module = cmp.Or(s.written, at.module); s.node != nil {
		s.module = s.node.Module.Name
	}
	return s
}

// rowKeys is a member that the test adds to an entry, with the key names that its list has learned from targets.
const rowKeys = "\x00"

func markKeys(row *tree.Node, value any) {
	i := 0
	for child := range row.Children() {
		if entries, _ := value.([]any); row.IsList() {
			entries[i].(object)[rowKeys] = row.KeyNames()
			markKeys(child, entries[i])
			i++
		} else {
			markKeys(child, value.(object)[child.Name])
		}
	}
}

func unmarkKeys(value any) {
	if content, ok := value.(object); ok {
		delete(content, rowKeys)
		for _, member := range content {
			unmarkKeys(member)
		}
	} else if entries, ok := value.([]any); ok {
		for _, entry := range entries {
			unmarkKeys(entry)
		}
	}
}

func isScalar(value any) bool {
	switch value.(type) {
	case nil, object, []any:
		return false
	}
	return true
}

// keyMember finds the member that is an object's leaf of some name.
func keyMember(s spot, name string) (member string, ok bool) {
	content, _ := s.value.(object)
	for _, other := range append([]string{name}, names(content)...) {
		if (other == name || strings.HasSuffix(other, ":"+name) && other[0] != '@') && isScalar(content[other]) {
			return other, true
		}
	}
	return "", false
}

func (c naiveCut) listKeys(s spot) []string {
	if s.node != nil {
		return s.node.Keys
	}
	return c.model.ListKeys.Of(s.written, s.name)
}

func (c naiveCut) hasKeys(s spot, keys []path.Key) bool {
	for i, key := range keys {
		if known := c.listKeys(s); key.Name == "" && len(keys) <= len(known) {
			key.Name = known[i]
		} else if key.Name == "" && len(keys) == 1 && s.node == nil && !isScalar(s.value) {
			key.Name = schema.GuessKey(func(name string) bool { _, ok := keyMember(s, name); return ok })
		}
		value := s.value
		if content, _ := value.(object); key.Name != "" && !slices.Contains(c.listKeys(s), key.Name) && holdsInLeafList(content, key) {
			continue
		}
		if member, ok := keyMember(s, key.Name); ok {
			value = value.(object)[member]
		} else if key.Name != "" || len(keys) > 1 || !isScalar(value) || s.node != nil && s.node.Kind != schema.LeafList {
			return false
		}
		text := fmt.Sprint(value)
		if s.node != nil && (key.Name == "" || slices.Contains(s.node.Keys, key.Name)) {
			text = cmp.Or(s.node.Child("", key.Name), s.node).Canonical(text)
		}
		if text != key.Value {
			return false
		}
	}
	return true
}

func holdsInLeafList(content object, key path.Key) bool {
	return slices.ContainsFunc(names(content), func(member string) bool {
		values, _ := content[member].([]any)
		_, name := path.SplitName(member)
		return name == key.Name && member[0] != '@' && slices.ContainsFunc(values, func(value any) bool { return fmt.Sprint(value) == key.Value })
	})
}

func (c naiveCut) matches(filter path.Path, way []spot) bool {
	if len(filter) == 0 || len(way) == 0 {
		return len(filter) == len(way)
	}
	step, s := filter[0], way[0]
	fits := step.Module == "" || step.Module == s.module
	if step.Name != path.AnyName {
		fits = step.Name == s.name && (fits || s.node == nil && s.written == "") && c.hasKeys(s, step.Keys)
	}
	if content, isObject := s.value.(object); step.Condition != nil {
		fits = fits && isObject && c.conditions[step.Condition.Text](content)
	}
	return fits && c.matches(filter[1:], way[1:]) || step.AnyDepth && c.matches(filter, way[1:])
}

func (c naiveCut) takes(way []spot) bool {
	return slices.ContainsFunc(c.filters, func(filter path.Path) bool { return c.matches(filter, way) })
}

// takesWithin reports whether a filter takes one of the highest nodes that any takes, at or below the end of a way into anydata.
func (c naiveCut) takesWithin(filter path.Path, way []spot) bool {
	if c.takes(way) {
		return c.matches(filter, way)
	}
	at := way[len(way)-1]
	content, _ := at.value.(object)
	for member, value := range content {
		values, isArray := value.([]any)
		if !isArray {
			values = []any{value}
		}
		for _, one := range values {
			s := spot{value: one, isEntry: isArray}
			s.written, s.name = path.SplitName(member)
			if s.module = cmp.Or(s.written, at.module); member[0] != '@' && c.takesWithin(filter, append(slices.Clip(way), s)) {
				return true
			}
		}
	}
	return false
}

// keptKeys names the leaves that the object at the end of a way keeps.
func (c naiveCut) keptKeys(way []spot) []string {
	s := way[len(way)-1]
	keys := slices.Clone(c.listKeys(s))
	if s.node != nil {
		return keys
	}
	anyData := slices.IndexFunc(way, func(s spot) bool { return s.node != nil && s.node.Kind == schema.AnyData })
	for _, filter := range c.filters {
		for i, step := range filter {
			step.Condition = nil
			named := len(step.Keys) > 0 && c.matches(append(filter[:i:i], step), way)
			if anyData >= 0 { // It is cut as an event's value is, with the keys of the filters that take any of it.
				named = len(step.Keys) > 0 && step.Name == s.name && c.takesWithin(filter, way[:anyData+1])
			}
			if named {
				keys = append(keys, path.KeyNames(step.Keys)...)
			}
		}
	}
	if learned, _ := s.value.(object)[rowKeys].([]string); s.isEntry || len(keys) > 0 {
		keys = slices.Concat(keys, learned, []string{"id", "name"})
	}
	return keys
}

// object cuts the object at the end of a way. It gives nil if nothing is left.
func (c naiveCut) object(way []spot, at spot) object {
	content, kept := at.value.(object), object{}
	for member, value := range content {
		if member == rowKeys || member[0] == '@' {
			continue
		}
		s := at.below(member, value)
		if cut, annotation, ok := c.member(way, s, content["@"+member]); ok {
			if kept[member] = cut; annotation != nil {
				kept["@"+member] = annotation
			}
		}
	}
	if len(kept) == 0 {
		return nil
	}
	if len(way) > 0 {
		for _, key := range c.keptKeys(way) {
			if member, ok := keyMember(at, key); ok {
				if kept[member] = content[member]; content["@"+member] != nil {
					kept["@"+member] = content["@"+member]
				}
			}
		}
	}
	kept[rowKeys] = content[rowKeys]
	return kept
}

func (c naiveCut) member(way []spot, s spot, annotation any) (cut, cutAnnotation any, ok bool) {
	if way = append(slices.Clip(way), s); c.takes(way) {
		return s.value, annotation, true
	}
	if _, isObject := s.value.(object); isObject {
		kept := c.object(way, s)
		return kept, nil, kept != nil
	}
	entries, _ := s.value.([]any)
	annotations, _ := annotation.([]any)
	var kept, keptAnnotations []any
	for i, entry := range entries {
		s.value, s.isEntry = entry, true
		if cut, _, ok := c.member(way[:len(way)-1], s, nil); ok {
			if kept = append(kept, cut); i < len(annotations) {
				keptAnnotations = append(keptAnnotations, annotations[i])
			}
		}
	}
	if keptAnnotations != nil {
		cutAnnotation = keptAnnotations
	}
	return kept, cutAnnotation, kept != nil
}

// naivePart reads a device's whole tree, and cuts it to a grant and then to some filters. A nil list takes all.
func naivePart(d *device, grant, filters []path.Path, conditions map[string]func(object) bool) []byte {
	var whole bytes.Buffer
	_, _ = tree.Read(&whole, tree.NewDraft(d, nil), root, nil, tree.Window{}, d.model)
	content := decode(whole.Bytes()).(object)
	markKeys(tree.Open(d, root, d.model), content)
	for _, filters := range [][]path.Path{grant, filters} {
		if filters != nil && content != nil {
			content = naiveCut{filters, d.model, conditions}.object(nil, spot{node: d.model.Root(), value: content})
		}
	}
	if unmarkKeys(content); content == nil {
		return []byte("{}")
	}
	return encode(content)
}
