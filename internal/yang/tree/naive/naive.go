// Package naive is for tests: random edits, and a model of the tree that they should leave. It shares no code with the cache.
//
// The model is a flat set of facts, each a node's path or a leaf's path and value.
package naive

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// ListKeys is the --list-keys that the edits need.
const ListKeys = "pair=a,b"

// keysOf is the schema: three lists. All other nodes are containers, and x, y and z are leaves.
func keysOf(name string) []string {
	return map[string][]string{"cell": {"id"}, "port": {"name"}, "pair": {"a", "b"}}[name]
}

type object = map[string]any

// Device makes edits, and applies each to its model.
type Device struct {
	random *rand.Rand
	facts  map[string]string
}

// New makes an empty device.
func New(seed uint64) *Device {
	return &Device{random: rand.New(rand.NewPCG(seed, 0)), facts: map[string]string{}}
}

func (d *Device) pick(choices ...string) string { return choices[d.random.IntN(len(choices))] }

func (d *Device) nodeName() string { return d.pick("site", "radio", "cell", "port", "pair") }

func (d *Device) keys(list string) object {
	keys := object{}
	for _, key := range keysOf(list) {
		keys[key] = d.pick("k1", "k2", "k/3,é")
	}
	return keys
}

func segment(name string, entry object) string {
	for _, key := range keysOf(name) {
		name += fmt.Sprintf("<%s>", entry[key])
	}
	return name + "|"
}

func (d *Device) spell(name string, keys object) string {
	names, style := keysOf(name), d.random.IntN(3)
	step := "/" + d.pick("", "m:") + name
	if style == 0 && len(names) > 1 {
		slices.Reverse(names)
	}
	for i, key := range names {
		if value := keys[key].(string); style < 2 {
			step += fmt.Sprintf("[@%s='%s']", key, value)
		} else {
			step += "=,"[min(i, 1):min(i, 1)+1] + strings.NewReplacer("/", "%2F", ",", "%2c").Replace(value)
		}
	}
	return step
}

func (d *Device) content(depth int) object {
	content := object{}
	for range d.random.IntN(3) {
		content[d.pick("x", "y", "z")] = d.random.IntN(100)
	}
	for range d.random.IntN(depth + 1) {
		name := d.nodeName()
		if keysOf(name) == nil {
			content[name] = d.content(depth - 1)
			continue
		}
		var entries []any
		taken := map[string]bool{}
		for range 1 + d.random.IntN(3) {
			entry := d.content(depth - 1)
			if maps.Copy(entry, d.keys(name)); !taken[segment(name, entry)] {
				entries, taken[segment(name, entry)] = append(entries, entry), true
			}
		}
		content[name] = entries
	}
	return content
}

// record notes an object's facts. Keys are in the paths: an entry that only a target without key names made can't name its own.
func record(facts map[string]string, path string, content object) {
	for member, value := range content {
		name := strings.TrimPrefix(member, "m:")
		entries, isList := value.([]any)
		if container, ok := value.(object); ok {
			entries = []any{container}
		} else if !isList && strings.Contains("xyz", name) {
			facts[path+name] = fmt.Sprint(value)
		}
		for _, entry := range entries {
			entry := entry.(object)
			if name == "port" && entry["name"] == nil {
				entry["name"] = entry["id"]
			}
			facts[path+segment(name, entry)] = ""
			record(facts, path+segment(name, entry), entry)
		}
	}
}

// Edit returns the JSON of a random edit.
func (d *Device) Edit() string {
	operation := d.pick("create", "insert", "merge", "PATCH", "merge", "replace", "update", "delete", "remove", "move")
	var target, path, name string
	var ancestors []string
	keys := object{}
	for range []int{0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3}[d.random.IntN(16)] {
		name = d.nodeName()
		keys = d.keys(name)
		target, path = target+d.spell(name, keys), path+segment(name, keys)
		ancestors = append(ancestors, path)
	}
	content := d.content(2)
	var value any = content
	if d.random.IntN(5) == 0 { // a leaf is the target
		name, keys = d.pick("x", "y", "z"), nil
		content = object{name: d.random.IntN(100)}
		target, value = target+"/"+name, content
	} else if name != "" && (content[name] != nil || d.random.IntN(2) == 0) {
		entry := maps.Clone(content)
		maps.Copy(entry, keys)
		if value = (object{name: entry}); len(keys) > 0 {
			value = object{"m:" + name: []any{entry}}
		}
	}
	d.apply(strings.ToLower(operation), path, name, keys == nil, ancestors, content)
	if d.random.IntN(2) == 0 {
		text, _ := json.Marshal(value)
		value = string(text)
	}
	edit, _ := json.Marshal(object{"edit-id": "e", "operation": operation, "target": target, "value": value})
	return string(edit)
}

func (d *Device) apply(operation, path, name string, leaf bool, ancestors []string, content object) {
	deletes := operation == "delete" || operation == "remove"
	if deletes || operation == "replace" || operation == "update" {
		maps.DeleteFunc(d.facts, func(fact, _ string) bool {
			return leaf && fact == path+name || !leaf && strings.HasPrefix(fact, path)
		})
	}
	if !deletes && operation != "move" {
		for _, ancestor := range ancestors {
			d.facts[ancestor] = ""
		}
		record(d.facts, path, content)
	}
}

// Check compares the cache's answer for the root, with descendants, to the model. An empty answer is an empty tree.
func (d *Device) Check(answer []byte) error {
	var root object
	if err := json.Unmarshal(answer, &root); err != nil && len(answer) > 0 {
		return err
	}
	got := map[string]string{}
	record(got, "", root)
	for _, facts := range []map[string]string{got, d.facts} {
		for fact := range facts {
			cached, isCached := got[fact]
			if want, wanted := d.facts[fact]; cached != want || isCached != wanted {
				return fmt.Errorf("%s is %q (present: %t), and should be %q (present: %t)", fact, cached, isCached, want, wanted)
			}
		}
	}
	if entries, nodes := strings.Count(string(answer), "{"), 1+d.nodes(); len(answer) > 0 && entries != nodes {
		return fmt.Errorf("the answer has %d nodes, and should have %d: %s", entries, nodes, answer)
	}
	return nil
}

func (d *Device) nodes() (n int) {
	for fact := range d.facts {
		if strings.HasSuffix(fact, "|") {
			n++
		}
	}
	return n
}
