// Package spring finds properties as Spring Boot does, in an application.yml and in the environment.
package spring

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML aliases can expand a small file without end, so these limits apply to the expanded file.
const (
	maxKeys  = 20_000
	maxDepth = 32
)

// Key is a key in the file that has no keys under it.
type Key struct {
	Name  string // dotted, as written
	Line  int
	Empty bool
}

type entry struct {
	Key
	node *yaml.Node
}

// Properties holds a file's keys and the environment.
type Properties struct {
	path      string
	file      map[string]entry // by canonical name
	keys      []Key
	environ   map[string]string
	variables map[string]string // canonical name to name
}

// New returns the properties of an environment, given as by os.Environ.
func New(environ []string) *Properties {
	p := &Properties{file: map[string]entry{}, environ: map[string]string{}, variables: map[string]string{}}
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(pair, "=")
		p.environ[name], p.variables[canonical(name)] = value, name
	}
	return p
}

// canonical is Spring's relaxed binding: group-id, groupId and GROUP_ID are one name.
func canonical(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_.[]", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// AddFile reads a YAML file. A later document overrides an earlier one, unless it is for a profile that isn't active.
func (p *Properties) AddFile(path string, text []byte) error {
	p.path = path
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := p.addDocument(root.Content[0]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
}

func (p *Properties) addDocument(root *yaml.Node) error {
	if root.ShortTag() == "!!null" {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf(`line %d: expected YAML keys and values, as in "brokers: kafka:9092"`, root.Line)
	}
	document, first := map[string]entry{}, len(p.keys)
	if err := p.flatten(document, "", root, 0); err != nil {
		return err
	}
	active, err := p.isActive(document)
	if active {
		maps.Copy(p.file, document)
	} else {
		p.keys = p.keys[:first]
	}
	return err
}

func (p *Properties) flatten(into map[string]entry, name string, node *yaml.Node, depth int) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if len(p.keys) > maxKeys || depth > maxDepth {
		return fmt.Errorf("line %d: the file has more than %d keys or %d levels", node.Line, maxKeys, maxDepth)
	}
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 {
		key := Key{Name: name, Line: node.Line, Empty: node.Value == "" && len(node.Content) == 0}
		p.keys, into[canonical(name)] = append(p.keys, key), entry{key, node}
		return nil
	}
	var members map[string]yaml.Node
	if err := node.Decode(&members); err != nil {
		return err
	}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		value := members[member]
		if err := p.flatten(into, strings.TrimPrefix(name+"."+member, "."), &value, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (p *Properties) isActive(document map[string]entry) (bool, error) {
	condition, found := document[canonical("spring.config.activate.on-profile")]
	if !found {
		return true, nil
	}
	profiles, err := p.value(condition, ",")
	if err != nil {
		return false, err
	}
	if strings.ContainsAny(profiles.Text, "&|()") {
		return false, fmt.Errorf("line %d: profile expressions are not supported: list the profiles' names", condition.Line)
	}
	active, err := p.Lookup("spring.profiles.active")
	if err != nil {
		return false, err
	}
	names := []string{"default"}
	if active != nil && active.Text != "" {
		names = strings.Fields(strings.ReplaceAll(active.Text, ",", " "))
	}
	return slices.ContainsFunc(strings.Split(profiles.Text, ","), func(profile string) bool {
		profile, negated := strings.CutPrefix(strings.TrimSpace(profile), "!")
		return slices.Contains(names, profile) != negated
	}), nil
}

// Keys lists the file's keys.
func (p *Properties) Keys() []Key { return p.keys }

// SameName reports whether two spellings name one property.
func SameName(a, b string) bool { return canonical(a) == canonical(b) }
