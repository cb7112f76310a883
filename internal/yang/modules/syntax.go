package modules

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/openconfig/goyang/pkg/yang"
)

// file is a module's or a submodule's own statements.
type file struct {
	source
	root *statement
	// module is the one to which it belongs, and prefixes has that one too. Both are set by link.
	module   *module
	prefixes map[string]*module
}

// statement is one of goyang's statements, with the surroundings in which its names are resolved.
type statement struct {
	keyword, argument string
	line              int
	file              *file
	parent            *statement
	children          []*statement
	// definitions has the groupings, typedefs and identities among the children.
	definitions definitions
}

func parseAll(sources []source) ([]*file, error) {
	var total tally
	checked := make([]source, len(sources))
	for i, from := range sources {
		text, err := precheck(from, &total)
		if err != nil {
			return nil, err
		}
		checked[i] = source{path: from.path, text: text}
	}
	var files []*file
	for _, from := range checked {
		roots, err := yang.Parse(from.text, from.path)
		if err != nil {
			return nil, err
		}
		for _, root := range roots {
			f := &file{source: from}
			if f.root, err = adopt(root, f, nil); err != nil {
				return nil, err
			}
			if files = append(files, f); len(files) > maxFiles {
				return nil, f.root.errorf("there are more than the limit of %d modules", maxFiles)
			}
		}
	}
	return files, nil
}

// adopt copies the statements that bear on the outline.
func adopt(parsed *yang.Statement, f *file, parent *statement) (*statement, error) {
	s := &statement{keyword: parsed.Keyword, argument: strings.TrimSpace(parsed.Argument), line: lineOf(parsed), file: f, parent: parent}
	if keep, err := s.vet(); !keep || err != nil {
		return nil, err
	}
	for _, sub := range parsed.SubStatements() {
		child, err := adopt(sub, f, s)
		if err != nil {
			return nil, err
		}
		if child == nil {
			continue
		}
		s.children = append(s.children, child)
		if child.isDefinition() {
			s.definitions.add(child)
		}
	}
	return s, nil
}

// lineOf reads the line from "file:line:column", so that goyang's tree need not be kept.
func lineOf(parsed *yang.Statement) int {
	location := parsed.Location()
	location = location[:max(0, strings.LastIndexByte(location, ':'))]
	line, _ := strconv.Atoi(location[strings.LastIndexByte(location, ':')+1:])
	return line
}

// vet reports whether a statement bears on the outline, and checks its argument if so.
func (s *statement) vet() (keep bool, err error) {
	valid := true
	switch s.keyword {
	case "module", "submodule", "import", "include", "belongs-to", "prefix", "grouping", "typedef", "identity",
		"container", "list", "leaf", "leaf-list", "anydata", "anyxml", "choice", "case", "rpc", "action", "notification":
		valid = isName(s.argument)
	case "uses", "type", "base", "revision":
		valid = s.argument != "" && len(s.argument) <= 2*maxNameBytes
	case "augment", "refine", "deviation", "path", "key":
		valid = len(s.argument) <= maxPathBytes
	case "config":
		valid = s.argument == "true" || s.argument == "false"
	case "ordered-by":
		valid = s.argument == "user" || s.argument == "system"
	case "deviate":
		valid = s.argument == "not-supported" || s.argument == "add" || s.argument == "replace" || s.argument == "delete"
	case "pattern", "yang-version":
	case "argument", "bit", "contact", "default", "description", "enum", "error-app-tag", "error-message", "extension",
		"feature", "fraction-digits", "if-feature", "input", "length", "mandatory", "max-elements", "min-elements", "modifier",
		"must", "namespace", "organization", "output", "position", "presence", "range", "reference", "require-instance",
		"revision-date", "status", "unique", "units", "value", "when", "yin-element":
		return false, nil
	default:
		if strings.Contains(s.keyword, ":") { // An extension defines no data.
			return false, nil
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
