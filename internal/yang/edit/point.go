package edit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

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
	if e.reader == nil {
		return "", nil, nil
	}
	written, text := e.reader.event.Placement(e.number)
	switch where = strings.ToLower(written); where {
	case "":
		if e.Operation == Move {
			where = Last
		}
		return where, nil, nil
	case First, Last:
		return where, nil, nil
	case Before, After:
		if point, err = e.parsePoint(text); err != nil {
			return "", nil, fmt.Errorf("the edit's point: %w", err)
		}
		return where, e.fromTarget(e.fromTop(point)), nil
	}
	return "", nil, fmt.Errorf("the edit's where, %.40q, is unknown", written)
}

// ReadPoint reads the point of edit i, whose target is in e, as the target of a delete. Whoever would hear of that may
// know of the entry. It reports whether there is a point that can be read.
func (r *Reader) ReadPoint(point, e *Edit, i int) bool {
	_, text := r.event.Placement(i)
	steps, err := e.parsePoint(text)
	if err != nil || len(steps) == 0 || steps[len(steps)-1].Name != e.LastStep().Name {
		return false
	}
	*point = Edit{Operation: Delete, Target: e.fromTarget(steps)}
	point.Tail = r.fdn.Tail(point.Target)
	r.findNodes(point, noValue, (*schema.Node).Child)
	r.parser.Forget()
	return true
}

func (e *Edit) parsePoint(text string) (path.Path, error) {
	target := e.LastStep()
	if strings.HasPrefix(text, "[") { // It is just the predicate.
		text = target.Name + text
	}
	point, repeated, err := path.ParsePoint(text)
	if err != nil {
		return nil, err
	}
	list := e.Node().Node
	for i, key := range repeated {
		own, found := target.Key(key.Name)
		if target.Positional() && i < len(target.Keys) {
			own, found = target.Keys[i].Value, true
		}
		if !found || Canonical(list, key.Name, own) != Canonical(list, key.Name, key.Value) {
			return nil, errors.New("it gives a key twice, and the first is not the target's")
		}
	}
	return point, nil
}

// fromTarget completes a point that is shorter than the target. It starts at the resource that the patch was sent to.
func (e *Edit) fromTarget(point path.Path) path.Path {
	if missing := len(e.Target) - len(point); missing > 0 && len(point) > 0 {
		return slices.Concat(e.Target[:missing], point)
	}
	return point
}
