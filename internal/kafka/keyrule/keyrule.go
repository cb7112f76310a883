// Package keyrule finds a record's cm-handle id.
package keyrule

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Rule is a parsed --key-rule. The zero value takes the record's key.
type Rule struct {
	header string
	path   string // gjson's, with each step escaped
	text   string
}

// Parse reads "key", "header:NAME" or "json:PATH". A path is member names or array indexes with
// dots between them; or, for names that hold a dot, a JSON pointer.
func Parse(text string) (Rule, error) {
	kind, argument, _ := strings.Cut(text, ":")
	switch {
	case text == "key":
		return Rule{}, nil
	case kind == "header" && argument != "":
		return Rule{header: argument, text: text}, nil
	case kind == "json":
		steps := strings.Split(strings.TrimPrefix(argument, "$."), ".")
		pointer, isPointer := strings.CutPrefix(argument, "/")
		if isPointer {
			steps = strings.Split(pointer, "/")
		}
		for i, step := range steps {
			if step == "" {
				return Rule{}, fmt.Errorf("the path in %q has an empty step: write it as json:data.cmHandleId", text)
			}
			if isPointer {
				step = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
			}
			steps[i] = gjson.Escape(step)
		}
		return Rule{path: strings.Join(steps, "."), text: text}, nil
	}
	return Rule{}, fmt.Errorf("%q is not a key rule: use key, header:NAME or json:PATH", text)
}

// String is the rule as it was written.
func (r Rule) String() string {
	if r.text == "" {
		return "key"
	}
	return r.text
}

// Find returns the cm-handle id, or nothing. A header's name is compared in any case, and of
// repeats the last counts, as in Kafka's own clients. In JSON, a string or a number counts.
func (r Rule) Find(record *kafka.Record) []byte {
	switch {
	case r.header != "":
		for i := len(record.Headers) - 1; i >= 0; i-- {
			if strings.EqualFold(record.Headers[i].Key, r.header) {
				return record.Headers[i].Value
			}
		}
		return nil
	case r.path != "":
		switch found := gjson.GetBytes(record.Value, r.path); found.Type {
		case gjson.String:
			return []byte(found.Str)
		case gjson.Number:
			return []byte(found.Raw)
		default:
			return nil
		}
	}
	return record.Key
}
