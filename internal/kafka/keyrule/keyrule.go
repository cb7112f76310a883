// Package keyrule finds a record's cm-handle id.
package keyrule

import (
	"fmt"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Rule is a parsed --key-rule. The zero value takes the record's key.
type Rule struct {
	header string
	path   []step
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
		names := strings.Split(strings.TrimPrefix(argument, "$."), ".")
		pointer, isPointer := strings.CutPrefix(argument, "/")
		if isPointer {
			names = strings.Split(pointer, "/")
		}
		path := make([]step, len(names))
		for i, name := range names {
			if name == "" {
				return Rule{}, fmt.Errorf("the path in %q has an empty step: write it as json:data.cmHandleId", text)
			}
			if isPointer {
				name = strings.NewReplacer("~1", "/", "~0", "~").Replace(name)
			}
			path[i] = newStep(name)
		}
		return Rule{path: path, text: text}, nil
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

// Find returns the cm-handle id, or nil if the record has none. Header names are compared without regard to case. If
// a header is repeated the last one counts, as in Kafka's own clients. In JSON, the id is a string or a number.
func (r Rule) Find(record *kafka.Record) []byte {
	switch {
	case r.header != "":
		for i := len(record.Headers) - 1; i >= 0; i-- {
			if strings.EqualFold(record.Headers[i].Key, r.header) {
				return record.Headers[i].Value
			}
		}
		return nil
	case r.path != nil:
		return findInJSON(record.Value, r.path)
	}
	return record.Key
}
