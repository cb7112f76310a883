package edit

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// This file reads the targets that start with the device's alternate id, or with a tail of it.

// findTail sets the edit's Tail.
func (r *Reader) findTail(e *Edit, target string) {
	first := &e.Target[0]
	if !strings.Contains(r.device.AlternateID, first.Name) { // Most events never need the alternate id's steps.
		return
	}
	if r.fdn == nil {
		r.idParser.Reset()
		r.fdn = fdn.ParseWith(&r.idParser, r.device.AlternateID)
	}
	if e.Tail = r.fdn.Tail(e.Target); e.Tail > 0 || len(first.Keys) < 2 || !strings.Contains(first.Keys[1].Value, "=") {
		return
	}
	// Its commas may be those of a distinguished name.
	r.parser.Forget()
	if steps, err := r.parser.Parse(fdn.Respell(target)); r.fdn.Repeats(steps) {
		e.Target, e.TargetErr, e.SharedSteps, e.Tail = steps, err, 0, r.fdn.Tail(steps)
	}
	r.parser.Forget()
}

// MayStartAt reports whether the device's data may start after some steps of the tail of edit i, for a reader that
// doesn't have that data. It is sure if the schema has such a top node.
func (r *Reader) MayStartAt(e *Edit, i, skipped int) (may, sure bool) {
	root := e.Nodes[0].Node
	if skipped == len(e.Target) {
		return e.TargetErr == nil && r.holdsTopNodes(e, i), root != nil
	}
	step, node := &e.Target[skipped], e.Nodes[skipped+1].Node
	// A filter that starts with such a name is a path in the network, and would take this node for another.
	if step.Name == r.fdn[0].Name || skipped == e.Tail && slices.ContainsFunc(r.fdn, func(own path.Step) bool { return own.Name == step.Name }) {
		return false, false
	}
	if node == nil {
		return e.Nodes[skipped].Node == nil, root != nil && root.Has(step.Name)
	}
	may = slices.Contains(root.Named(step.Name), node)
	return may, may
}

// holdsTopNodes reports whether the schema lets a target that is the device itself stand for the root: it has no node
// there, or edit i's value fits the root better.
func (r *Reader) holdsTopNodes(e *Edit, i int) bool {
	own := e.Node().Node
	if own == nil {
		return true
	}
	asOwn := r.valueMisfits(e, i, own)
	return asOwn > 0 && r.valueMisfits(e, i, e.Nodes[0].Node) <= asOwn
}

// start counts the steps of the alternate id that lie above the device's data. The tree knows best, and then the schema.
func (e *Full) start(data Data) int {
	id, written := path.Path(e.reader.fdn), len(e.reader.fdn)-e.Tail
	for above := range id {
		if data(id[above : above+1]) {
			return above
		}
	}
	// The tree may have the list, though not that entry, or else the step after the tail.
	for skipped, step := range e.Target[:min(e.Tail+1, len(e.Target))] {
		if data(path.Path{{Name: step.Name}}) {
			return written + skipped
		}
	}
	root, isEmpty := e.Nodes[0].Node, !data(nil)
	if root == nil && isEmpty { // Nothing speaks against the target yet.
		return written
	}
	// The schema may have a way through the tail, and on to what follows it.
	leadsOn := e.Tail == len(e.Target) && !e.reader.holdsTopNodes(&e.Edit, e.number)
	if e.Tail < len(e.Target) {
		next := e.Nodes[e.Tail+1]
		leadsOn = next.Parent != root && (next.Node != nil || isEmpty)
	}
	for skipped := e.Tail - 1; leadsOn && skipped >= 0; skipped-- {
		if at := e.Nodes[skipped+1]; at.Node != nil && at.Parent == root {
			return written + skipped
		}
	}
	return len(id)
}

// fromTop makes a path that starts with a tail start where the device's data does.
func (e *Full) fromTop(steps path.Path) path.Path {
	id := path.Path(e.reader.fdn)
	tail := e.reader.fdn.Tail(steps)
	switch written := len(id) - tail; {
	case tail == 0 || !e.moved:
		return steps
	case e.above >= written:
		return steps[e.above-written:]
	default:
		return slices.Concat(id[e.above:written], steps)
	}
}
