package main

import (
	"fmt"
	"slices"
	"strings"
)

const moduleSetTag = "lab"

// hasSchema reports whether a device has the module. Only those get the edits that need one.
func hasSchema(handle int) bool { return handle < firstDevices && handle%3 != 1 }

// topName is that of a device's top node in what cmrelay writes.
func topName(handle int) string {
	if hasSchema(handle) {
		return "lab:p"
	}
	return "p"
}

// module gives each branch the nodes that a client can't keep right from a device's own edits without the schema.
func module() string {
	var slots, branches strings.Builder
	for slot := range slotCount {
		fmt.Fprintf(&slots, "leaf %s { type int32; }\n", leafName(0, slot))
	}
	for b := range branchCount {
		fmt.Fprintf(&branches, "container %s { leaf %s { type int32; } uses branch; }\n", branchName(b), leafName(b, ownLeaf))
	}
	return fmt.Sprintf(`module lab {
		yang-version 1.1; namespace "urn:lab"; prefix lab;
		grouping branch {
			%s
			leaf text { type string; }
			list step { key id; ordered-by user; leaf id { type int32; } leaf note { type int32; } leaf cost { type int32; } }
			choice medium { leaf wire { type int32; } container radio { leaf band { type int32; } } }
			leaf-list tag { ordered-by user; type int32; }
			list log { config false; leaf at { type int32; } }
		}
		container p { %s }
	}`, &slots, &branches)
}

// A facet is a piece of a branch that a filter can take. The last is all that the others leave, and has no filter of its own.
const (
	ownFacet = iota
	noteFacet
	wireFacet
	tagFacet
	logFacet
	restFacet

	allFacets set = 1<<(restFacet+1) - 1
)

func facetPath(branch, facet int) string {
	return [...]string{leafName(branch, ownLeaf), "step/note", "wire", "tag", "log"}[facet]
}

func (p part) filters() []string {
	return p.spell(func(c conditional) []string { return []string{c.filter()} })
}

// spell lists the filters, with the conditional ones in some form.
func (p part) spell(form func(conditional) []string) (filters []string) {
	for b, facets := range p {
		for _, c := range conditionalsIn(b, facets) {
			filters = append(filters, form(c)...)
		}
		if facets &= allFacets; facets == allFacets {
			filters = append(filters, "/p/"+branchName(b))
			continue
		}
		for facet := range facets.members() {
			filters = append(filters, "/p/"+branchName(b)+"/"+facetPath(b, facet))
		}
	}
	return filters
}

func cutToFacets(members object, branch int, facets set) object {
	if facets == allFacets {
		return members
	}
	cut := object{}
	for facet := range (facets &^ setOf(noteFacet)).members() {
		if value, has := members[facetPath(branch, facet)]; has {
			cut[facetPath(branch, facet)] = value
		}
	}
	for _, entry := range listOf(members, "step") {
		if step := entry.(object); facets.has(noteFacet) && step["note"] != nil {
			setList(cut, "step", append(listOf(cut, "step"), object{"id": step["id"], "note": step["note"]}))
		}
	}
	return cut
}

// listOf gives a copy of a list or a leaf-list.
func listOf(members object, name string) []any {
	list, _ := members[name].([]any)
	return slices.Clone(list)
}

func setList(members object, name string, list []any) {
	if members[name] = list; len(list) == 0 {
		delete(members, name)
	}
}
