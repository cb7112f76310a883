package tree

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// node is the content of a row. It is a container or a list entry with its leaves, or a list.
type node struct {
	Module string `json:"module,omitempty"`
	Leaves leaves `json:"leaves,omitempty"`

	List bool `json:"list,omitempty"`
	// Keys are the names of a list's keys, from the first target that named them.
	Keys []string `json:"keys,omitempty"`
	// KeySchemes has the key schemes with which a list's entries have been addressed so far.
	KeySchemes []string `json:"namedBy,omitempty"`
	// Key is the key's value, in an entry that was made for a target with one positional key.
	Key *string `json:"key,omitempty"`
}

// leaf is a leaf or a leaf-list. Its value is JSON, as the device wrote it.
type leaf struct{ module, name, value string }

// leaves are in the order in which they were first written, and stored as a JSON object.
type leaves []leaf

func (l leaves) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for _, one := range l {
		out = append(appendName(out, one.module, one.name), one.value...)
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads the members one by one, to keep their order and the exact text of their values.
func (l *leaves) UnmarshalJSON(data []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() == '"' {
		member, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		module, name := path.SplitName(member.String())
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		*l = append(*l, leaf{module, name, string(value)})
	}
	return nil
}

// appendName starts the next member of the object that out ends in.
func appendName(out []byte, module, name string) []byte {
	if module != "" {
		name = module + ":" + name
	}
	return append(appendString(appendComma(out), name), ':')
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

// text is a leaf's value as a path would spell it.
func text(value string) string {
	if value[0] == '"' {
		return jsontree.Unquote(value)
	}
	return value
}

func (l leaves) index(module, name string) int {
	step := path.Step{Module: module, Name: name}
	return slices.IndexFunc(l, func(one leaf) bool { return step.Names(one.module, one.name) })
}

func (l leaves) text(name string) (string, bool) {
	if i := l.index("", name); i >= 0 {
		return text(l[i].value), true
	}
	return "", false
}

func (l *leaves) remove(module, name string) {
	if i := l.index(module, name); i >= 0 {
		*l = slices.Delete(*l, i, i+1)
	}
}

// merge sets a leaf, or adds the values that a leaf-list lacks.
func (l *leaves) merge(next leaf) {
	i := l.index(next.module, next.name)
	if i < 0 {
		*l = append(*l, next)
		return
	}
	old := &(*l)[i]
	if old.module == "" {
		old.module = next.module
	}
	if !old.isList() || !next.isList() {
		old.value = next.value
		return
	}
	existing := map[string]bool{}
	for value := range old.values() {
		existing[text(value)] = true
	}
	switch added := next.keepValues(func(value string) bool { return !existing[value] }); {
	case len(existing) == 0:
		old.value = next.value
	case added:
		old.value = old.value[:len(old.value)-1] + "," + next.value[1:]
	}
}

func (l leaf) isList() bool { return l.value[0] == '[' }

// values yields a leaf-list's values as JSON, one at a time, as there may be millions.
func (l leaf) values() iter.Seq[string] {
	return func(yield func(string) bool) {
		if !l.isList() {
			return
		}
		decoder := jsontext.NewDecoder(strings.NewReader(l.value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		_, _ = decoder.ReadToken() // it was valid when it was stored
		for decoder.PeekKind() != ']' {
			value, err := decoder.ReadValue()
			if end := int(decoder.InputOffset()); err != nil || !yield(l.value[end-len(value):end]) {
				return
			}
		}
	}
}

// keepValues leaves a leaf-list with the values whose text is wanted, and reports whether there are any.
func (l *leaf) keepValues(wanted func(text string) bool) bool {
	kept := []byte{'['}
	for value := range l.values() {
		if wanted(text(value)) {
			if len(kept) > 1 {
				kept = append(kept, ',')
			}
			kept = append(kept, value...)
		}
	}
	l.value = string(kept) + "]"
	return len(kept) > 1
}

// size is at most what the leaves take in a row, but for white space in their values.
func (l leaves) size() (bytes int) {
	for _, one := range l {
		bytes += len(one.module) + len(one.name) + len(one.value)
	}
	return bytes
}
