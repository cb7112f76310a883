package edit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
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

// Reader reads the edits of one device, and reuses its memory.
type Reader struct {
	parser path.Parser
	nodes  []SchemaNode
	last   []SchemaNode // of the target that was read last
	// embedded indexes the JSON in the string of a Full. The event would keep an index for each of its edits.
	embedded jsontree.Tree
}

// Reset starts on a device, and takes back the memory of all edits that were read.
func (r *Reader) Reset(model schema.Model) {
	clear(r.nodes) // They would keep an earlier schema alive.
	r.nodes = append(r.nodes[:0], SchemaNode{Node: model.Root()})
	r.last = r.nodes
	r.parser.Reset()
}

// ReadTarget fills in an edit. lookup is [schema.Node.Child], or a cache of that.
func (r *Reader) ReadTarget(e *Edit, written *notification.Edit, lookup func(parent *schema.Node, module, name string) *schema.Node) {
	e.Target, e.TargetErr = r.parser.Parse(written.Target)
	e.Operation, e.SharedSteps = OperationOf(written.Operation), r.parser.Shared()
	first := len(r.nodes)
	r.nodes = slices.Grow(r.nodes, 1+len(e.Target))[:first+1+len(e.Target)]
	e.Nodes = r.nodes[first:]
	copy(e.Nodes, r.last[:1+e.SharedSteps])
	for k := e.SharedSteps; k < len(e.Target); k++ {
		switch step, parent, at := &e.Target[k], &e.Nodes[k], &e.Nodes[k+1]; {
		case parent.Node == nil:
			at.SetBelow(parent, step.Module, nil)
		case k+1 < len(r.last) && step.Module == "" && r.last[k+1].isPlainChild(parent.Node, step.Name):
			*at = r.last[k+1] // Targets often go on through the same nodes with other keys, which then need no look-up.
		default:
			at.SetBelow(parent, step.Module, lookup(parent.Node, step.Module, step.Name))
		}
	}
	r.last = e.Nodes
}

// Full is an edit with all that it takes to apply it.
type Full struct {
	Edit
	Written notification.Edit
	Tree    *jsontree.Tree
	Value   jsontree.Node // None if there is none
	// Quoted has the string that held the value, as Written.ValueNode, if one did.
	Quoted *jsontree.Tree

	where, point string
}

// ReadFull resets the reader, and gives edit i of an event, or why its value can't be read.
func (r *Reader) ReadFull(event *notification.Event, i int, model schema.Model) (e Full, err error) {
	e.Written = event.Edits()[i]
	r.Reset(model)
	r.ReadTarget(&e.Edit, &e.Written, (*schema.Node).Child)
	if e.where, e.point = event.Placement(i); e.where == "" && e.Operation == Move {
		e.where = Last
	}
	if e.Tree, e.Value, err = event.Data(i, &r.embedded); e.Tree == &r.embedded {
		e.Quoted = event.Body()
	}
	e.takeWrappersModule()
	return e, err
}

// Load gives a device's whole data as a replace of the root.
func Load(data []byte) (Full, error) {
	e := Full{Edit: Edit{Operation: Replace}, Tree: new(jsontree.Tree), Value: jsontree.Root}
	return e, e.Tree.Parse(jsontree.View(data))
}

// takeWrappersModule lets the wrapper say which node is meant by a name that several modules have.
func (e *Full) takeWrappersModule() {
	at, step := e.Node(), e.LastStep()
	if at.Node != nil || at.Parent == nil || step.Module != "" {
		return
	}
	var c Content
	if e.Unwrap(&c, e.Tree, e.Value, nil); c.Wrapped && len(c.Nodes) > 0 {
		module, _ := path.SplitName(e.Tree.Name(c.Nodes[0]))
		if node := at.Parent.Child(module, step.Name); node != nil {
			e.Target[len(e.Target)-1].Module, at.Node, at.Module = module, node, node.Module.Name
		}
	}
}

// The values of an edit's "where".
const (
	First  = "first"
	Last   = "last"
	Before = "before"
	After  = "after"
)

// Placement says where the edit puts entries in a list or leaf-list that the user orders. where is empty if the edit
// doesn't say, and only Before and After have a point.
func (e *Full) Placement() (where string, point path.Path, err error) {
	switch where = strings.ToLower(e.where); where {
	case "", First, Last:
		return where, nil, nil
	case Before, After:
		if point, err = path.Parse(e.point); err != nil {
			return "", nil, fmt.Errorf("the edit's point: %w", err)
		}
		return where, point, nil
	}
	return "", nil, fmt.Errorf("the edit's where, %.40q, is unknown", e.where)
}
