package edit

import (
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Edit is an edit's operation and target, which is all that most filters need of it.
type Edit struct {
	Operation Operation
	// Target has its keys as they were written. With TargetErr, it has only the steps that could be read.
	Target    path.Path
	TargetErr error
	// Nodes has the root, and then one for each step of Target.
	Nodes []SchemaNode
	// SharedSteps is how many leading steps the previous edit's target has too. They share their Keys.
	SharedSteps int
	// Tail is how many leading steps are the end of the device's alternate id. Its data may start after any of them.
	Tail int
	// unclear is the index in Nodes of a name that may mean several modules' nodes, or 0.
	unclear int
}

// Node returns the target's node.
func (e *Edit) Node() *SchemaNode { return &e.Nodes[len(e.Target)] }

// LastStep returns the target's last step, which for the root has no name.
func (e *Edit) LastStep() path.Step {
	if len(e.Target) == 0 {
		return path.Step{}
	}
	return e.Target[len(e.Target)-1]
}

// IsMountedEntry reports whether the target is a list's entry that the schema lacks, below a mount point. It can hold any node.
func (e *Edit) IsMountedEntry() bool {
	known := slices.IndexFunc(e.Nodes, func(n SchemaNode) bool { return n.Node == nil }) - 1
	return known >= 0 && e.Nodes[known].Node.IsMountPoint() && len(e.LastStep().Keys) > 0
}

// Device is what is known of the device that wrote an event.
type Device struct {
	Model       schema.Model
	AlternateID string
}

// Lookup is [schema.Node.Child], or a cache of that.
type Lookup func(parent *schema.Node, module, name string) *schema.Node

// Reader reads the edits of one event, and reuses its memory.
type Reader struct {
	event  *notification.Event
	device Device
	parser path.Parser
	nodes  []SchemaNode
	last   []SchemaNode // of the target that was read last
	// embedded indexes the JSON in the string of a Full. The event would keep an index for each of its edits.
	embedded jsontree.Tree
	content  Content

	// fdn is the alternate id, once a target has needed it. It is in idParser's memory.
	fdn      fdn.FDN
	idParser path.Parser
}

// Open starts on a scanned event, and takes back the memory of all edits that were read. From then on, the event's
// edits include those of the YANG patches in its values.
func (r *Reader) Open(event *notification.Event, device Device) {
	r.event, r.device, r.fdn = event, device, nil
	event.OpenPatches(r.isLeaf)
	r.reset()
}

func (r *Reader) reset() {
	clear(r.nodes) // They would keep an earlier schema alive.
	r.nodes = append(r.nodes[:0], SchemaNode{Node: r.device.Model.Root()})
	r.last = r.nodes
	r.parser.Reset()
}

func (r *Reader) isLeaf(target string) bool {
	var e Edit
	r.reset()
	r.read(&e, target, noValue, (*schema.Node).Child)
	return e.Node().IsLeaf()
}

// noValue stands for the number of an edit where no value may help to read a path.
const noValue = -1

// ReadTarget fills in edit i.
func (r *Reader) ReadTarget(e *Edit, i int, lookup Lookup) {
	written := &r.event.Edits()[i]
	e.Operation = OperationOf(written.Operation)
	r.read(e, written.Target, i, lookup)
}

func (r *Reader) read(e *Edit, target string, i int, lookup Lookup) {
	e.Target, e.TargetErr = r.parser.Parse(target)
	e.SharedSteps = r.parser.Shared()
	if r.device.AlternateID != "" && len(e.Target) > 0 && len(e.Target[0].Keys) > 0 {
		r.findTail(e, target)
	}
	if origin, root := r.parser.Origin(), r.device.Model.Root(); origin != "" && root != nil && len(e.Target) > 0 && e.Target[0].Module == "" {
		if top := root.Child(origin, e.Target[0].Name); top != nil {
			e.Target[0].Module = top.Module.Name
		}
	}
	r.findNodes(e, i, lookup)
}

// findNodes says where each step of the target lies in the schema.
func (r *Reader) findNodes(e *Edit, i int, lookup Lookup) {
	first := len(r.nodes)
	r.nodes = slices.Grow(r.nodes, 1+len(e.Target))[:first+1+len(e.Target)]
	e.Nodes = r.nodes[first:]
	copy(e.Nodes, r.last[:1+e.SharedSteps])
	for k := e.SharedSteps; k < len(e.Target); k++ {
		step, parent, at := &e.Target[k], &e.Nodes[k], &e.Nodes[k+1]
		if top := &e.Nodes[0]; k <= e.Tail && k > 0 && top.Node != nil && (parent.Node == nil || !parent.Node.Has(step.Name)) && top.Node.Has(step.Name) {
			parent = top // The device's data starts here.
		}
		var child *schema.Node
		switch {
		case parent.Node == nil:
		case k+1 < len(r.last) && step.Module == "" && r.last[k+1].isPlainChild(parent.Node, step.Name):
			child = r.last[k+1].Node // Targets often go on through the same nodes with other keys, which then need no look-up.
		default:
			if child = lookup(parent.Node, step.Module, step.Name); child == nil && IsUnclear(parent.Node, step.Module, step.Name) {
				if child = r.namesake(e, parent.Node, k, i, nil); child == nil {
					e.unclear = k + 1
				}
				r.parser.Forget() // The next target may have the same step, and mean another node.
			}
		}
		if child == nil && step.Module != "" && r.device.Model.NamesNoModule(step.Module) {
			step.Module = ""
		}
		at.SetBelow(parent, step.Module, child)
	}
	r.last = e.Nodes
}

// DeletesKey reports whether the edit deletes a key leaf of a list's entry, which ends the entry. Where no names of
// keys are known, that is a guess.
func (e *Edit) DeletesKey(model schema.Model) (deletes, guessed bool) {
	n := len(e.Target)
	if e.Operation != Delete || n < 2 || e.TargetErr != nil {
		return false, false
	}
	entry, leaf, list := &e.Target[n-2], &e.Target[n-1], e.Nodes[n-1].Node
	switch {
	case len(entry.Keys) == 0 && entry.Position == 0:
		return false, false
	case list != nil:
		return slices.Contains(list.KeyLeaves, e.Nodes[n].Node), false
	case leaf.Module != "" && e.Nodes[n-1].Module != "" && leaf.Module != e.Nodes[n-1].Module: // It is an augmentation.
		return false, false
	}
	if names := model.Keys(nil, e.Nodes[n-1].Module, entry.Name); names != nil {
		return slices.Contains(names, leaf.Name), false
	}
	if _, named := entry.Key(leaf.Name); named || !entry.Positional() {
		return named, false
	}
	return schema.IsLikelyKey(leaf.Name), true
}
