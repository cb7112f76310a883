package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"unique"
)

// Each branch has a leaf that every event sets, and slots of which an event sets one and may delete another.
const (
	slotCount = 8
	// ownLeaf is the number of the leaf that every event sets. The slots have those below it.
	ownLeaf = slotCount
	// textBytes is the size of a leaf that only loads write. It makes a snapshot too large for one record of a small topic.
	textBytes = 600
)

// object is a container or an entry, as encoding/json decodes it.
type object = map[string]any

func branchName(number int) string { return fmt.Sprint("c", number) }

func leafName(branch, leaf int) string {
	if leaf == ownLeaf {
		return fmt.Sprint("b", branch)
	}
	return fmt.Sprint("s", leaf)
}

func (e event) setSlot() int { return e.id % slotCount }

// deletedSlot is the slot that the event deletes before it sets its own.
func (e event) deletedSlot() (slot int, deletes bool) { return e.id / 5 % slotCount, e.id%5 == 0 }

func (e event) replaces(branch int) bool { return e.id%199 == 0 && !e.nested.has(branch) }

// tree is a device's data at one moment, by branch. Trees share the branches that are the same, so none is ever changed.
type tree [branchCount]*branch

type branch struct {
	members object
	cuts    map[set]text // by facets
}

// after works out what an event does, from its numbers and not from its edits.
func (t tree) after(e event) tree {
	for b := range e.branches.members() {
		members := object{}
		if t[b] != nil && !e.replaces(b) {
			members = maps.Clone(t[b].members)
		}
		if slot, deletes := e.deletedSlot(); deletes {
			delete(members, leafName(b, slot))
		}
		members[leafName(b, ownLeaf)], members[leafName(b, e.setSlot())] = e.id, e.id
		if e.reshapes(b) {
			e.reshaping().apply(members)
		}
		t[b] = &branch{members: members}
	}
	return t
}

// data makes a device's whole data, for a load.
func (rng random) data(withSchema bool) []byte {
	branches := object{}
	for b := range branchCount {
		noise := make([]byte, textBytes)
		for i := range noise {
			noise[i] = byte(rng.Uint32())
		}
		members := object{"text": base64.StdEncoding.EncodeToString(noise)}
		for leaf := range ownLeaf + 1 {
			members[leafName(b, leaf)] = -1 - rng.IntN(2)
		}
		for n := 0; withSchema && n < 10; n++ {
			event{id: rng.IntN(1 << 20)}.reshaping().apply(members)
		}
		branches[branchName(b)] = members
	}
	data, _ := json.Marshal(object{"p": branches}) // Numbers and strings always encode.
	return data
}

// parseTree fails for anything but branches below a top node of that name.
func parseTree(data []byte, top string) (t tree, err error) {
	var root map[string]map[string]object
	if err := json.Unmarshal(data, &root); err != nil {
		return t, err
	}
	branches := root[top]
	if len(branches) > 0 {
		delete(root, top)
	}
	for b := range t {
		if members := branches[branchName(b)]; len(members) > 0 {
			t[b] = &branch{members: members}
			delete(branches, branchName(b))
		}
	}
	if len(root)+len(branches) > 0 {
		return t, fmt.Errorf("it has a node that is empty, or that nobody wrote: %.300s", data)
	}
	return t, nil
}

// text is a branch as JSON with sorted members. The zero value stands for none. Equal texts are stored once.
type text = unique.Handle[string]

// content is what a client holds of a device, or should. No tree and an empty one are the same.
type content [branchCount]text

// contentOf reads a client's copy.
func contentOf(handle int, data []byte) (c content, err error) {
	t, err := parseTree(data, topName(handle))
	for b, branch := range t {
		c[b] = branch.cut(b, allFacets)
	}
	return c, err
}

// part has, for each branch, the facets that a client takes.
type part [branchCount]set

func (p part) with(other part) part {
	for b := range p {
		p[b] |= other[b]
	}
	return p
}

func (p part) within(grant part) part {
	for b := range p {
		if p[b] &= grant[b] | allConditionals; p[b]&allConditionals != 0 {
			p[b] |= (allFacets &^ grant[b]) << firstHidden
		}
	}
	return p
}

func (t tree) cut(p part) (c content) {
	for b, branch := range t {
		c[b] = branch.cut(b, p[b])
	}
	return c
}

func (br *branch) cut(number int, facets set) (cut text) {
	if br == nil || facets == 0 {
		return cut
	}
	cut, known := br.cuts[facets]
	if known {
		return cut
	}
	if members := cutWithConditions(br.members, number, facets); len(members) > 0 {
		encoded, _ := json.Marshal(members) // Numbers and strings always encode.
		cut = unique.Make(string(encoded))
	}
	if br.cuts == nil {
		br.cuts = map[set]text{}
	}
	br.cuts[facets] = cut
	return cut
}

// against describes the first branch that differs from what it should be.
func (c content) against(want content) string {
	show := func(t text) string {
		if t == (text{}) {
			return "nothing"
		}
		var members object
		_ = json.Unmarshal([]byte(t.Value()), &members)
		if long, has := members["text"].(string); has {
			members["text"] = long[:min(6, len(long))]
		}
		short, _ := json.Marshal(members)
		return string(short)
	}
	for b := range c {
		if c[b] != want[b] {
			return fmt.Sprintf("%s has %s, and not %s", branchName(b), show(c[b]), show(want[b]))
		}
	}
	return "it is not the tree of that moment"
}
