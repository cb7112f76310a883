// Package cpspath answers ONAP's CPS paths as NCMP does. Their steps and leaf conditions are those of a filter, so only
// text() and the axes are read here.
package cpspath

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// ErrSyntax is the cause of every error of Parse.
var ErrSyntax = errors.New("the CPS path can't be read")

// maxBytes is a filter's limit.
const maxBytes = 4 << 10

// These are matched against a path whose literals are blanked.
const leafName = `([\pL_][\pL\pN_.:-]*)`

var (
	literal       = regexp.MustCompile(`(?:'[^']*')+|(?:"[^"]*")+`)
	attributeAxis = regexp.MustCompile(`/\s*@\s*` + leafName + `\s*$`)
	ancestorAxis  = regexp.MustCompile(`/ancestor::`)
	textCondition = regexp.MustCompile(`/\s*` + leafName + `\s*\[\s*text\(\)\s*=\s*('+)\s*]`)
)

// Query is a CPS path. It is for one goroutine.
type Query struct {
	nodes *difference.Query
	// below is set if nodes is an ancestor axis, and is the path before that.
	below *difference.Query
	// attribute is the leaf of an attribute axis.
	attribute string
}

// Parse compiles a CPS path.
func Parse(compiler *match.Compiler, text string) (*Query, error) {
	q, err := parse(compiler, strings.TrimSpace(text))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSyntax, err)
	}
	return q, nil
}

func parse(compiler *match.Compiler, text string) (q *Query, err error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxBytes)
	}
	q = new(Query)
	if before, parts, _ := cut(text, attributeAxis); parts != nil {
		_, q.attribute = path.SplitName(parts[0])
		text = before
	}
	text, axis, ancestors := cut(text, ancestorAxis)
	if before, parts, after := cut(text, textCondition); parts != nil {
		// The brackets make it a condition, which a leaf-list can meet, and no key.
		text = fmt.Sprintf("%s[(%s=%s)]%s", before, parts[0], parts[1], after)
	}
	if q.nodes, err = compile(compiler, text); err != nil || axis == nil {
		return q, err
	}
	q.below = q.nodes
	q.nodes, err = compile(compiler, "//"+ancestors)
	return q, err
}

// cut splits a path at a pattern outside its literals. parts has the pattern's groups, and is nil if it isn't found.
func cut(text string, pattern *regexp.Regexp) (before string, parts []string, after string) {
	blanked := literal.ReplaceAllStringFunc(text, func(quoted string) string { return strings.Repeat("'", len(quoted)) })
	at := pattern.FindStringSubmatchIndex(blanked)
	if at == nil {
		return text, nil, ""
	}
	parts = []string{}
	for i := 2; i < len(at); i += 2 {
		parts = append(parts, text[at[i]:at[i+1]])
	}
	return text[:at[0]], parts, text[at[1]:]
}

func compile(compiler *match.Compiler, filter string) (*difference.Query, error) {
	paths, err := path.ParseFilter(filter)
	switch {
	case err != nil:
		return nil, err
	case !strings.HasPrefix(filter, "/"):
		return nil, errors.New(`it must start with "/" or "//"`)
	case len(paths) != 1 || len(paths[0]) == 0:
		return nil, errors.New("it must name one container or list")
	}
	return difference.NewQuery(compiler, filter)
}
