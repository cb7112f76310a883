package difference

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

type object = map[string]any

func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return object{}
	}
	return value
}

func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

func names(content object) []string { return slices.Sorted(maps.Keys(content)) }

func childOf(n *schema.Node, member string) *schema.Node {
	if n == nil {
		return nil
	}
	return n.Child(path.SplitName(member))
}

// generator makes edits and filters about the nodes of some sample data. The device need not have their schema.
type generator struct {
	*rand.Rand
	root   *schema.Node
	sample object
	values map[string][]any // the sample's, by the leaf's name
	// unruly adds annotations, and edits that change keys, leave them out, or change the kind of a node.
	unruly bool
	// conditions has the meanings of those in its filters, by their text.
	conditions map[string]func(object) bool
}

func newGenerator(seed uint64, s *schema.Schema, sample []byte, unruly bool) *generator {
	g := &generator{rand.New(rand.NewPCG(seed, 0)), s.Root, decode(sample).(object), map[string][]any{}, unruly, map[string]func(object) bool{}}
	g.collect(g.root, g.sample)
	return g
}

func (g *generator) collect(n *schema.Node, value any) {
	switch content, isObject := value.(object); {
	case n.Kind == schema.Leaf:
		g.values[n.Name] = append(g.values[n.Name], value)
	case n.Kind == schema.List && !isObject:
		for _, entry := range value.([]any) {
			g.collect(n, entry)
		}
	case n.Kind == schema.List || n.Kind == schema.Container:
		for _, member := range names(content) {
			g.collect(childOf(n, member), content[member])
		}
	}
}

func (g *generator) oneIn(n int) bool  { return g.IntN(n) == 0 }
func (g *generator) rarely(n int) bool { return g.unruly && g.oneIn(n) }

func oneOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// vary returns some of a sample's value, in another order and with other leaves.
func (g *generator) vary(n *schema.Node, value any) any {
	switch value := value.(type) {
	case object:
		return g.varyObject(n, value)
	case []any:
		all := slices.Clone(value)
		if g.oneIn(2) {
			g.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		all = all[:min(len(all), 1+g.IntN(6))]
		for i, entry := range all {
			if content, ok := entry.(object); ok {
				all[i] = g.varyObject(n, content)
			}
		}
		return all
	}
	if n == nil || g.oneIn(2) {
		return value
	}
	return oneOf(g, g.values[n.Name]...)
}

func (g *generator) varyObject(n *schema.Node, sample object) object {
	content := object{}
	for _, member := range names(sample) {
		switch child := childOf(n, member); {
		case n != nil && slices.Contains(n.KeyLeaves, child) && !g.rarely(40):
			if content[member] = sample[member]; g.rarely(10) {
				content[member] = fmt.Sprint(sample[member])
			}
		case g.rarely(100):
			content[member] = oneOf[any](g, "x", object{}, []any{}, []any{object{"id": "2"}})
		case !g.oneIn(4):
			content[member] = g.vary(child, sample[member])
			if child != nil && child.Kind != schema.List && child.Kind != schema.Container && g.rarely(8) {
				content["@"+member] = g.annotation(child, content[member])
			}
		}
	}
	if g.rarely(15) {
		content["@"] = g.annotation(nil, nil)
	}
	return content
}

func (g *generator) annotation(n *schema.Node, value any) any {
	if n == nil || n.Kind != schema.LeafList {
		return object{"o:origin": oneOf(g, "learned", "intended")}
	}
	var each []any
	for range value.([]any) {
		each = append(each, oneOf(g, nil, g.annotation(nil, nil)))
	}
	return each
}

// visit is a step of a way down the sample.
type visit struct {
	node   *schema.Node // nil in anydata
	member string
	// value is the member's, or that of one of its entries.
	value    any
	siblings []any // set for an entry
}

// descend picks a way down the sample.
func (g *generator) descend(intoAnyData bool) (way []visit) {
	n, content := g.root, g.sample
	for len(content) > 0 && (len(way) == 0 || !g.oneIn(max(4, 16-4*len(way)))) {
		v := visit{member: oneOf(g, names(content)...)}
		for range 2 { // Most of the tree is below the members that nest.
			if isScalar(content[v.member]) {
				v.member = oneOf(g, names(content)...)
			}
			if len(way) > 1 {
				break
			}
		}
		v.node, v.value = childOf(n, v.member), content[v.member]
		if entries, _ := v.value.([]any); len(entries) > 0 && entries[0] != nil && !g.oneIn(10) {
			v.value, v.siblings = oneOf(g, entries...), entries
		}
		way, n = append(way, v), v.node
		if content, _ = v.value.(object); !intoAnyData && n.Kind == schema.AnyData {
			break
		}
	}
	return way
}

// spellEntry writes the keys of an entry in any way, or a position.
func (g *generator) spellEntry(n *schema.Node, entry any) string {
	keys, content := n.Keys, object{".": entry}
	if n.Kind == schema.LeafList {
		keys = []string{"."}
	} else {
		content = entry.(object)
	}
	if keys == nil || n.UserOrdered && g.oneIn(10) {
		return fmt.Sprintf("[%d]", 1+g.IntN(3))
	}
	if content["name"] != nil && g.rarely(30) {
		keys = []string{"name"}
	}
	var positional, named []string
	for _, key := range keys {
		value := fmt.Sprint(content[key])
		if _, isNumber := content[key].(json.Number); isNumber && g.rarely(6) {
			value = "0" + value
		}
		positional = append(positional, strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
		named = append(named, fmt.Sprintf("%s='%s'", oneOf(g, key, "@"+key), value))
	}
	if g.oneIn(2) {
		return "=" + strings.Join(positional, ",")
	}
	g.Shuffle(len(named), func(i, j int) { named[i], named[j] = named[j], named[i] })
	return "[" + strings.Join(named, oneOf(g, "][", " and ")) + "]"
}

func (g *generator) load() string {
	return editOf("replace", "/", string(encode(g.varyObject(g.root, g.sample))))
}

func (g *generator) edit() string {
	if g.oneIn(25) {
		return oneOf(g, g.load(), g.load(), strings.Replace(g.load(), "replace", "merge", 1), editOf("replace", "/", string(encode(g.sample))),
			oneOf(g, g.load(), editOf("delete", "/", "")))
	}
	way := g.descend(false)
	if g.oneIn(4) { // Predicates test this leaf.
		for try := 0; try < 20 && way[len(way)-1].member != "mode"; try++ {
			way = g.descend(false)
		}
	}
	var list, target string
	for _, v := range way {
		spellings := []string{v.member, v.member, v.member}
		if g.unruly {
			spellings = append(spellings, v.node.Name, v.node.Module.Name+":"+v.node.Name)
		}
		if list = target + "/" + oneOf(g, spellings...); v.siblings != nil {
			target = list + g.spellEntry(v.node, v.value)
		} else {
			target = list
		}
	}
	v := way[len(way)-1]
	made := object{"target": target, "operation": oneOf(g, "create", "insert", "merge", "merge", "replace", "update", "delete", "remove")}
	if v.siblings != nil && (v.node.UserOrdered || v.node.Keys == nil) && g.oneIn(2) {
		made["operation"], made["where"] = oneOf(g, "move", "insert"), oneOf(g, "first", "last", "before", "after")
		made["point"] = list + g.spellEntry(v.node, oneOf(g, v.siblings...))
	}
	if made["operation"] != "delete" && made["operation"] != "remove" && made["operation"] != "move" {
		made["value"] = g.editValue(v)
	}
	return string(encode(made))
}

func (g *generator) editValue(v visit) any {
	value := v.value
	if v.siblings == nil || v.node.Kind == schema.List {
		value = g.vary(v.node, value)
	}
	if g.oneIn(4) {
		return value
	}
	if v.siblings != nil {
		value = []any{value}
	}
	wrapper := object{v.member: value}
	if v.node.Kind == schema.Leaf && g.rarely(4) {
		if wrapper["@"+v.member] = g.annotation(nil, nil); g.oneIn(2) {
			delete(wrapper, v.member)
		}
	}
	return oneOf[any](g, wrapper, wrapper, string(encode(wrapper)))
}

// filter makes a filter that takes some of the sample, as a rule.
func (g *generator) filter() (steps path.Path) {
	way, skipped := g.descend(true), false
	for i, v := range way {
		if i < len(way)-1 && (g.oneIn(5) || skipped && g.oneIn(2)) {
			skipped = true
			continue
		}
		step := path.Step{AnyDepth: skipped}
		_, step.Name = path.SplitName(v.member)
		if skipped = false; v.node != nil && g.oneIn(5) {
			step.Module = oneOf(g, v.node.Module.Name, v.node.Module.Name, v.node.Module.Name, "plant-extra")
		}
		content, isObject := v.value.(object)
		switch {
		case g.oneIn(10):
			step.Name = path.AnyName
		case content["mode"] != nil && v.node != nil && g.oneIn(2):
			step.Keys = []path.Key{{Name: "mode", Value: oneOf(g, "on", "off")}}
		case content["speed"] != nil && g.oneIn(2):
			step.Keys = []path.Key{{Name: "speed", Value: oneOf(g, "1", "3")}}
		case g.oneIn(3):
		case v.siblings != nil && !isObject:
			step.Keys = []path.Key{{Value: fmt.Sprint(v.value)}}
		case v.siblings != nil && v.node != nil:
			positional := g.oneIn(3)
			for _, key := range v.node.Keys {
				if positional {
					step.Keys = append(step.Keys, path.Key{Value: fmt.Sprint(content[key])})
				} else if !g.oneIn(6) {
					step.Keys = append(step.Keys, path.Key{Name: key, Value: fmt.Sprint(content[key])})
				}
			}
		}
		if leaves := g.testedIn(content, ""); leaves != nil && !step.Positional() && g.oneIn(3) {
			condition := differencetest.RandomCondition(g.Rand, leaves)
			step.Condition, g.conditions[condition.Text] = &path.Condition{Text: condition.Text}, condition.Holds
		}
		steps = append(steps, step)
	}
	return steps
}

// testedIn lists the leaves of an object and of its containers.
func (g *generator) testedIn(content object, prefix string) (leaves []differencetest.Tested) {
	for _, member := range names(content) {
		_, name := path.SplitName(member)
		values := append([]any{content[member]}, g.values[name]...)
		switch value := content[member].(type) {
		case object:
			leaves, values = append(leaves, g.testedIn(value, prefix+name+"/")...), []any{"x"}
		case []any:
			if values = value; !isScalar(value[0]) { // It is a list, which no condition sees, or an empty leaf.
				values = []any{""}
			}
		}
		leaves = append(leaves, differencetest.Tested{Path: prefix + name, Values: values})
	}
	return leaves
}

// leafGrant allows about half of the sample's leaves, wherever they are. So it hides much that conditions test.
func (g *generator) leafGrant() (filters []path.Path, texts []string) {
	for _, name := range slices.Sorted(maps.Keys(g.values)) {
		if filter := (path.Path{{Name: name, AnyDepth: true}}); g.oneIn(2) || filters == nil {
			filters, texts = append(filters, filter), append(texts, filter.String())
		}
	}
	return filters, texts
}

// conditionalFilter makes a filter that ends with its first condition.
func (g *generator) conditionalFilter() path.Path {
	for {
		filter := g.filter()
		if i := slices.IndexFunc(filter, func(step path.Step) bool { return step.Condition != nil }); i >= 0 {
			return filter[:i+1]
		}
	}
}

func (g *generator) filters(most int) (filters []path.Path, texts []string) {
	for range 1 + g.IntN(most) {
		filter := g.filter()
		if last := filter[len(filter)-1]; g.oneIn(3) { // It shares ancestors with most others.
			filter = path.Path{{Name: last.Name, AnyDepth: true}}
		}
		filters, texts = append(filters, filter), append(texts, filter.String())
	}
	return filters, texts
}
