package match

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The model knows the schema, never parses a path, and shares no code with the matcher:
// it lists every leaf with its path, and tries each filter on each by backtracking.

var (
	schemaKeys    = map[string][]string{"cell": {"id"}, "port": {"name"}, "acl": {"set", "type"}}
	schemaModules = map[string]string{"a": "m", "b": "n", "cell": "m", "port": "n", "acl": "m", "x": "m", "y": "n"}
	innerNames    = []string{"a", "b", "cell", "port", "acl"}
	leafNames     = []string{"x", "y"}
	keyValues     = []string{"1", "1", "2", "a/b,c", "é ']%"}
)

type modelStep struct {
	name     string // or "*"
	keys     map[string]string
	anyDepth bool
	foreign  bool // a filter's step that names a module which the data doesn't have
}

func (f modelStep) takes(s modelStep) bool {
	for name, value := range f.keys {
		if s.keys != nil && s.keys[name] != value {
			return false
		}
	}
	return f.name == "*" || f.name == s.name && !f.foreign
}

// covers reports whether the path is at or below the filter.
func covers(filter, path []modelStep) bool {
	if len(filter) == 0 || len(path) == 0 {
		return len(filter) == 0
	}
	return filter[0].takes(path[0]) && covers(filter[1:], path[1:]) || filter[0].anyDepth && covers(filter, path[1:])
}

// passes reports whether the path is the root, or its last step matched a step of the filter.
func passes(filter, path []modelStep) bool {
	if len(filter) == 0 || len(path) == 0 {
		return len(path) == 0
	}
	return filter[0].takes(path[0]) && passes(filter[1:], path[1:]) || filter[0].anyDepth && len(path) > 1 && passes(filter, path[1:])
}

type modelLeaf struct {
	path  []modelStep
	isKey bool
}

type modelEdit struct {
	operation string
	target    []modelStep
	wholeList bool // the target's last step is a list's, without keys
	wrapped   bool
	leaves    map[string]modelLeaf // by path and value
	text      string
}

// leavesOf lists the leaves in the edit's value, or in a cut of it. A cut that changed the form gives other paths.
func (e *modelEdit) leavesOf(text []byte) map[string]modelLeaf {
	var value any
	if json.Unmarshal(text, &value) != nil {
		return nil
	}
	leaves := map[string]modelLeaf{}
	switch inner, isString := value.(string); {
	case isString:
		return e.leavesOf([]byte(inner))
	case len(e.target) == 0 || e.wrapped:
		members, _ := value.(map[string]any)
		collectMembers(leaves, e.target[:max(0, len(e.target)-1)], members)
	default:
		collect(leaves, e.target[:len(e.target)-1], e.target[len(e.target)-1].name, value)
	}
	return leaves
}

func collect(leaves map[string]modelLeaf, parent []modelStep, name string, value any) {
	path := append(slices.Clip(parent), modelStep{name: name})
	switch value := value.(type) {
	case []any:
		for _, entry := range value {
			collect(leaves, parent, name, entry)
		}
	case map[string]any:
		if schemaKeys[name] != nil {
			path[len(parent)].keys = map[string]string{}
		}
		for _, key := range schemaKeys[name] {
			path[len(parent)].keys[key] = fmt.Sprint(value[key])
		}
		collectMembers(leaves, path, value)
	default:
		isKey := len(parent) > 0 && slices.Contains(schemaKeys[parent[len(parent)-1].name], name)
		leaves[fmt.Sprint(path, value)] = modelLeaf{path, isKey}
	}
}

func collectMembers(leaves map[string]modelLeaf, path []modelStep, members map[string]any) {
	for member, value := range members {
		collect(leaves, path, member[strings.Index(member, ":")+1:], value)
	}
}

// expect returns whether the filters get the edit, and the leaves that they must see.
func (e *modelEdit) expect(filters [][]modelStep) (delivered bool, leaves map[string]modelLeaf) {
	leaves = map[string]modelLeaf{}
	clears := slices.Contains([]string{"replace", "update", "delete", "remove"}, e.operation)
	for _, filter := range filters {
		for id, leaf := range e.leaves {
			if covers(filter, leaf.path) {
				leaves[id] = leaf
			}
		}
		// A whole list is below only a filter that would take an entry with any keys.
		exact := slices.Clone(e.target)
		if e.wholeList {
			exact[len(exact)-1].keys = map[string]string{}
		}
		delivered = delivered || covers(filter, exact) || clears && passes(filter, e.target)
	}
	return delivered || len(leaves) > 0, leaves
}

// judge returns what is wrong with the edit that a client got, which is nil if it got none.
func (e *modelEdit) judge(filters [][]modelStep, got *gotEdit) string {
	delivered, want := e.expect(filters)
	if delivered != (got != nil) {
		return fmt.Sprintf("delivery should be %v", delivered)
	}
	if got == nil {
		return ""
	}
	seen := e.leavesOf(got.Value)
	for id := range want {
		if _, ok := seen[id]; !ok {
			return "missing " + id
		}
	}
	ways := [][]modelStep{e.target}
	for _, leaf := range want {
		ways = append(ways, leaf.path)
	}
	for id, leaf := range seen {
		entry := leaf.path[:len(leaf.path)-1]
		onTheWay := func(way []modelStep) bool {
			return len(way) >= len(entry) && fmt.Sprint(way[:len(entry)]) == fmt.Sprint(entry)
		}
		_, subscribed := want[id]
		if _, original := e.leaves[id]; !subscribed && (!original || !leaf.isKey || !slices.ContainsFunc(ways, onTheWay)) {
			return "leaked " + id
		}
	}
	return ""
}

type gotEdit struct {
	ID    int `json:"edit-id"`
	Value json.RawMessage
}

func editsIn(t *testing.T, value string) map[int]*gotEdit {
	edits := map[int]*gotEdit{}
	if value == "" {
		return edits
	}
	start, end, _ := strings.Cut(eventOf("@"), "@")
	var list []*gotEdit
	if err := json.Unmarshal([]byte("["+strings.TrimSuffix(strings.TrimPrefix(value, start), end)+"]"), &list); err != nil {
		t.Fatalf("%v in %s", err, value)
	}
	for _, edit := range list {
		edits[edit.ID] = edit
	}
	return edits
}

func TestAgainstANaiveModel(t *testing.T) {
	c := compilerWith(t, "acl=set,type")
	var m Matcher
	outcomes := map[string]int{}
	for seed := range uint64(1500) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 3))}
		var entries [2][]Entry
		filters, written := map[string][][]modelStep{}, map[string][]string{}
		for range 6 {
			client, route := pick(g, []string{"A", "B", "C", "D"}), g.IntN(2)
			var texts []string
			for range 1 + g.IntN(2) {
				filter := g.filter()
				filters[client], texts = append(filters[client], filter), append(texts, g.spell(filter))
			}
			if g.oneIn(3) {
				texts = []string{strings.Join(texts, pick(g, []string{"|", " | "}))}
			}
			entries[route], written[client] = append(entries[route], entryOf(t, c, client, texts...)), append(written[client], texts...)
		}
		stem := []modelStep{g.step(pick(g, innerNames))}
		stemText := g.spell(stem)
		edits, texts := make([]modelEdit, 3), make([]string, 3)
		for i := range edits {
			edits[i] = g.edit(i, stem, stemText)
			texts[i] = edits[i].text
		}
		event := scanned(t, eventOf(texts...))

		copies := byClient(m.Match(event, c.Route(entries[0]), c.Route(entries[1])))
		for _, client := range slices.Sorted(maps.Keys(filters)) {
			got := editsIn(t, copies[client])
			for i, e := range edits {
				if fault := e.judge(filters[client], got[i]); fault != "" {
					t.Fatalf("seed %d: %s\nfilters %q\nedit %s\ncopy %s", seed, fault, written[client], e.text, copies[client])
				}
				switch {
				case got[i] == nil:
					outcomes[none]++
				case strings.Contains(copies[client], e.text):
					outcomes[whole]++
				default:
					outcomes["cut"]++
				}
			}
		}
		merged := byClient(m.Match(event, mergedRoute(t, c, entries[0]...), mergedRoute(t, c, entries[1]...)))
		maps.DeleteFunc(merged, func(client, _ string) bool { return strings.HasPrefix(client, bystander) })
		if !maps.Equal(merged, copies) {
			t.Fatalf("seed %d: merged indexes give\n%v\nand not\n%v", seed, merged, copies)
		}
		m.Release()
	}
	if min(outcomes[none], outcomes[whole], outcomes["cut"]) < 1000 {
		t.Errorf("the generator is lopsided: %v", outcomes)
	}
	t.Log(outcomes)
}
