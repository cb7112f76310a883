package match

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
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

type generator struct {
	*rand.Rand
	serial int
}

func pick[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }
func (g *generator) oneIn(n int) bool      { return g.IntN(n) == 0 }

func (g *generator) step(name string) modelStep {
	s := modelStep{name: name}
	for _, key := range schemaKeys[name] {
		if s.keys == nil {
			s.keys = map[string]string{}
		}
		s.keys[key] = pick(g, keyValues)
	}
	return s
}

func (g *generator) filter() []modelStep {
	filter := make([]modelStep, 1+g.IntN(3))
	for i := range filter {
		s := g.step(pick(g, innerNames))
		switch {
		case g.oneIn(6):
			s = modelStep{name: "*"}
		case i == len(filter)-1 && g.oneIn(2):
			s = modelStep{name: pick(g, leafNames)}
		case g.oneIn(3):
			s.keys = nil
		case g.oneIn(3):
			delete(s.keys, "set")
		}
		s.anyDepth = g.oneIn(4)
		s.foreign = s.name == "b" && g.oneIn(4)
		filter[i] = s
	}
	return filter
}

// qualified spells a name. "b" always has its module, so that a foreign one is sure to differ.
func (g *generator) qualified(name string) string {
	if module := schemaModules[name]; name == "b" || module != "" && g.oneIn(3) {
		return module + ":" + name
	}
	return name
}

func (g *generator) spell(path []modelStep) string {
	text := ""
	for i, s := range path {
		if s.anyDepth {
			text += "//"
		} else if i > 0 || g.oneIn(2) {
			text += "/"
		}
		if s.foreign {
			text += "other:" + s.name
		} else {
			text += g.qualified(s.name) + g.spellKeys(s)
		}
	}
	return text + pick(g, []string{"", "", "/"})
}

func (g *generator) spellKeys(s modelStep) string {
	if len(s.keys) == 0 {
		return ""
	}
	var positional, named []string
	for _, name := range schemaKeys[s.name] {
		if value, ok := s.keys[name]; ok {
			positional = append(positional, url.PathEscape(value))
			spellings := []string{`"` + value + `"`, "'" + strings.ReplaceAll(value, "'", "''") + "'"}
			if len(value) == 1 {
				spellings = append(spellings, value)
			}
			named = append(named, pick(g, []string{"", "@"})+name+"="+pick(g, spellings))
		}
	}
	if len(s.keys) == len(schemaKeys[s.name]) && g.oneIn(3) {
		return "=" + strings.Join(positional, ",")
	}
	g.Shuffle(len(named), func(i, j int) { named[i], named[j] = named[j], named[i] })
	return "[" + strings.Join(named, pick(g, []string{"][", " and "})) + "]"
}

func (g *generator) space() string { return pick(g, []string{"", "", "", " ", "\n\t"}) }

func (g *generator) quote(s string) string {
	if s != "" && s[0] < 0x80 && g.oneIn(5) {
		return fmt.Sprintf(`"\u%04x%s`, s[0], quote(s[1:])[1:])
	}
	return quote(s)
}

func (g *generator) member(name, value string) string {
	return g.quote(name) + g.space() + ":" + g.space() + value
}

func (g *generator) join(open string, parts []string, end string) string {
	g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return open + g.space() + strings.Join(parts, g.space()+","+g.space()) + g.space() + end
}

// object writes the node that s names. It always has a leaf, so that it can't be taken for a wrapper.
func (g *generator) object(s modelStep, depth int) string {
	var members []string
	for _, name := range schemaKeys[s.name] {
		value := s.keys[name]
		if len(value) > 1 || g.oneIn(2) {
			value = g.quote(value)
		}
		members = append(members, g.member(name, value))
	}
	for _, name := range pick(g, [][]string{leafNames, leafNames[:1], leafNames[1:]}) {
		g.serial++
		members = append(members, g.member(g.qualified(name), fmt.Sprint(g.serial)))
	}
	for _, name := range innerNames {
		if depth > 0 && g.oneIn(3) {
			members = append(members, g.member(g.qualified(name), g.node(name, depth-1)))
		}
	}
	return g.join("{", members, "}")
}

// node writes a container, or a list of distinct entries.
func (g *generator) node(name string, depth int) string {
	if schemaKeys[name] == nil {
		return g.object(modelStep{name: name}, depth)
	}
	var entries []string
	seen := map[string]bool{}
	for range 1 + g.IntN(3) {
		if s := g.step(name); !seen[fmt.Sprint(s)] {
			seen[fmt.Sprint(s)] = true
			entries = append(entries, g.object(s, depth))
		}
	}
	return g.join("[", entries, "]")
}

// edit often starts its target as the previous one did, and spells that part alike.
func (g *generator) edit(id int, stem []modelStep, stemText string) modelEdit {
	e := modelEdit{operation: pick(g, []string{"merge", "create", "patch", "replace", "update", "delete", "remove"})}
	if g.oneIn(3) {
		stem, stemText = nil, ""
	}
	var own []modelStep
	for range g.IntN(3) {
		own = append(own, g.step(pick(g, innerNames)))
	}
	if n := len(own); n > 0 && own[n-1].keys != nil && g.oneIn(3) {
		own[n-1].keys, e.wholeList = nil, true
	}
	e.target = slices.Concat(stem, own)
	members := []string{
		g.member("edit-id", fmt.Sprint(id)),
		g.member("operation", g.quote(pick(g, []string{e.operation, strings.ToUpper(e.operation)}))),
		g.member("target", g.quote(strings.TrimSuffix(stemText, "/")+"/"+strings.TrimPrefix(g.spell(own), "/"))),
	}
	if e.operation != "delete" {
		value := g.value(&e)
		if g.oneIn(3) {
			value = g.quote(value)
		}
		members = append(members, g.member("value", value))
		e.leaves = e.leavesOf([]byte(value))
	}
	e.text = g.join("{", members, "}")
	return e
}

func (g *generator) value(e *modelEdit) string {
	if len(e.target) == 0 {
		return g.object(modelStep{}, 3)
	}
	last := e.target[len(e.target)-1]
	var value string
	if e.wholeList {
		value = g.node(last.name, 2)
	} else if value = g.object(last, 2); last.keys != nil && g.oneIn(2) {
		value = "[" + value + "]"
	}
	if e.wrapped = g.oneIn(2); e.wrapped {
		value = "{" + g.member(g.qualified(last.name), value) + "}"
	}
	return value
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
