package modules

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"strings"
)

// file is a module's or a submodule's own statements.
type file struct {
	path   string
	digest [sha256.Size]byte // of the text that it came in
	root   *statement
	// The rest is set by link. module is the one to which it belongs, and prefixes has that one too.
	revision string
	module   *module
	prefixes map[string]*module
}

// statement is a YANG statement, with the surroundings in which its names are resolved.
type statement struct {
	keyword, argument string
	line              int
	file              *file
	parent            *statement
	children          []*statement
	// definitions has the groupings, typedefs and identities among the children.
	definitions definitions
}

func (s *statement) adopt(child *statement) {
	if s.children = append(s.children, child); child.isDefinition() {
		s.definitions.add(child)
	}
}

// vet reports whether a statement bears on the outline, and checks its argument if so.
func (s *statement) vet() (keep bool, err error) {
	valid := true
	switch s.keyword {
	case "module", "submodule", "import", "include", "belongs-to", "prefix", "grouping", "typedef", "identity",
		"container", "list", "leaf", "leaf-list", "anydata", "anyxml", "choice", "case", "rpc", "action", "notification":
		valid = isName(s.argument)
	case "uses", "type", "base", "revision", "revision-date":
		valid = s.argument != "" && len(s.argument) <= 2*maxNameBytes
	case "augment", "refine", "deviation", "path", "key", "namespace":
		valid = len(s.argument) <= maxPathBytes
	case "config":
		valid = s.argument == "true" || s.argument == "false"
	case "ordered-by":
		valid = s.argument == "user" || s.argument == "system"
	case "deviate":
		valid = s.argument == "not-supported" || s.argument == "add" || s.argument == "replace" || s.argument == "delete"
	case "pattern", "range", "yang-version":
	case "argument", "bit", "contact", "default", "description", "enum", "error-app-tag", "error-message", "extension",
		"feature", "fraction-digits", "if-feature", "input", "length", "mandatory", "max-elements", "min-elements", "modifier",
		"must", "organization", "output", "position", "presence", "reference", "require-instance", "status", "unique", "units",
		"value", "when", "yin-element":
		return false, nil
	default:
		if strings.Contains(s.keyword, ":") { // An extension defines no data, but a mount point may hold some.
			return strings.HasSuffix(s.keyword, ":mount-point"), nil
		}
		return false, s.errorf("%.40q is not a YANG keyword", s.keyword)
	}
	if !valid {
		return false, s.errorf("%s has an argument that is not valid, or too long", s)
	}
	return true, nil
}

// isName is looser than YANG, as some vendors start a name with a digit.
func isName(text string) bool {
	return text != "" && len(text) <= maxNameBytes && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	})
}

func (s *statement) String() string { return fmt.Sprintf("%s %.200q", s.keyword, s.argument) }

func (s *statement) place() string { return fmt.Sprintf("%s:%d", s.file.path, s.line) }

func (s *statement) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", s.place(), fmt.Sprintf(format, args...))
}

// all gives the children with a keyword.
func (s *statement) all(keyword string) iter.Seq[*statement] {
	return func(yield func(*statement) bool) {
		for _, child := range s.children {
			if child.keyword == keyword && !yield(child) {
				return
			}
		}
	}
}

// first is the first child with a keyword, or nil.
func (s *statement) first(keyword string) *statement {
	for child := range s.all(keyword) {
		return child
	}
	return nil
}

// value is the argument of the first child with a keyword, or nothing.
func (s *statement) value(keyword string) string {
	if child := s.first(keyword); child != nil {
		return child.argument
	}
	return ""
}

// walk visits a statement, and those below each for which visit returns true.
func (s *statement) walk(visit func(*statement) bool) {
	if visit(s) {
		for _, child := range s.children {
			child.walk(visit)
		}
	}
}
