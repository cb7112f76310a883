package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// keyCount is how many steps and tags a branch can have. It is small, so that edits meet.
const keyCount = 4

// reshaping is an edit of the nodes that need the schema, and what it does. Each fits any tree, so none is set aside.
type reshaping struct {
	operation, below, value, where string
	apply                          func(members object)
}

func (e event) reshapes(branch int) bool { return hasSchema(e.handle) && !e.nested.has(branch) }

func (r reshaping) edit(branch int) string {
	edit := harness.Edit(r.operation, "/p/"+branchName(branch)+r.below, r.value)
	if r.where != "" {
		edit = fmt.Sprintf(`%s,"where":%q}`, edit[:len(edit)-1], r.where)
	}
	return edit
}

func (e event) reshaping() reshaping {
	const kinds = 13
	key := float64(e.id / kinds % keyCount) // as encoding/json gives it in a load
	step := fmt.Sprint("/step=", key)
	writeStep := func(operation, leaf, where string) reshaping {
		return reshaping{operation, step, fmt.Sprintf(`{"step":[{"id":%v,%q:%d}]}`, key, leaf, e.id), where, func(members object) {
			placeStep(members, key, where, func(old object) object {
				entry := object{"id": key}
				maps.Copy(entry, old)
				entry[leaf] = e.id
				return entry
			})
		}}
	}
	editStep := func(operation, below, where string, change func(object) object) reshaping {
		return reshaping{operation, step + below, "", where, func(members object) { placeStep(members, key, where, change) }}
	}
	merge := func(value string, apply func(object)) reshaping { return reshaping{"merge", "", value, "", apply} }
	switch e.id % kinds {
	case 0, 1:
		return writeStep("merge", "note", "")
	case 2:
		return writeStep("insert", "cost", "first")
	case 3:
		return editStep("move", "", "first", func(old object) object { return old })
	case 4:
		return editStep("move", "", "last", func(old object) object { return old })
	case 5:
		return editStep("delete", "", "", func(object) object { return nil })
	case 6:
		return editStep("delete", "/note", "", func(old object) object { delete(old, "note"); return old })
	case 7:
		return merge(fmt.Sprintf(`{"wire":%d}`, e.id), func(members object) { members["wire"] = e.id; delete(members, "radio") })
	case 8:
		return merge(fmt.Sprintf(`{"radio":{"band":%d}}`, e.id), func(members object) { members["radio"] = object{"band": e.id}; delete(members, "wire") })
	case 9:
		return merge(fmt.Sprintf(`{"tag":[%v]}`, key), func(members object) {
			if tags := listOf(members, "tag"); !slices.Contains(tags, any(key)) {
				setList(members, "tag", append(tags, key))
			}
		})
	case 10:
		return reshaping{"delete", fmt.Sprint("/tag=", key), "", "", func(members object) {
			setList(members, "tag", slices.DeleteFunc(listOf(members, "tag"), func(tag any) bool { return tag == key }))
		}}
	}
	if key == 0 {
		return reshaping{"delete", "/log", "", "", func(members object) { delete(members, "log") }}
	}
	// An edit that is applied twice shows in this list.
	return merge(fmt.Sprintf(`{"log":[{"at":%d}]}`, e.id), func(members object) {
		setList(members, "log", append(listOf(members, "log"), object{"at": e.id}))
	})
}

// placeStep gives change a copy of an entry, and puts its result in place. For both, nil is no entry.
func placeStep(members object, key float64, where string, change func(object) object) {
	steps := listOf(members, "step")
	var old object
	at := slices.IndexFunc(steps, func(entry any) bool { return entry.(object)["id"] == key })
	if at >= 0 {
		old = maps.Clone(steps[at].(object))
		steps = slices.Delete(steps, at, at+1)
	}
	if where == "first" {
		at = 0
	} else if where == "last" || at < 0 {
		at = len(steps)
	}
	if entry := change(old); entry != nil {
		steps = slices.Insert(steps, at, any(entry))
	}
	setList(members, "step", steps)
}
