package match

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
)

// generator makes the model's trees and filters, and spells them at random.
type generator struct {
	*rand.Rand
	serial int
	layout shape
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
			delete(s.keys, pick(g, schemaKeys["acl"]))
		}
		s.anyDepth, s.stars = g.oneIn(4), g.oneIn(3)
		s.foreign = s.name == "b" && g.oneIn(4)
		filter[i] = s
	}
	return filter
}

// qualified spells a name. "b" always has its module, so that a foreign one always differs.
func (g *generator) qualified(name string) string {
	if module := schemaModules[name]; name == "b" || module != "" && g.oneIn(3) {
		if g.layout != nil && g.oneIn(3) {
			module = "p" + module
		}
		return module + ":" + name
	}
	return name
}

// keyValue spells a number in any way that a schema can tell is the same.
func (g *generator) keyValue(name, value string) string {
	if g.layout != nil && isNumberKey(name) && len(value) == 1 && g.oneIn(3) {
		return "0" + value
	}
	return value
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
			value = g.keyValue(name, value)
			positional = append(positional, url.PathEscape(value))
			spellings := []string{`"` + value + `"`, "'" + strings.ReplaceAll(value, "'", "''") + "'"}
			if len(value) == 1 {
				spellings = append(spellings, value)
			}
			named = append(named, pick(g, []string{"", "@"})+name+"="+pick(g, spellings))
		} else if s.stars {
			named = append(named, name+"=*")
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
		value := g.keyValue(name, s.keys[name])
		if len(value) > 1 || g.oneIn(2) {
			value = g.quote(value)
		}
		members = append(members, g.member(name, value))
	}
	leaves := pick(g, [][]string{leafNames, leafNames[:1], leafNames[1:]})
	if g.layout != nil {
		leaves = g.layout[s.name].leaves
	}
	for _, name := range leaves {
		g.serial++
		members = append(members, g.member(g.qualified(name), fmt.Sprint(g.serial)))
	}
	for _, name := range g.layout.inner(s.name) {
		if depth > 0 && g.IntN(len(g.layout.inner(s.name))) < 2 {
			members = append(members, g.member(g.qualified(name), g.node(modelStep{name: name}, depth-1)))
		}
	}
	return g.join("{", members, "}")
}

// node writes a container, or a list of distinct entries with the keys that the step has.
func (g *generator) node(step modelStep, depth int) string {
	name := step.name
	if schemaKeys[name] == nil {
		return g.object(modelStep{name: name}, depth)
	}
	var entries []string
	var seen []modelStep
	for range 1 + g.IntN(3) {
		s := g.step(name)
		if maps.Copy(s.keys, step.keys); !slices.ContainsFunc(seen, func(other modelStep) bool { return sameStep(s, other) }) {
			seen = append(seen, s)
			entries = append(entries, g.object(s, depth))
		}
	}
	return g.join("[", entries, "]")
}

// edit often starts its target as the previous one did, and spells that part the same way.
func (g *generator) edit(id int, stem []modelStep, stemText string) modelEdit {
	e := modelEdit{operation: pick(g, []string{"merge", "create", "patch", "replace", "update", "delete", "remove"})}
	if g.oneIn(3) {
		stem, stemText = nil, ""
	}
	var own []modelStep
	for range g.IntN(3) {
		own = append(own, g.step(pick(g, g.layout.inner(lastName(slices.Concat(stem, own))))))
	}
	for i := range own {
		// Only the last step's entries can be told apart, so an edit that lacks earlier keys has no value.
		if s := &own[i]; s.keys != nil && (i == len(own)-1 || e.operation == "delete") && g.oneIn(2) {
			delete(s.keys, pick(g, schemaKeys[s.name]))
			if g.oneIn(4) {
				clear(s.keys)
			}
			e.severalEntries = true
		}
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
	if e.severalEntries {
		value = g.node(last, 2)
	} else if value = g.object(last, 2); last.keys != nil && g.oneIn(2) {
		value = "[" + value + "]"
	}
	if e.wrapped = g.oneIn(2); e.wrapped {
		value = "{" + g.member(g.qualified(last.name), value) + "}"
	}
	return value
}
