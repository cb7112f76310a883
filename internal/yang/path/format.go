package path

import (
	"fmt"
	"strings"
)

// String spells a path so that ParseFilter reads the same steps again.
func (p Path) String() string {
	if len(p) == 0 {
		return "/"
	}
	var text strings.Builder
	for _, step := range p {
		if text.WriteByte('/'); step.AnyDepth {
			text.WriteByte('/')
		}
		if step.Module != "" {
			text.WriteString(step.Module + ":")
		}
		text.WriteString(step.Name)
		if step.Positional() {
			WritePositional(&text, step.Keys)
			continue
		}
		for _, key := range step.Keys {
			if key.Module != "" {
				key.Name = key.Module + ":" + key.Name
			}
			if key.Any {
				text.WriteString("[" + key.Name + "=*]")
			} else if key.Number {
				text.WriteString("[" + key.Name + "=" + key.Value + "]")
			} else {
				text.WriteString("[" + key.Name + "='" + strings.ReplaceAll(key.Value, "'", "''") + "']")
			}
		}
		if step.Condition != nil {
			text.WriteString(step.Condition.Text)
		}
	}
	return text.String()
}

// WritePositional writes the keys' values as "=v1,v2", with the characters encoded that would end a value.
func WritePositional(text *strings.Builder, keys []Key) {
	separator := byte('=')
	for _, key := range keys {
		text.WriteByte(separator)
		separator = ','
		for i, c := range []byte(key.Value) {
			if c <= ' ' || strings.IndexByte("/,%|[]", c) >= 0 || c == '#' && (i+1 == len(key.Value) || startsWithAttributes(key.Value[i:])) {
				fmt.Fprintf(text, "%%%02X", c)
			} else {
				text.WriteByte(c)
			}
		}
	}
}
