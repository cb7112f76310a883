package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

// Beside its facets, a part's set for a branch has the branch's conditional filters that the client has. If there are any,
// it also has the facets that the grant hides from them.
const (
	firstConditional = restFacet + 1
	conditionalCount = 18
	firstHidden      = firstConditional + conditionalCount

	allConditionals set = (1<<conditionalCount - 1) << firstConditional
)

// conditional is a filter with a random condition. It tests a branch and takes that or its own leaf, or it tests and
// takes the entries of the branch's list.
type conditional struct {
	differencetest.Condition
	tested, below string
	onEntries     bool
}

// conditionals has each branch's. Seeds choose among them.
var conditionals = sync.OnceValue(func() (all [branchCount][conditionalCount]conditional) {
	rng := rand.New(rand.NewPCG(1, 1))
	// Leaves hold the numbers of events, so whether one contains a digit keeps changing.
	numbers, keys := []any{-1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 900}, []any{0, 1, 2, 3}
	for b := range all {
		inBranch := []differencetest.Tested{{Path: "tag", Values: keys}}
		for _, leaf := range []string{leafName(b, ownLeaf), leafName(b, ownLeaf), leafName(b, 0), leafName(b, 3), "wire", "radio/band"} {
			inBranch = append(inBranch, differencetest.Tested{Path: leaf, Values: numbers})
		}
		inEntry := []differencetest.Tested{{Path: "id", Values: keys}, {Path: "note", Values: numbers}, {Path: "cost", Values: numbers}}
		for n, branch := 0, "/p/"+branchName(b); n < conditionalCount; n += 3 {
			all[b][n] = conditional{differencetest.RandomCondition(rng, inBranch), branch, "", false}
			all[b][n+1] = conditional{differencetest.RandomCondition(rng, inBranch), branch, "/" + leafName(b, ownLeaf), false}
			all[b][n+2] = conditional{differencetest.RandomCondition(rng, inEntry), branch + "/step", "", true}
		}
	}
	return all
})

func conditionalsIn(branch int, facets set) (some []conditional) {
	for n := range (facets & allConditionals >> firstConditional).members() {
		some = append(some, conditionals()[branch][n])
	}
	return some
}

func (c conditional) filter() string { return c.tested + c.Text + c.below }

// askedFor lists what a plugin must send for the filter.
func (c conditional) askedFor() []string {
	filters := []string{c.tested + c.below}
	for i := 0; c.below != "" && i < len(c.Leaves); i++ {
		filters = append(filters, c.tested+"/"+c.Leaves[i])
	}
	return filters
}

// cutWithConditions cuts a branch to the grant, and then tests and cuts what is left.
func cutWithConditions(members object, branch int, facets set) object {
	granted, taken := allFacets&^(facets>>firstHidden), facets&allFacets
	visible := cutToFacets(members, branch, granted)
	var onEntries []conditional
	for _, c := range conditionalsIn(branch, facets) {
		switch {
		case c.onEntries:
			onEntries = append(onEntries, c)
		case !c.Holds(visible):
		case c.below == "":
			taken = allFacets
		default:
			taken |= setOf(ownFacet)
		}
	}
	cut := maps.Clone(cutToFacets(visible, branch, taken))
	var steps []any
	for _, entry := range listOf(visible, "step") {
		if step := entry.(object); slices.ContainsFunc(onEntries, func(c conditional) bool { return c.Holds(step) }) {
			steps = append(steps, step)
		} else {
			steps = append(steps, listOf(cutToFacets(object{"step": []any{step}}, branch, taken), "step")...)
		}
	}
	setList(cut, "step", steps)
	return cut
}

// answers gives the value of each node that a query finds in a branch, by its target.
func (c conditional) answers(handle, branch int, members object) map[string]any {
	found, target := map[string]any{}, "/"+topName(handle)+"/"+branchName(branch)
	switch own := leafName(branch, ownLeaf); {
	case c.onEntries:
		for _, entry := range listOf(members, "step") {
			if c.Holds(entry.(object)) {
				found[fmt.Sprint(target, "/step=", entry.(object)["id"])] = object{"step": []any{entry}}
			}
		}
	case !c.Holds(members):
	case c.below == "":
		found[target] = object{branchName(branch): members}
	default:
		found[target+c.below] = object{own: members[own]}
	}
	return found
}
