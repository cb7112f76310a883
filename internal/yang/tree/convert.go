package tree

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"net/url"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Convert writes the tree under one root to another, which must be empty, as a model lays it out. The rows say all
// that it needs of the model that they were written with. It can't fail: what doesn't fit the model is kept as it is.
// With a path, it may leave out what a read of that path doesn't need.
func Convert(draft *Draft, from, to string, model schema.Model, only path.Path) {
	c := converter{tree: newTree(draft, model), source: newTree(draft, schema.Model{})}
	defer c.searched.Close()
	defer c.source.searched.Close()
	c.converting = true
	if root := c.source.load(from, "", ""); root.node != nil {
		c.hadSchema = root.Schema != ""
		c.node(root, c.walk(to, nil, true), only)
	}
}

type converter struct {
	*tree
	// source reads the old rows. It is apart so that one unreadable row doesn't stop the others.
	source    *tree
	hadSchema bool
}

// childFor names in the new tree what the old one has.
func (c converter) childFor(from, to *nodeRef, module, name string) child {
	found := c.child(to, module, name)
	if !found.exact && c.hadSchema && !path.Annotates(name) {
		// From now on no module would stand for any, and so for a namesake too.
		return c.child(to, cmp.Or(module, from.module), name)
	}
	return found
}

// childForRow is childFor a container or a list, whose content may say which node an unclear name means.
func (c converter) childForRow(from, at, to *nodeRef) child {
	if at.Module == "" && to.inSchema != nil && to.inSchema.Child("", at.name) == nil && to.inSchema.Has(at.name) && (!c.hadSchema || from.module == "") {
		text := append(append(appendName([]byte{'{'}, "", at.name), c.source.render(at)...), '}')
		if parsed := new(jsontree.Tree); parsed.Parse(jsontree.View(text)) == nil {
			return c.childIn(to, "", value{parsed, parsed.First(jsontree.Root)})
		}
	}
	return c.childFor(from, to, at.Module, at.name)
}

// node adds the content of a container or an entry to another.
func (c converter) node(from, to *nodeRef, only path.Path) {
	for _, one := range from.Leaves {
		c.leaf(to, c.childFor(from, to, one.module, one.name), one)
	}
	for key, value := range Children(c.rows, from.key) {
		name := nameOf(from.key, key)
		if len(only) > 0 && name != only[0].Name && !path.Annotates(name) {
			continue
		}
		if at := c.source.decode(key, value, name, from.module); at.node != nil && !c.annotationRow(at, to) {
			c.member(at, to, c.childForRow(from, at, to), only[min(1, len(only)):])
		}
	}
	c.save(to)
}

func (c converter) leaf(parent *nodeRef, name child, one leaf) {
	if nests(one.value) && !name.inRow() && name.Name != ownAnnotations && c.expand(parent, name, one.value) {
		return
	}
	if name.is(schema.LeafList) && !nests(one.value) && one.value != "null" {
		one.value = "[" + one.value + "]"
	} else if parent.hasKey(name) && one.value[0] == '"' {
		// A key that only a path spelled was stored as a string, and an identity perhaps with a prefix.
		module, _ := path.SplitName(text(one.value))
		if encoded := edit.Encode(name.Node, text(one.value)); encoded[0] != '"' || c.model.ModuleName(module) != module {
			one.value = encoded
		}
	}
	parent.Leaves.merge(name, one.value)
	if merged := &parent.Leaves[parent.Leaves.find(name)]; one.annotation != "" && merged.value == one.value {
		merged.annotation = one.annotation
	} else if one.annotation != "" {
		merged.annotateValues(name, one)
	}
}

// expand makes rows of what was anydata, and reports whether that could be done.
func (c converter) expand(parent *nodeRef, name child, json string) bool {
	v := value{new(jsontree.Tree), jsontree.Root}
	if !strings.Contains(json, "{") || v.Parse(json) != nil || v.countObjects() == 0 {
		return false
	}
	trial := newTree(NewDraft(c.rows, c.rows.overflow), c.model)
	defer trial.rows.Close()
	defer trial.searched.Close()
	trial.converting = true
	if trial.mergeMember(parent, name, v); trial.err != nil {
		return false
	}
	for row := range trial.rows.Changes() {
		c.rows.Set(row.Key, row.Value)
	}
	return true
}

// annotationRow gives a leaf the annotation that the first release stored as a node, and reports whether it did.
func (c converter) annotationRow(from, parent *nodeRef) bool {
	if !path.Annotates(from.name) || from.List {
		return false
	}
	if from.name == ownAnnotations {
		parent.Leaves.merge(c.child(parent, "", ownAnnotations), string(c.source.render(from)))
		return true
	}
	i := parent.Leaves.find(c.child(parent, "", from.name[1:]))
	if i >= 0 {
		parent.Leaves[i].annotation = string(c.source.render(from))
	}
	return i >= 0
}

// leafListRows makes a leaf-list of the entries that targets without a value have made, if the list has no others.
func (c converter) leafListRows(from, parent *nodeRef, name child) bool {
	array := []byte{'['}
	for entry := range c.source.entries(from) {
		if entry.Key == nil || c.source.holdsData(entry) || len(array) > maxRowBytes/2 {
			return false
		}
		array = append(appendComma(array), edit.Encode(name.Node, *entry.Key)...)
	}
	if len(array) > 1 {
		parent.Leaves.merge(name, string(array)+"]")
	}
	return true
}

// member converts a container or a list.
func (c converter) member(from, parent *nodeRef, name child, only path.Path) {
	if name.is(schema.AnyData) {
		if json := c.source.render(from); parent.Leaves.size()+len(json) < maxRowBytes/2 {
			parent.Leaves.merge(name, string(json))
			return
		}
	}
	if name.is(schema.LeafList) && from.List && c.leafListRows(from, parent, name) {
		return
	}
	to := c.tree.member(parent, name)
	if to.inSchema == nil && to.node != nil && to.List != from.List {
		// Two spellings of one module have named a list and a container. Neither may replace the other.
		to = c.load(parent.key+url.QueryEscape(from.name)+":"+url.QueryEscape(from.module)+"+/", from.name, from.module)
	}
	if to.inSchema == nil && to.node == nil {
		to.node = &node{Module: name.Module, List: from.List, Keys: from.Keys, KeySchemes: from.KeySchemes, Serial: from.Serial}
		c.save(to)
	} else if to.inSchema != nil {
		c.ensure(parent, to, name, name.is(schema.List))
	}
	switch {
	case !from.List && !to.List:
		c.node(from, to, only)
	case !from.List: // One entry was written as an object.
		c.node(from, c.exactEntryFor(from, from, to), only)
	default:
		for entry := range c.inOrder(from, to.Ordered) {
			switch {
			case !to.List: // A container was written in an array.
				c.node(entry, to, only)
			case to.Exact:
				c.node(entry, c.exactEntryFor(from, entry, to), only)
			default:
				c.node(entry, c.guessedEntryFor(from, entry, to), only)
			}
		}
	}
}

// inOrder yields a list's entries. If their order is needed and wasn't kept, it is that of the arrays in which they
// came, and then come those that only targets have named.
func (c converter) inOrder(list *nodeRef, needed bool) iter.Seq[*nodeRef] {
	if list.Ordered || !needed {
		return c.source.entries(list)
	}
	return func(yield func(*nodeRef) bool) {
		index, count := &c.source.searched, 0
		prefix := digest(list.key)
		for at := range c.source.entries(list) {
			count++
			index.Set(fmt.Sprintf("%s%016x%016x", prefix, cmp.Or(at.Serial, math.MaxInt), count), []byte(segment(list, at)))
		}
		for key, own := index.Seek(prefix, prefix); own != nil && yield(c.source.entryAt(list, string(own))); {
			key, own = index.Seek(key+"\x00", prefix)
		}
	}
}

// exactEntryFor finds or makes the new entry for an old one. One that lacks its keys is kept, though no keys name it.
func (c converter) exactEntryFor(fromList, from, list *nodeRef) *nodeRef {
	var named []path.Key
	for _, one := range from.Leaves {
		if list.hasKey(c.child(list, one.module, one.name)) && one.value != "null" && (!nests(one.value) || edit.IsEmpty(one.value)) {
			named = append(named, path.Key{Name: one.name, Value: text(one.value)})
		}
	}
	if fromList.List && !fromList.Exact {
		named = append(named, edit.NameKeys(positionalKeys(fromList, from), list.Keys)...)
	}
	if keys := allKeys(list.inSchema.Keys, named); keys != nil && len(list.key)+len(exactID(list.inSchema, keys)) < maxKeyBytes {
		return c.entryWithKeys(list, keys)
	}
	at := c.appendEntry(list)
	at.Key = from.Key
	for _, key := range named {
		if key.Name != "" && from.Leaves.index("", key.Name) < 0 {
			at.Leaves = append(at.Leaves, leaf{name: key.Name, value: quote(key.Value)})
		}
	}
	return at
}

// positionalKeys returns the keys of the target that made an entry, if it didn't name them. Only the segment has them.
func positionalKeys(list, entry *nodeRef) (keys []path.Key) {
	values, _, _ := strings.Cut(segment(list, entry), ";")
	if values[0] != '=' || entry.Key == nil && !strings.Contains(values, ",") {
		return nil
	}
	for escaped := range strings.SplitSeq(values[1:], ",") {
		value, _ := url.QueryUnescape(escaped) // we escaped it
		keys = append(keys, path.Key{Value: value})
	}
	for _, scheme := range list.KeySchemes {
		if own := entry.Leaves.named(strings.Split(scheme, ",")); own != nil && entryID(own) == values && entry.Key == nil {
			return nil
		}
	}
	return keys
}

// guessedEntryFor makes the entry for an old one in a list that the schema lacks. The list remembers the keys that an
// earlier schema gave it.
func (c converter) guessedEntryFor(fromList, from, list *nodeRef) *nodeRef {
	own, serial := segment(fromList, from), from.Serial
	if fromList.Exact {
		if keys := from.Leaves.own(fromList.Keys).named(fromList.Keys); keys != nil && len(list.key)+len(entryID(keys)) < maxKeyBytes {
			own = entryID(keys)
			c.recordKeyScheme(list, keyScheme(keys))
		} else {
			own = contentID(jsontree.View(c.source.render(from)))
			c.recordKeyScheme(list, byContent)
		}
		if fromList.Ordered {
			list.Serial++
			serial = list.Serial
			c.save(list)
		}
	}
	at := c.entryAt(list, own)
	for n := max(2, serial); at.node != nil; n++ {
		at = c.entryAt(list, nth(own, n))
	}
	at.node = &node{Key: from.Key, Serial: serial}
	return at
}
