// Package path reads paths into YANG data, in XPath's, RESTCONF's and 3GPP's spelling, as steps.
// Targets and filters share one grammar; filters add "*", "//", "|" and conditions.
package path

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The limits on a path. Real ones have about ten steps and 200 bytes.
const (
	maxFilterBytes = 4 << 10
	maxTargetBytes = 16 << 10
	maxSteps       = 128
	MaxKeys        = 16
)

// ErrTooLarge is the cause of an error about a path that is past a limit.
var ErrTooLarge = errors.New("past a limit")

// AnyName is the name of a filter's step that stands for any one step, or with a module for any node of that module.
const AnyName = "*"

// Path is a sequence of steps from the root. The root has none.
type Path []Step

// Step names a child node and, for an entry of a list, its keys.
type Step struct {
	Module string // empty when none is written
	Name   string
	Keys   []Key // in written order; all named or all positional
	// Position counts from 1 in a target's "[2]", and is otherwise 0. A step with a position has no keys.
	Position int
	// AnyDepth is set on a filter's step that follows "//": any number of steps may come before it.
	AnyDepth bool
	// Condition is nil unless a filter's step has predicates that don't read as keys.
	Condition *Condition
}

// Key is one key of a list entry, with quoting and percent-encoding undone.
type Key struct {
	Name  string // empty for a positional key
	Value string
	Any   bool // set for a filter's [name=*], which takes every value
	// These are set only in a filter, and count only if the leaf is no key. Number is set for a number without quotes.
	Number bool
	Module string
}

// KeyNames lists the names of some keys.
func KeyNames(keys []Key) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	return names
}

// Positional reports whether the step has keys whose names are unknown.
func (s *Step) Positional() bool { return len(s.Keys) > 0 && s.Keys[0].Name == "" }

// NamesOwnValue reports whether the step has the predicate [.='v'], and no other.
func (s *Step) NamesOwnValue() bool { return len(s.Keys) == 1 && s.Keys[0].Name == OwnValue }

// Key returns the value of the step's key with that name.
func (s *Step) Key(name string) (value string, ok bool) {
	for _, key := range s.Keys {
		if key.Name == name {
			return key.Value, true
		}
	}
	return "", false
}

// Names reports whether the step names that node. Modules are compared only where both sides have one.
func (s *Step) Names(module, name string) bool {
	return s.Name == name && (s.Module == "" || module == "" || s.Module == module)
}

// Annotates reports whether a JSON member is metadata about another, as RFC 7952 has it.
func Annotates(member string) bool { return strings.HasPrefix(member, "@") }

// SplitName splits a JSON member's name, "[module:]name". A namespace may stand for the module.
func SplitName(member string) (module, name string) {
	i := strings.IndexByte(member, ':')
	if i < 0 {
		return "", member
	}
	if first := member[0]; first == 'u' || first == 'h' || first == '{' {
		if namespace, length := leadingNamespace(member); length > 0 {
			return namespace, member[length:]
		}
	}
	return member[:i], member[i+1:]
}

// Parse reads the path of one node or list, such as an edit's target.
func Parse(target string) (Path, error) {
	path, err := new(Parser).Parse(target)
	if err != nil {
		return nil, err
	}
	return path, nil
}

// ParseFilter reads a filter, and returns one path for each side of its "|".
func ParseFilter(filter string) ([]Path, error) {
	p := Parser{text: filter, filter: true}
	return p.alternatives()
}

// CheckFilter returns an error that says at which character the filter leaves the grammar. Past a limit, the error is
// ErrTooLarge.
func CheckFilter(filter string) error {
	_, err := ParseFilter(filter)
	return err
}

// CheckNoCondition returns an error that says where a readable filter's first condition starts, and why it may have none.
func CheckNoCondition(filter, why string) error {
	p := Parser{text: filter, filter: true}
	if _, err := p.alternatives(); err == nil && p.firstCondition > 0 {
		p.at = p.firstCondition
		return p.fail(why)
	}
	return nil
}

// PastLimit reports whether a filter that is within the grammar has too many bytes or steps.
func PastLimit(filter string) bool {
	return len(filter) > maxFilterBytes || strings.Count(filter, "/") > maxSteps && CheckFilter(filter) != nil
}

// pathError quotes the text on both sides of the fault, because a reply has no room for a second line with a caret.
type pathError struct {
	text    string
	offset  int
	problem string
	cause   error
}

func (e *pathError) Unwrap() error { return e.cause }

func (e *pathError) Error() string {
	const shown = 60
	if e.cause != nil {
		return fmt.Sprintf("the path that starts %.*q %s", shown, e.text, e.problem)
	}
	where := "at its end"
	if e.offset < len(e.text) {
		where = fmt.Sprintf("at %.20q", e.text[e.offset:])
	}
	whole := fmt.Sprintf("%.*q", 3*shown, e.text)
	if utf8.RuneCountInString(e.text) > 3*shown {
		whole += "..."
	}
	column := utf8.RuneCountInString(e.text[:e.offset]) + 1
	return fmt.Sprintf("path %s, character %d, %s: %s", whole, column, where, e.problem)
}
