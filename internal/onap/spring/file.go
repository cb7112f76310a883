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

	"github.com/cmrelay/cmrelay/internal/settings/textfile"
)

const (
	// MaxFileBytes is the size of the largest file that is read.
	MaxFileBytes = 1 << 20
	// YAML aliases can expand a small file without end, so these limits apply to the expanded file.
	maxKeys  = 20_000
	maxDepth = 32
)

// Key is a key that has no keys under it.
type Key struct {
	Name  string // dotted, as written
	Place string // a file and a line, or a variable
	Empty bool
	// Layer is 0 in the file that was named, and higher in each source that overrides it.
	Layer int
}

type entry struct {
	Key
	node *yaml.Node
}

// document is the entries of one YAML document, in order.
type document []entry

func (d document) find(name string) (entry, bool) {
	i := slices.IndexFunc(d, func(e entry) bool { return SameName(e.Name, name) })
	if i < 0 {
		return entry{}, false
	}
	return d[i], true
}

func readFile(path string, layer int) (documents []document, err error) {
	text, err := textfile.Read(path, MaxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	f := flattener{layer: layer, place: func(line int) string { return fmt.Sprintf("%s:%d", path, line) }}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err = decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		}
		first := len(f.entries)
		if err == nil {
			err = f.addDocument(root.Content[0])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		documents = append(documents, f.entries[first:])
	}
}

// flattener turns nested keys into dotted ones.
type flattener struct {
	layer   int
	place   func(line int) string
	entries []entry
}

func (f *flattener) addDocument(root *yaml.Node) error {
	if root.ShortTag() == "!!null" {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf(`line %d: expected YAML keys and values, as in "brokers: kafka:9092"`, root.Line)
	}
	return f.add("", root, 0)
}

func (f *flattener) add(name string, node *yaml.Node, depth int) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if len(f.entries) > maxKeys || depth > maxDepth {
		return fmt.Errorf("line %d: the file has more than %d keys or %d levels", node.Line, maxKeys, maxDepth)
	}
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 {
		key := Key{Name: name, Place: f.place(node.Line), Empty: node.Value == "" && len(node.Content) == 0, Layer: f.layer}
		f.entries = append(f.entries, entry{key, node})
		return nil
	}
	var members map[string]yaml.Node
	if err := node.Decode(&members); err != nil {
		return err
	}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		value := members[member]
		if err := f.add(strings.TrimPrefix(name+"."+member, "."), &value, depth+1); err != nil {
			return err
		}
	}
	return nil
}
