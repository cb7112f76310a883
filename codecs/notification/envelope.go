package notification

import (
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// layer is an object on the way from the record's value to its edit list.
type layer uint8

const (
	noLayer layer = iota
	wrapper       // the value itself, "data", a "notification", or an envelope's "contents"
	envelope
	update
	changes
	patch
	editList
	base64Data
)

// inside returns the layer that a member of this one leads to. name has no module.
func (l layer) inside(name string, kind jsontree.Kind) layer {
	switch {
	case l == patch && name == "edit" && kind == jsontree.Array:
		return editList
	case l == wrapper && name == "data_base64" && kind == jsontree.String:
		return base64Data
	case kind != jsontree.Object:
		return noLayer
	case l == wrapper && (name == "data" || name == "notification"), l == envelope && name == "contents":
		return wrapper
	case l == wrapper && name == "envelope":
		return envelope
	case l == wrapper && name == "push-change-update":
		return update
	case l == update && name == "datastore-changes":
		return changes
	case l == changes && name == "yang-patch":
		return patch
	}
	return noLayer
}

func (l layer) expects() string {
	switch l {
	case envelope:
		return `"contents" object`
	case update:
		return `"datastore-changes" object`
	case changes:
		return `"yang-patch" object`
	case patch:
		return `"edit" array`
	default:
		return `"push-change-update" object`
	}
}

// findEdits returns the edit list, as a node of Body.
func (e *Event) findEdits() (n jsontree.Node, err error) {
	for l := wrapper; l != editList; {
		if l == base64Data {
			if err := e.decodeBody(n); err != nil {
				return n, err
			}
			l, n = wrapper, jsontree.Root
		}
		if l, n, err = l.enter(e.Body(), n); err != nil {
			return n, err
		}
	}
	return n, nil
}

// enter finds the member of object that leads towards the edit list. A second such member is an error, because its
// edits would reach clients without being filtered.
func (l layer) enter(t *jsontree.Tree, object jsontree.Node) (next layer, found jsontree.Node, err error) {
	if t.Kind(object) != jsontree.Object {
		return noLayer, found, errors.New("the value has no edit list: it is not a JSON object")
	}
	for n := t.First(object); n != jsontree.None; n = t.Next(n) {
		_, name := path.SplitName(t.Name(n))
		inner := l.inside(name, t.Kind(n))
		if inner == noLayer {
			continue
		}
		if next != noLayer {
			return noLayer, found, fmt.Errorf("the value is ambiguous: both %.60q and %.60q may hold its edits", t.Name(found), t.Name(n))
		}
		next, found = inner, n
	}
	if next == noLayer {
		return noLayer, found, fmt.Errorf("the value has no edit list: found no %s", l.expects())
	}
	return next, found, nil
}

func (e *Event) decodeBody(member jsontree.Node) (err error) {
	if e.encoded != jsontree.None {
		return errors.New("data_base64 holds another data_base64")
	}
	e.cut = append(e.cut[:0], e.outer.Text(member)...)
	if e.decoded, err = base64.StdEncoding.AppendDecode(e.decoded[:0], e.cut); err != nil {
		return fmt.Errorf("data_base64 can't be decoded: %w", err)
	}
	if err := e.inner.Parse(jsontree.View(e.decoded)); err != nil {
		return fmt.Errorf("the content of data_base64 is %w", err)
	}
	e.encoded = member
	return nil
}
