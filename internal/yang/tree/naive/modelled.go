package naive

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Modelled is a device with a schema. Its edits write parts of some sample data, and its model is plain JSON values.
type Modelled struct {
	random       *rand.Rand
	root         *schema.Node
	sample, data object
	// values has the sample's values of each leaf, which are known to fit its type.
	values map[*schema.Node][]any
}

// NewModelled makes an empty device. The sample has RFC 7951's names, and may have several cases of a choice.
func NewModelled(seed uint64, s *schema.Schema, sample []byte) (*Modelled, error) {
	d := &Modelled{random: rand.New(rand.NewPCG(seed, 0)), root: s.Root, data: object{}, values: map[*schema.Node][]any{}}
	err := json.Unmarshal(sample, &d.sample)
	d.collect(d.root, d.sample)
	return d, err
}

func childOf(n *schema.Node, member string) *schema.Node {
	if module, name, ok := strings.Cut(member, ":"); ok {
		return n.Child(module, name)
	}
	return n.Child("", member)
}

func sortedMembers(content object) []string { return slices.Sorted(maps.Keys(content)) }

func objectsOf(n *schema.Node, value any) (all []object) {
	if n.Kind == schema.Container {
		return []object{value.(object)}
	}
	if entries, _ := value.([]any); n.Kind == schema.List {
		for _, entry := range entries {
			all = append(all, entry.(object))
		}
	}
	return all
}

func (d *Modelled) collect(n *schema.Node, content object) {
	for _, member := range sortedMembers(content) {
		child := childOf(n, member)
		if child.Kind == schema.Leaf {
			d.values[child] = append(d.values[child], content[member])
		}
		for _, inner := range objectsOf(child, content[member]) {
			d.collect(child, inner)
		}
	}
}

func (d *Modelled) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func oneOf[T any](d *Modelled, choices ...T) T { return choices[d.random.IntN(len(choices))] }

// vary returns some of a sample's value, in another order and with other leaves.
func (d *Modelled) vary(n *schema.Node, value any) any {
	switch n.Kind {
	case schema.Leaf:
		return oneOf(d, d.values[n]...)
	case schema.Container:
		return d.varyObject(n, value.(object))
	}
	all := slices.Clone(value.([]any))
	d.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	all = all[:min(len(all), 1+d.random.IntN(4))]
	for i, entry := range objectsOf(n, all) {
		all[i] = d.varyObject(n, entry)
	}
	return all
}

func (d *Modelled) varyObject(n *schema.Node, sample object) object {
	content := object{}
	for _, member := range sortedMembers(sample) {
		if child := childOf(n, member); slices.Contains(n.KeyLeaves, child) {
			content[member] = sample[member]
		} else if !d.oneIn(3) {
			choose(n, content, child)
			content[member] = d.vary(child, sample[member])
		}
	}
	return content
}

func choose(n *schema.Node, content object, chosen *schema.Node) {
	maps.DeleteFunc(content, func(member string, _ any) bool { return chosen.Excludes(childOf(n, member)) })
}

// identity tells a list's entries apart, and a leaf-list's.
func identity(n *schema.Node, entry any) string {
	content, ok := entry.(object)
	if !ok {
		return fmt.Sprint(entry)
	}
	var keys []string
	for _, key := range n.Keys {
		keys = append(keys, fmt.Sprint(content[key]))
	}
	return strings.Join(keys, "|")
}

func indexOf(n *schema.Node, entries []any, entry any) int {
	if n.Kind == schema.List && n.Keys == nil {
		return -1
	}
	return slices.IndexFunc(entries, func(other any) bool { return identity(n, other) == identity(n, entry) })
}

// mergeObject goes in the order of the edit's JSON, because the later of two cases of a choice stays.
func mergeObject(n *schema.Node, into, from object) object {
	for _, member := range sortedMembers(from) {
		mergeMember(n, into, member, from[member])
	}
	return into
}

func mergeMember(parent *schema.Node, into object, member string, value any) {
	n := childOf(parent, member)
	if entries, isArray := value.([]any); isArray && len(entries) == 0 {
		return
	}
	switch choose(parent, into, n); n.Kind {
	case schema.Leaf:
		into[member] = value
	case schema.Container:
		if into[member] == nil {
			into[member] = object{}
		}
		mergeObject(n, into[member].(object), value.(object))
	default:
		entries, _ := into[member].([]any)
		for _, entry := range value.([]any) {
			content, isObject := entry.(object)
			switch i := indexOf(n, entries, entry); {
			case i >= 0 && isObject:
				mergeObject(n, entries[i].(object), content)
			case isObject:
				entries = append(entries, mergeObject(n, object{}, content))
			case i < 0:
				entries = append(entries, entry)
			}
		}
		into[member] = entries
	}
}

// Load returns the sample as an edit, and makes it the device's data.
func (d *Modelled) Load() string {
	d.data = mergeObject(d.root, object{}, d.sample)
	edit, _ := json.Marshal(object{"operation": "replace", "target": "/", "value": d.sample})
	return string(edit)
}

// spellValue writes a key in one of the ways that mean the same.
func (d *Modelled) spellValue(value any) string {
	text := fmt.Sprint(value)
	if number, ok := value.(float64); ok {
		return fmt.Sprintf(oneOf(d, "%.0f", "%03.0f"), number)
	}
	return oneOf(d, text, strings.NewReplacer("lab:", "l:", "db8::", "DB8:0::").Replace(text))
}

// spellEntry writes the keys of an entry, or its position if it has none.
func (d *Modelled) spellEntry(n *schema.Node, entry any, index int) string {
	names, content := n.Keys, object{".": entry}
	if n.Kind == schema.LeafList {
		names = []string{"."}
	} else {
		content = entry.(object)
	}
	if names == nil || n.UserOrdered && index >= 0 && d.oneIn(6) {
		return fmt.Sprintf("[%d]", index+1)
	}
	var positional, named []string
	for _, name := range names {
		value := d.spellValue(content[name])
		positional = append(positional, strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
		named = append(named, fmt.Sprintf("%s%s='%s'", oneOf(d, "", "@"), name, value))
	}
	if d.oneIn(2) {
		return "=" + strings.Join(positional, ",")
	}
	if d.oneIn(2) {
		slices.Reverse(named)
	}
	return "[" + strings.Join(named, oneOf(d, "][", " and ")) + "]"
}

// target is the last step of an edit's path.
type target struct {
	parent, node *schema.Node
	content      object // the parent's, in the model; a throwaway where an edit that only drops finds none
	member       string
	sample       any
	path, keys   string
	// index is the entry's in the model, or -1 if it has none. It matters only with keys.
	index int
}

func (t target) entries() []any {
	entries, _ := t.content[t.member].([]any)
	return entries
}

// step picks a child in the sample, and mostly one entry of it.
func (d *Modelled) step(parent *schema.Node, content, sample object, path string) (t target, ok bool) {
	members := slices.DeleteFunc(sortedMembers(sample), func(member string) bool {
		entries, isArray := sample[member].([]any)
		return slices.Contains(parent.KeyLeaves, childOf(parent, member)) || isArray && len(entries) == 0
	})
	if len(members) == 0 {
		return t, false
	}
	t = target{parent: parent, content: content, member: oneOf(d, members...)}
	if childOf(parent, t.member).Kind == schema.Leaf {
		t.member = oneOf(d, members...)
	}
	t.node, t.sample = childOf(parent, t.member), sample[t.member]
	t.path = path + "/" + oneOf(d, t.member, t.node.Module.Name+":"+t.node.Name, t.node.Module.Prefix+":"+t.node.Name)
	if t.node.Kind != schema.List && t.node.Kind != schema.LeafList || d.oneIn(8) {
		return t, true
	}
	entry := oneOf(d, t.sample.([]any)...)
	if t.index = indexOf(t.node, t.entries(), entry); t.node.Kind == schema.List && t.node.Keys == nil {
		if len(t.entries()) == 0 {
			return t, true
		}
		t.index = d.random.IntN(len(t.entries()))
	}
	t.sample, t.keys = entry, d.spellEntry(t.node, entry, t.index)
	return t, true
}

// enter gives the model's content of a container or an entry, which it makes if the edit writes.
func (t target) enter(writes bool) object {
	if writes && t.keys == "" {
		mergeMember(t.parent, t.content, t.member, object{})
	} else if writes && t.index < 0 {
		keys := object{}
		for _, key := range t.node.Keys {
			keys[key] = t.sample.(object)[key]
		}
		t.index = len(t.entries())
		mergeMember(t.parent, t.content, t.member, []any{keys})
	}
	if content, ok := t.content[t.member].(object); ok {
		return content
	}
	if t.keys != "" && t.index >= 0 {
		return t.entries()[t.index].(object)
	}
	return object{}
}

// Edit returns the JSON of a random edit.
func (d *Modelled) Edit() string {
	operation := oneOf(d, "create", "insert", "insert", "merge", "merge", "replace", "delete", "move", "move")
	writes := operation != "delete" && operation != "move"
	t, _ := d.step(d.root, d.data, d.sample, "")
	for depth := 0; !d.oneIn(max(3, 20-6*depth)); depth++ {
		sample, isObject := t.sample.(object)
		if !isObject || !slices.ContainsFunc(sortedMembers(sample), func(member string) bool { return !slices.Contains(t.node.Keys, member) }) {
			break
		}
		inner, ok := d.step(t.node, t.enter(writes), sample, t.path+t.keys)
		if !ok {
			break
		}
		t = inner
	}
	edit := object{"operation": operation, "target": t.path + t.keys}
	switch {
	case t.keys != "":
		d.editEntry(t, operation, edit)
	case operation == "delete":
		delete(t.content, t.member)
	case writes:
		value := d.vary(t.node, t.sample)
		if edit["value"] = (object{t.node.Module.Name + ":" + t.node.Name: value}); operation == "replace" {
			delete(t.content, t.member)
		}
		mergeMember(t.parent, t.content, t.member, value)
	}
	if writes && d.oneIn(3) {
		text, _ := json.Marshal(edit["value"])
		edit["value"] = string(text)
	}
	text, _ := json.Marshal(edit)
	return string(text)
}

func (d *Modelled) editEntry(t target, operation string, edit object) {
	entries, entry := t.entries(), t.sample
	keyless, byPosition := t.node.Kind == schema.List && t.node.Keys == nil, !strings.Contains(t.keys, "=")
	if byPosition && !keyless && (operation == "create" || operation == "insert") { // That would make a second one.
		operation = "merge"
		edit["operation"] = operation
	}
	content, isObject := entry.(object)
	if isObject {
		content = d.varyObject(t.node, content)
		entry = content
	}
	switch {
	case operation == "delete" && t.index >= 0:
		t.content[t.member] = slices.Delete(entries, t.index, t.index+1)
		return
	case operation == "delete", operation == "move" && t.index < 0:
		return
	case operation == "move":
		d.place(t, entries, edit)
		return
	case t.index < 0:
		t.index = len(entries)
		mergeMember(t.parent, t.content, t.member, []any{entry})
	case operation == "replace" && isObject:
		entries[t.index] = mergeObject(t.node, object{}, content)
	case keyless && operation != "merge":
		t.content[t.member] = slices.Insert(entries, t.index, any(mergeObject(t.node, object{}, content)))
	case isObject:
		mergeObject(t.node, entries[t.index].(object), content)
	}
	edit["value"] = object{oneOf(d, t.node.Name, t.node.Module.Name+":"+t.node.Name): []any{entry}}
	if isObject && d.oneIn(3) && (!keyless || operation == "merge" || operation == "replace") && len(content) > 0 {
		edit["value"] = content
	}
	if operation == "insert" && !keyless {
		d.place(t, entries, edit)
	}
}

// place moves an entry, with a point among those that were there before the edit.
func (d *Modelled) place(t target, old []any, edit object) {
	if !t.node.UserOrdered && (t.node.Kind != schema.List || t.node.Keys != nil) {
		return
	}
	where, to := oneOf(d, "first", "last"), 0
	if len(old) > 0 && !d.oneIn(3) {
		where, to = oneOf(d, "before", "after"), d.random.IntN(len(old))
		edit["point"] = t.path + d.spellEntry(t.node, old[to], to)
	}
	entries := t.entries()
	switch edit["where"] = where; where {
	case "last":
		to = len(entries)
	case "after":
		to++
	}
	if to > t.index {
		to--
	}
	entry := entries[t.index]
	t.content[t.member] = slices.Insert(slices.Delete(entries, t.index, t.index+1), to, entry)
}

// JSON is the data that the edits so far should have left.
func (d *Modelled) JSON() []byte {
	text, _ := json.Marshal(d.data)
	normal, _ := d.Normalize(text)
	return normal
}

// Normalize writes a tree so that equal ones are equal texts: without empty lists, and sorted where order doesn't count.
func (d *Modelled) Normalize(tree []byte) ([]byte, error) {
	content := object{}
	if err := json.Unmarshal(tree, &content); err != nil && len(tree) > 0 {
		return nil, err
	}
	normalize(d.root, content)
	return json.Marshal(content)
}

func normalize(parent *schema.Node, content object) {
	for member, value := range content {
		n := childOf(parent, member)
		if n == nil {
			continue
		}
		for _, inner := range objectsOf(n, value) {
			normalize(n, inner)
		}
		if entries, isArray := value.([]any); isArray && len(entries) == 0 {
			delete(content, member)
		} else if !n.UserOrdered && (n.Keys != nil || n.Kind == schema.LeafList) {
			slices.SortFunc(entries, func(a, b any) int { return strings.Compare(identity(n, a), identity(n, b)) })
		}
	}
}
