package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Each branch has a leaf that every event sets, and slots of which an event sets one and may delete another.
// A slot keeps its value for many seconds, so a change that a mirror has missed stays visible.
const (
	slotCount = 32
	// ownLeaf is the number of the leaf that every event sets. The slots have those below it.
	ownLeaf = slotCount

	// A leaf's value is an event's id, or one of these.
	loaded = -1
	absent = -2
)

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

// effect is the value that the event leaves in a leaf, if it writes that.
func (e event) effect(branch, leaf int) (value int, writes bool) {
	deleted, deletes := e.deletedSlot()
	if leaf == ownLeaf || leaf == e.setSlot() {
		return e.id, e.branches.has(branch)
	}
	return absent, e.branches.has(branch) && (e.replaces(branch) || deletes && leaf == deleted)
}

// firstTree is every device's data before the first event.
func firstTree() string {
	var branches []string
	for branch := range branchCount {
		var leaves []string
		for leaf := range ownLeaf + 1 {
			leaves = append(leaves, fmt.Sprintf("%q:%d", leafName(branch, leaf), loaded))
		}
		branches = append(branches, fmt.Sprintf(`"c%d":{%s}`, branch, strings.Join(leaves, ",")))
	}
	return `{"p":{` + strings.Join(branches, ",") + `}}`
}

// tree has a device's values by branch and leaf, such as "c1" and "s7".
type tree map[string]map[string]int

// parseTree fails for anything but branches of numbers.
func parseTree(text []byte) (tree, error) {
	var root struct{ P tree }
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&root)
	return root.P, err
}
