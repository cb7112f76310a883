package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
)

// copies has the devices of the synced workload as they truly are, and as each client holds them after applying its topic.
type copies struct {
	workload *Workload
	truth    []changed // by cm-handle
	held     map[holding]changed
	// due is how many snapshots the clients must get in all.
	due int
	// byPath finds a leaf by the path that a client is sent, without white space.
	byPath map[string]leaf
}

// changed is a tree, given by the leaves that differ from those that its device started with.
type changed map[leaf]uint32

type holding struct{ client, handle int }

func (w *Workload) newCopies() *copies {
	c := &copies{workload: w, truth: make([]changed, len(w.subscribers)), held: map[holding]changed{}, byPath: map[string]leaf{}}
	for handle := range c.truth {
		c.truth[handle] = changed{}
		for range w.subscribers[handle].all() {
			c.due++
		}
	}
	for at := range leaf(leaves) {
		c.byPath[at.path()] = at
	}
	return c
}

func (l leaf) path() string {
	names := &branches[l.branch()]
	return fmt.Sprintf(`["ran-network:ran-network","NearRTRIC",{"id":"1"},%q,{"id":"1"},%q,{"id":"%d"},"attributes",%q]`,
		names.function, names.list, l.entry(), l.name())
}

// happen applies an event to the truth.
func (c *copies) happen(number int) {
	for _, one := range c.workload.changesOf(number) {
		c.truth[c.workload.handleOf(number)][one.leaf] = one.value
	}
}

// replace takes a snapshot. It reports false unless that has a whole tree, and nothing after it.
func (c *copies) replace(at holding, record []byte) bool {
	_, text, _ := bytes.Cut(record, []byte(`"path":[],"value":`))
	values, rest, ok := c.workload.layout.read(text)
	tree := changed{}
	for l, value := range values {
		if value != c.workload.firstValue(at.handle, leaf(l)) {
			tree[leaf(l)] = value
		}
	}
	c.held[at] = tree
	return ok && len(bytes.Trim(rest, "]}")) == 0
}

// patch is what a synced client reads of a record.
type patch struct {
	Data struct {
		Update struct {
			Changes struct {
				Patch struct {
					Edit []struct {
						Operation   string
						Path, Value json.RawMessage
					}
				} `json:"ietf-yang-patch:yang-patch"`
			} `json:"datastore-changes"`
		} `json:"push-change-update"`
	}
}

// apply takes the record of an event. It reports false unless that follows a snapshot, and has just the event's changes.
func (c *copies) apply(at holding, number int, record []byte) bool {
	var read patch
	tree := c.held[at]
	if json.Unmarshal(record, &read) != nil || tree == nil {
		return false
	}
	var got [len(branches)]change
	edits := read.Data.Update.Changes.Patch.Edit
	for _, edit := range edits {
		l, known := c.byPath[string(edit.Path)]
		one := change{l, lastNumberIn(edit.Value)}
		if !known || edit.Operation != "replace" || !bytes.Equal(edit.Value, append(one.appendMember([]byte{'{'}), '}')) {
			return false
		}
		tree[l], got[l.branch()] = one.value, one
	}
	return len(edits) == len(got) && got == c.workload.changesOf(number)
}

func lastNumberIn(text []byte) (number uint32) {
	text = bytes.TrimRight(text, `"}`)
	for _, digit := range text[bytes.LastIndexAny(text, ":-")+1:] {
		number = 10*number + uint32(digit-'0')
	}
	return number
}

// wrong counts the copies that differ from the truth.
func (c *copies) wrong() (count int) {
	for at, tree := range c.held {
		if !maps.Equal(tree, c.truth[at.handle]) {
			count++
		}
	}
	return count
}
