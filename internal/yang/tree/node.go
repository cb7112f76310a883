package tree

import (
	"bytes"
	"encoding/json"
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
	values, existing := old.values(), map[string]bool{}
	for _, value := range values {
		existing[text(value)] = true
	}
	old.setValues(append(values, slices.DeleteFunc(next.values(), func(value string) bool { return existing[text(value)] })...))
}

func (l leaf) isList() bool { return l.value[0] == '[' }

func (l leaf) values() []string {
	var elements []json.RawMessage
	_ = json.Unmarshal([]byte(l.value), &elements) // it was valid when it was stored
	values := make([]string, len(elements))
	for i, element := range elements {
		values[i] = string(element)
	}
	return values
}

func (l *leaf) setValues(values []string) { l.value = "[" + strings.Join(values, ",") + "]" }
