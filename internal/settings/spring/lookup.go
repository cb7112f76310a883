package spring

import (
	"errors"
	"fmt"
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
}

// Lookup finds a property in the environment, else in the file. It returns nil if neither has it.
func (p *Properties) Lookup(name string) (*Value, error) {
	if value := p.Env(p.variables[canonical(name)]); value != nil {
		return value, nil
	}
	return p.File(name, ",")
}

// Env finds the variable of exactly this name, or returns nil.
func (p *Properties) Env(name string) *Value {
	text, found := p.environ[name]
	if !found || name == "" {
		return nil
	}
	return &Value{Text: text, Source: "$" + name, FromEnv: true}
}

// File finds a key in the file, or returns nil. It joins the items of a list with the separator.
func (p *Properties) File(name, separator string) (*Value, error) {
	e, found := p.file[canonical(name)]
	if !found {
		return nil, nil
	}
	return p.value(e, separator)
}

func (p *Properties) value(e entry, separator string) (*Value, error) {
	source := fmt.Sprintf("%s:%d %s", p.path, e.Line, e.Name)
	text, err := e.text(separator)
	if err == nil {
		text, err = (&expander{Properties: p}).expand(text, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &Value{Text: text, Source: source}, nil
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
	filled int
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
	for _, variable := range []string{name, x.variables[canonical(name)]} {
		if value := x.Env(variable); value != nil {
			return value.Text, nil
		}
	}
	// The name must match exactly here. With relaxed binding, "brokers: ${BROKERS}" would refer to itself.
	if e, found := x.file[canonical(name)]; found && e.Name == name {
		text, err := e.text(",")
		if err != nil {
			return "", err
		}
		return x.expand(text, depth)
	}
	if !hasFallback {
		return "", fmt.Errorf("${%s} %w", name, ErrUnset)
	}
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
