package tree

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// node is the content of a row. It is a container or a list entry with its leaves, or a list.
type node struct {
	// Schema is, in the root, the ID of the schema that laid the tree out.
	Schema string
	Module string
	Leaves leaves

	List bool
	// Exact is set for a list of the schema. Its entries' segments have their keys' canonical values.
	Exact bool
	// Keys are the names of a list's keys, from the schema or else from the first target that named them.
	Keys []string
	// KeySchemes has the key schemes with which a list's entries have been addressed so far.
	KeySchemes []string
	// Key is the key's value, in an entry that was made for a target with one positional key.
	Key *string
	// Serial is the last number that a list gave out, and an entry's own. Without a schema, the entries of an array are
	// numbered, in case a schema comes and says that their order counts.
	Serial int

	// Ordered is set for a list whose entries are linked in their order.
	Ordered bool
	// Prev and Next are the segments of an entry's neighbours. The list closes the ring: its Next is the first entry,
	// and its own segment is empty.
	Prev string
	Next string
}

// leaf is a leaf, a leaf-list, anydata, or under the name "@" the node's own annotations. Its value is JSON, as the
// device wrote it, and so is its annotation, if it has one.
type leaf struct{ module, name, value, annotation string }

// ownAnnotations is the member with the annotations of a container or an entry.
const ownAnnotations = "@"

// leaves are in the order in which they were first written, and stored as a JSON object.
type leaves []leaf

func (l *leaves) add(member, value string) {
	if path.Annotates(member) && nests(value) {
		if i := l.lastNamed(member[1:]); i >= 0 {
			(*l)[i].annotation = value
			return
		}
	}
	module, name := path.SplitName(member)
	*l = append(*l, leaf{module: module, name: name, value: value})
}

func (l leaves) lastNamed(member string) int {
	var step path.Step
	step.Module, step.Name = path.SplitName(member)
	for i, one := range slices.Backward(l) {
		if step.Names(one.module, one.name) {
			return i
		}
	}
	return -1
}

// appendName starts the next member of the object that out ends in.
func appendName(out []byte, module, name string) []byte {
	return append(appendString(appendComma(out), qualified(module, name)), ':')
}

func qualified(module, name string) string {
	if module == "" {
		return name
	}
	return module + ":" + name
}

func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last != '{' && last != '[' {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // what isn't UTF-8 becomes U+FFFD
	return out
}

func quote(text string) string { return string(appendString(nil, text)) }

func nests(value string) bool { return value[0] == '{' || value[0] == '[' }

// text is a leaf's value as a path would spell it.
func text(value string) string {
	switch {
	case value[0] == '"':
		return jsontree.Unquote(value)
	case edit.IsEmpty(value):
		return ""
	}
	return value
}

// index finds a leaf by its name. Modules are compared only where both sides have one.
func (l leaves) index(module, name string) int {
	step := path.Step{Module: module, Name: name}
	return slices.IndexFunc(l, func(one leaf) bool { return step.Names(one.module, one.name) })
}

// find gives the index of a child's leaf, or -1.
func (l leaves) find(c child) int {
	if !c.exact {
		return l.index(c.Module, c.Name)
	}
	return slices.IndexFunc(l, func(one leaf) bool { return one.name == c.Name && one.module == c.Module })
}

func (l leaves) text(name string) (string, bool) {
	if i := l.index("", name); i >= 0 {
		return text(l[i].value), true
	}
	return "", false
}

// remove reports whether there was such a leaf.
func (l *leaves) remove(c child) bool {
	i := l.find(c)
	if i >= 0 {
		*l = slices.Delete(*l, i, i+1)
	}
	return i >= 0
}

// merge sets a leaf, or adds the values that a leaf-list lacks.
func (l *leaves) merge(c child, value string) {
	i := l.find(c)
	if i < 0 {
		*l = append(*l, leaf{module: c.Module, name: c.Name, value: value})
		return
	}
	old := &(*l)[i]
	if old.module == "" {
		old.module = c.Module
	}
	if old.isList() && value[0] == '[' && c.mayBeLeafList() {
		old.addValues(c, value)
	} else {
		old.value = value
	}
}

// size is at most what the leaves take in a row, but for white space in their values.
func (l leaves) size() (bytes int) {
	for _, one := range l {
		bytes += len(one.module) + len(one.name) + len(one.value) + len(one.annotation)
	}
	return bytes
}
