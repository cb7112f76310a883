package match

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

var seeds = flag.Int("seeds", 300, "how many events the model test makes with schemas, and how many without")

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
	stars    bool // a filter's step whose missing keys are written as "*"
}

// takes reports whether a filter's step takes any of the entries that s stands for.
func (f modelStep) takes(s modelStep) bool {
	for name, value := range f.keys {
		if own, ok := s.keys[name]; ok && own != value {
			return false
		}
	}
	return f.name == "*" || f.name == s.name && !f.foreign
}

// idOf gives each path of the data a text of its own.
func idOf(path []modelStep) string {
	id := make([]byte, 0, 128)
	for _, s := range path {
		id = append(append(id, '/'), s.name...)
		for _, name := range schemaKeys[s.name] {
			id = append(append(id, '='), s.keys[name]...)
		}
	}
	return string(id)
}

func sameStep(a, b modelStep) bool { return a.name == b.name && maps.Equal(a.keys, b.keys) }

// withOtherKeys fills a path's missing keys with a value that no filter names.
func withOtherKeys(path []modelStep) []modelStep {
	path = slices.Clone(path)
	for i, s := range path {
		path[i].keys = map[string]string{}
		for _, name := range schemaKeys[s.name] {
			path[i].keys[name] = cmp.Or(s.keys[name], "other")
		}
	}
	return path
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

// hears reports whether a filter is told that the path is cleared.
func hears(filter, path []modelStep, layout shape) bool {
	if layout != nil && slices.ContainsFunc(filter, func(s modelStep) bool { return s.anyDepth }) && layout.holds(filter, nil) {
		return layout.holds(filter, path)
	}
	return covers(filter, path) || passes(filter, path)
}

type modelLeaf struct {
	path  []modelStep
	isKey bool
}

type modelEdit struct {
	operation      string
	target         []modelStep
	severalEntries bool // a step of the target lacks keys
	wrapped        bool
	leaves         map[string]modelLeaf // by path and value
	text           string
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
			path[len(parent)].keys[key] = strings.TrimPrefix(fmt.Sprint(value[key]), "0")
		}
		collectMembers(leaves, path, value)
	default:
		isKey := len(parent) > 0 && slices.Contains(schemaKeys[parent[len(parent)-1].name], name)
		leaves[idOf(path)+" "+fmt.Sprint(value)] = modelLeaf{path, isKey}
	}
}

func collectMembers(leaves map[string]modelLeaf, path []modelStep, members map[string]any) {
	for member, value := range members {
		collect(leaves, path, member[strings.Index(member, ":")+1:], value)
	}
}

// expect returns whether the filters get the edit, and the leaves that they must see.
func (e *modelEdit) expect(filters [][]modelStep, layout shape) (delivered bool, leaves map[string]modelLeaf) {
	leaves = map[string]modelLeaf{}
	clears := slices.Contains([]string{"replace", "update", "delete", "remove"}, e.operation)
	for _, filter := range filters {
		for id, leaf := range e.leaves {
			if covers(filter, leaf.path) {
				leaves[id] = leaf
			}
		}
		// Several entries are below only a filter that would take one with any keys.
		delivered = delivered || covers(filter, withOtherKeys(e.target)) || clears && hears(filter, e.target, layout)
	}
	return delivered || len(leaves) > 0, leaves
}

// judge returns what is wrong with the edit that a client got, which is nil if it got none.
func (e *modelEdit) judge(filters [][]modelStep, layout shape, got *gotEdit) string {
	delivered, want := e.expect(filters, layout)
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
			return len(way) >= len(entry) && slices.EqualFunc(way[:len(entry)], entry, sameStep)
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
	t.Run("without a schema", func(t *testing.T) { checkModel(t, compilerWith(t, "acl=set,type"), nil) })
	t.Run("with schemas", func(t *testing.T) {
		g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
		// The schemas must win over these keys.
		checkModel(t, compilerWith(t, "acl=type,set", "cell=name"), g.shape(), g.shape(), g.shape(), g.shape(), g.shape())
	})
}

func checkModel(t *testing.T, c *Compiler, layouts ...shape) {
	var schemas []*schema.Schema
	for _, layout := range layouts {
		schemas = append(schemas, layout.schema(t))
	}
	var m Matcher
	outcomes := map[string]int{}
	for seed := range *seeds {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 3)), layout: layouts[seed%len(layouts)]}
		s := schemas[seed%len(layouts)]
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
		stem := []modelStep{g.step(pick(g, g.layout.inner("")))}
		stemText := g.spell(stem)
		edits, texts := make([]modelEdit, 3), make([]string, 3)
		for i := range edits {
			edits[i] = g.edit(i, stem, stemText)
			texts[i] = edits[i].text
		}
		event := scanned(t, eventOf(texts...))

		copies := byClient(m.match(event, Device{Named: c.Route(entries[0]), Any: c.Route(entries[1]), Schema: s}))
		for _, client := range slices.Sorted(maps.Keys(filters)) {
			got := editsIn(t, copies[client])
			for i, e := range edits {
				if fault := e.judge(filters[client], g.layout, got[i]); fault != "" {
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
		merged := byClient(m.match(event, Device{Named: mergedRoute(t, c, entries[0]...), Any: mergedRoute(t, c, entries[1]...), Schema: s}))
		maps.DeleteFunc(merged, func(client, _ string) bool { return strings.HasPrefix(client, bystander) })
		if !maps.Equal(merged, copies) {
			t.Fatalf("seed %d: merged indexes give\n%v\nand not\n%v", seed, merged, copies)
		}
		checkGrant(t, &m, g, event, edits, filters, Device{Schema: s}, c, entries, outcomes)
		m.Release()
	}
	if min(outcomes[none], outcomes[whole], outcomes["cut"]) < *seeds*2/3 || outcomes["narrowed"] < *seeds/3 || outcomes["cut twice"] < *seeds/30 {
		t.Errorf("the generator is lopsided: %v", outcomes)
	}
	if m.Counts.UnknownNodes > 0 {
		t.Errorf("%d edits had nodes that the schemas lack", m.Counts.UnknownNodes)
	}
	t.Log(outcomes)
}

// checkGrant gives all clients one grant. Each must then get what its filters take of the leaves that the grant takes.
func checkGrant(t *testing.T, m *Matcher, g *generator, event *notification.Event, edits []modelEdit, filters map[string][][]modelStep,
	device Device, c *Compiler, entries [2][]Entry, outcomes map[string]int,
) {
	grant := [][]modelStep{g.filter(), g.filter(), g.filter()}
	texts := []string{g.spell(grant[0]), g.spell(grant[1]), g.spell(grant[2])}
	device.Named = c.Route([]Entry{entryOf(t, c, "grant", texts...)})
	allowed := editsIn(t, byClient(m.match(event, device))["grant"])
	device.Named, device.Any = c.Route(entries[0]), c.Route(entries[1])
	free := byClient(m.match(event, device))
	checkOnlyClients(t, event, device, free)

	for _, route := range entries {
		for i := range route {
			route[i].Role = Limited
		}
	}
	for _, client := range slices.Sorted(maps.Keys(filters)) {
		for _, some := range [][]string{texts[:1], texts[1:]} {
			entry, route := entryOf(t, c, client, some...), g.IntN(2)
			entry.Role = Granted
			entries[route] = append(entries[route], entry)
		}
	}
	device.Named, device.Any, m.second = c.Route(entries[0]), c.Route(entries[1]), nil
	copies := byClient(m.match(event, device))
	if m.second != nil {
		outcomes["cut twice"]++
	}
	checkOnlyClients(t, event, device, copies)
	got := map[string]map[int]*gotEdit{}
	for client := range filters {
		if got[client] = editsIn(t, copies[client]); copies[client] != free[client] {
			outcomes["narrowed"]++
		}
	}
	for i, e := range edits {
		grantFault := e.judge(grant, g.layout, allowed[i])
		readable := allowed[i] != nil && !e.seemsWrapped(allowed[i].Value)
		if readable {
			e.leaves = e.leavesOf(allowed[i].Value)
		}
		for client := range filters {
			fault := grantFault
			if allowed[i] == nil && got[client][i] != nil {
				fault = "the edit is outside the grant"
			} else if readable {
				fault += e.judge(filters[client], g.layout, got[client][i])
			}
			if fault != "" {
				t.Fatalf("%s\ngrant %q\nfilters %v\nedit %s\ncopy %s", fault, texts, filters[client], e.text, copies[client])
			}
		}
	}
	for client := range filters {
		if got := byClient(m.match(event, device.Only(client))); got[client] != copies[client] || len(got) > 1 {
			t.Fatalf("with a grant, %s alone gets\n%v\nand not\n%s", client, got, copies[client])
		}
	}
	// The tries of each client are merged first, and then those of all.
	for _, routes := range [][2]*Route{{device.Named, device.Any}, {mergedRoute(t, c, entries[0]...), mergedRoute(t, c, entries[1]...)}} {
		c.merged.Store(0) // The budget counts the tries of earlier seeds until they are collected.
		device.Named, device.Any = merge(routes[0]), merge(routes[1])
		merged := byClient(m.match(event, device))
		if maps.DeleteFunc(merged, func(client, _ string) bool { return strings.HasPrefix(client, bystander) }); !maps.Equal(merged, copies) {
			t.Fatalf("with a grant, merged indexes give\n%v\nand not\n%v", merged, copies)
		}
	}
}

func checkOnlyClients(t *testing.T, event *notification.Event, device Device, copies map[string]string) {
	m := Matcher{OnlyClients: true}
	if got := byClient(m.match(event, device)); !maps.EqualFunc(got, copies, func(value, _ string) bool { return value == "" }) {
		t.Fatalf("OnlyClients gives %v, where the copies are %v", got, copies)
	}
}

// seemsWrapped reports whether a cut has left only a child with the name of the target, which no reader can tell from a wrapper.
func (e *modelEdit) seemsWrapped(value json.RawMessage) bool {
	var inner string
	if json.Unmarshal(value, &inner) == nil {
		value = []byte(inner)
	}
	var members map[string]any
	_ = json.Unmarshal(value, &members)
	for member := range members {
		return len(members) == 1 && !e.wrapped && len(e.target) > 0 && member[strings.Index(member, ":")+1:] == lastName(e.target)
	}
	return false
}
