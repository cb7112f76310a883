package inventory

import (
	"bytes"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
)

// Properties are a device's names and values. They are one string, because a map for each of 500,000 devices would take
// several times the memory. The zero value has none, and equal properties are equal strings.
type Properties string

// separator ends each name and each value.
const separator = "\x00"

// NewProperties makes properties of a map.
func NewProperties(values map[string]string) Properties {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, part := range [...]string{name, values[name]} {
			text.WriteString(strings.ReplaceAll(part, separator, "\ufffd"))
			text.WriteString(separator)
		}
	}
	return Properties(strings.Clone(text.String())) // The builder has spare room.
}

// All yields the names and their values, sorted by name.
func (p Properties) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(p); rest != ""; {
			var name, value string
			name, rest, _ = strings.Cut(rest, separator)
			value, rest, _ = strings.Cut(rest, separator)
			if !yield(name, value) {
				return
			}
		}
	}
}

// String gives name=value for each, with commas between.
func (p Properties) String() string {
	var pairs []string
	for name, value := range p.All() {
		pairs = append(pairs, name+"="+value)
	}
	return strings.Join(pairs, ", ")
}

// MarshalJSON writes an object.
func (p Properties) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(p.All())) }

// UnmarshalJSON reads an object, or a list of objects as NCMP has it. Null values are left out, and other values
// that are no strings count as their text.
func (p *Properties) UnmarshalJSON(data []byte) error {
	// A stored row has only strings, and every replica and command reads each row, so that case is made quick.
	var texts map[string]string
	if !bytes.Contains(data, []byte("null")) && jsonv2.Unmarshal(data, &texts) == nil {
		*p = NewProperties(texts)
		return nil
	}
	if !strings.HasPrefix(string(data), "[") {
		data = []byte("[" + string(data) + "]")
	}
	var objects []map[string]json.RawMessage
	if err := json.Unmarshal(data, &objects); err != nil {
		return err
	}
	values := map[string]string{}
	for _, object := range objects {
		for name, raw := range object {
			var text string
			if json.Unmarshal(raw, &text) != nil {
				text = string(raw)
			}
			if string(raw) != "null" {
				values[name] = text
			}
		}
	}
	*p = NewProperties(values)
	return nil
}
