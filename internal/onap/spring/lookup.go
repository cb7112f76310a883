package spring

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxPlaceholderDepth = 8
	maxPlaceholders     = 1000
)

// ErrUnset is the cause when a placeholder without a default names nothing.
var ErrUnset = errors.New("is not set, and has no default")

// Value is a property's text, with its placeholders filled in.
type Value struct {
	Text    string
	Source  string // for people: a variable's name, or a place in the file
	FromEnv bool
	// FromProfile is set for a value in a profile's own file.
	FromProfile bool
	// Defaulted is set if some of the text is a placeholder's default.
	Defaulted bool
}

// Lookup finds a property in the first source that has it, or returns nil.
func (p *Properties) Lookup(name string) (*Value, error) {
	whole, rank, err := p.lookup(name)
	// A list may also be given item by item, as name[0] or NAME_0. All its items then come from one source.
	list, listRank, listErr := p.lookup(name + "[0]")
	if listRank <= rank {
		return whole, err
	}
	for i := 1; listErr == nil; i++ {
		item, itemRank, err := p.lookup(fmt.Sprintf("%s[%d]", name, i))
		if itemRank != listRank {
			return list, nil
		}
		if listErr = err; err == nil {
			list.Text, list.Defaulted = list.Text+","+item.Text, list.Defaulted || item.Defaulted
		}
	}
	return nil, listErr
}

// lookup also ranks the value's source: a higher one overrides a lower one, and -1 is none.
func (p *Properties) lookup(name string) (value *Value, rank int, err error) {
	e, found := p.entry(name)
	if variable := p.Env(p.variables[canonical(name)]); variable != nil && e.Layer != jsonLayer {
		return variable, jsonLayer - 1, nil
	}
	if !found {
		return nil, -1, nil
	}
	value, err = p.value(e, ",")
	return value, e.Layer, err
}

func (p *Properties) entry(name string) (entry, bool) {
	if e, found := p.json[canonical(name)]; found {
		return e, true
	}
	e, found := p.file[canonical(name)]
	return e, found
}

// Env finds the variable of exactly this name, or returns nil.
func (p *Properties) Env(name string) *Value {
	text, found := p.environ[name]
	if !found || name == "" {
		return nil
	}
	return &Value{Text: text, Source: "$" + name, FromEnv: true}
}

// Values yields the values of those keys that the files or SPRING_APPLICATION_JSON have, the one that overrides the others
// first. It joins the items of a list with the separator.
func (p *Properties) Values(separator string, names ...string) iter.Seq2[*Value, error] {
	var entries []entry
	for _, name := range names {
		if e, found := p.entry(name); found {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(b.Layer, a.Layer) })
	return func(yield func(*Value, error) bool) {
		for _, e := range entries {
			if !yield(p.value(e, separator)) {
				return
			}
		}
	}
}

func (p *Properties) value(e entry, separator string) (*Value, error) {
	source := e.Place + " " + e.Name
	x := expander{Properties: p}
	text, err := e.text(separator)
	if err == nil {
		text, err = x.expand(text, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &Value{Text: text, Source: source, FromEnv: e.Layer == jsonLayer, FromProfile: e.Layer > 0 && e.Layer != jsonLayer, Defaulted: x.defaulted}, nil
}

func (e entry) text(separator string) (string, error) {
	nodes := []*yaml.Node{e.node}
	if e.node.Kind == yaml.SequenceNode {
		nodes = e.node.Content
	}
	items := make([]string, len(nodes))
	for i, node := range nodes {
		if node.Decode(&items[i]) != nil {
			return "", errors.New("expected text, or a list of texts")
		}
	}
	return strings.Join(items, separator), nil
}

// expander fills in ${NAME} and ${NAME:default}. Its errors never quote the text, which may be a secret.
type expander struct {
	*Properties
	filled    int
	defaulted bool
}

func (x *expander) expand(text string, depth int) (string, error) {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "${")
		end := closingBrace(rest)
		if end < 0 {
			return out.String() + text, nil
		}
		if x.filled++; x.filled > maxPlaceholders || depth > maxPlaceholderDepth {
			return "", errors.New("its placeholders refer to each other without end")
		}
		filled, err := x.fill(rest[:end], depth+1)
		if err != nil {
			return "", err
		}
		out.WriteString(before + filled)
		text = rest[end+1:]
	}
}

func (x *expander) fill(placeholder string, depth int) (string, error) {
	name, fallback, hasFallback := strings.Cut(placeholder, ":")
	// The name must match exactly here. With relaxed binding, "brokers: ${BROKERS}" would refer to itself.
	e, found := x.entry(name)
	found = found && e.Name == name
	for _, variable := range []string{name, x.variables[canonical(name)]} {
		if value := x.Env(variable); value != nil && (!found || e.Layer != jsonLayer) {
			return value.Text, nil
		}
	}
	if found {
		text, err := e.text(",")
		if err != nil {
			return "", err
		}
		return x.expand(text, depth)
	}
	if !hasFallback {
		return "", fmt.Errorf("${%s} %w", name, ErrUnset)
	}
	// In ${A:${B}} the default is not in the file.
	inner, nested := strings.CutPrefix(fallback, "${")
	x.defaulted = x.defaulted || fallback != "" && (!nested || closingBrace(inner) != len(inner)-1)
	return x.expand(fallback, depth)
}

func closingBrace(text string) int {
	open := 0
	for i, r := range text {
		switch {
		case r == '{':
			open++
		case r == '}' && open == 0:
			return i
		case r == '}':
			open--
		}
	}
	return -1
}
