package notification

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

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
	telemetry // an ietf-telemetry-message:message
	pushUpdate
	contents // a push-update's data
	// These are RFC 8639's state notifications, which have no edits. After an interruption, changes go unreported.
	stateChange
	interruption
)

// inside returns the layer that a member of this one leads to.
func (l layer) inside(member string, kind jsontree.Kind) layer {
	_, name := path.SplitName(member)
	switch {
	case l == patch && name == "edit" && kind == jsontree.Array:
		return editList
	case l == wrapper && name == "data_base64" && kind == jsontree.String:
		return base64Data
	case kind != jsontree.Object:
		return noLayer
	case l == wrapper && (name == "data" || name == "notification"), l == telemetry && name == "payload",
		l == envelope && (name == "contents" || name == "notification-contents"):
		return wrapper
	case l == wrapper && member == "ietf-telemetry-message:message": // Without its module, the name is too common.
		return telemetry
	case l == wrapper && name == "push-update":
		return pushUpdate
	case l == pushUpdate && name == "datastore-contents":
		return contents
	case l == wrapper && (name == "subscription-terminated" || name == "subscription-suspended"):
		return interruption
	case l == wrapper && (name == "subscription-started" || name == "subscription-modified" || name == "subscription-resumed" ||
		name == "subscription-completed" || name == "replay-completed"):
		return stateChange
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
	case telemetry:
		return `"payload" object`
	case pushUpdate:
		return `"datastore-contents" object`
	default:
		return `"push-change-update" or "push-update" object`
	}
}

// mayBeEmpty reports whether this layer may lack the member that leads on. It may not have one of another kind
// or a similar name, because changes that it holds would be dropped without a word.
func (l layer) mayBeEmpty(t *jsontree.Tree, object jsontree.Node) bool {
	stem := map[layer]string{patch: "edit", pushUpdate: "datastore-contents"}[l]
	for n := t.First(object); n != jsontree.None && stem != ""; n = t.Next(n) {
		if _, name := path.SplitName(t.Name(n)); strings.HasPrefix(name, stem) && t.Kind(n) != jsontree.Null {
			return false
		}
	}
	return stem != ""
}

// findEdits returns a node of Body, which is the editList or a push-update's contents. Without either, the layer is noLayer.
func (e *Event) findEdits() (l layer, n jsontree.Node, err error) {
	for l = wrapper; l != editList && l != contents && l != noLayer; {
		if l == base64Data {
			if err := e.decodeBody(n); err != nil {
				return l, n, err
			}
			l, n = wrapper, jsontree.Root
		}
		if l == update || l == pushUpdate {
			e.update = n
		}
		if l == stateChange || l == interruption {
			e.interrupted = l == interruption
			return noLayer, n, nil
		}
		if l, n, err = l.enter(e.Body(), n); err != nil {
			return l, n, err
		}
	}
	return l, n, nil
}

// enter finds the member of object that leads towards the edit list. A second such member is an error, because its
// edits would reach clients without being filtered.
func (l layer) enter(t *jsontree.Tree, object jsontree.Node) (next layer, found jsontree.Node, err error) {
	if t.Kind(object) != jsontree.Object {
		return noLayer, found, errors.New("the value has no edit list: it is not a JSON object")
	}
	for n := t.First(object); n != jsontree.None; n = t.Next(n) {
		inner := l.inside(t.Name(n), t.Kind(n))
		if inner == noLayer {
			continue
		}
		if next != noLayer {
			return noLayer, found, fmt.Errorf("the value is ambiguous: both %.60q and %.60q may hold its edits", t.Name(found), t.Name(n))
		}
		next, found = inner, n
	}
	if next == noLayer && !l.mayBeEmpty(t, object) {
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
