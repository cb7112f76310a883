// Package notification finds the edits in a YANG push notification, and writes it again without some of its parts.
// It never encodes a notification anew: what is kept stays byte for byte.
package notification

import (
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

const maxEdits = 100_000

var errTooManyEdits = fmt.Errorf("the value has more than the limit of %d edits", maxEdits)

// Event is one scanned notification. The zero value works, and Scan reuses its memory.
// All that it returns is valid until the next Scan, and as long as the scanned bytes don't change.
type Event struct {
	// Cached is set for a record that the cache may have written, which can nest deeper than a device's.
	Cached bool

	raw    []byte
	outer  jsontree.Tree
	edits  []Edit
	update jsontree.Node // the push-change-update or push-update, in Body, or None
	// interrupted is set if the event says that the device's subscription has stopped.
	interrupted bool

	// patches has the event's own patch, and then those that OpenPatches has found in values. targets has their edits'.
	patches []Patch
	targets []byte
	// hasPoints and hasComments are about all patches and edits.
	hasPoints, hasComments, opened bool

	// A structured CloudEvent may hold its body in data_base64.
	encoded jsontree.Node // that member of outer, or None
	decoded []byte
	inner   jsontree.Tree
	cut     []byte

	// embedded holds the parsed JSON of edit values that are strings. The first embeddedUsed trees belong to this
	// event, and the rest are kept for reuse.
	embedded     []*jsontree.Tree
	embeddedUsed int
}

// Edit is one change to a device's data.
type Edit struct {
	Operation string // as written
	Target    string
	// Tree is the event's Body, unless the edit is of a patch in a string.
	Tree *jsontree.Tree
	// Node is the edit in Tree. ValueNode is its value there, or None. For a push-update, both are its contents.
	Node, ValueNode jsontree.Node

	embedded    *jsontree.Tree
	embeddedErr error
	// patchErr says why the YANG patch in its value can't be read.
	patchErr error
}

// IsPushUpdate reports whether the edit stands for the contents of a push-update.
func (e *Edit) IsPushUpdate() bool { return e.Operation != "" && e.Node == e.ValueNode }

// Deletes reports whether the edit drops its target.
func (e *Edit) Deletes() bool {
	return strings.EqualFold(e.Operation, "delete") || strings.EqualFold(e.Operation, "remove")
}

// Scan reads a record's value, and never changes it. An error says why the record is unreadable.
func (e *Event) Scan(value []byte) error {
	if len(e.embedded) > keptTrees {
		clear(e.embedded[keptTrees:])
		e.embedded = e.embedded[:keptTrees]
	}
	e.raw, e.edits, e.encoded, e.embeddedUsed = value, e.edits[:0], jsontree.None, 0
	e.update, e.patches, e.targets = jsontree.None, e.patches[:0], e.targets[:0]
	e.interrupted, e.hasPoints, e.hasComments, e.opened = false, false, false, false
	err := e.scan()
	if err != nil {
		e.edits = e.edits[:0]
	}
	return err
}

func (e *Event) scan() error {
	if e.raw == nil {
		return errors.New("the value is null")
	}
	e.outer.Cached = e.Cached
	if err := e.outer.Parse(jsontree.View(e.raw)); err != nil {
		return fmt.Errorf("the value is %w", err)
	}
	found, list, err := e.findEdits()
	if err != nil || found == noLayer {
		return err
	}
	body := e.Body()
	if found == contents {
		// A push-update has only what its own subscription selects, so it can't replace the rest.
		e.edits = append(e.edits, Edit{Operation: "merge", Target: "/", Tree: body, Node: list, ValueNode: list})
		e.patches = append(e.patches, Patch{Tree: body, Node: jsontree.None, End: 1})
		return nil
	}
	e.edits, err = e.appendEdits(e.edits, body, list)
	e.patches = append(e.patches, Patch{Tree: body, Node: body.Parent(list), End: len(e.edits)})
	return err
}

// appendEdits reads a patch's edit list.
func (e *Event) appendEdits(edits []Edit, t *jsontree.Tree, list jsontree.Node) ([]Edit, error) {
	for n := t.First(t.Parent(list)); n != jsontree.None; n = t.Next(n) {
		e.hasComments = e.hasComments || IsMember(t, n, "comment")
	}
	for n := t.First(list); n != jsontree.None; n = t.Next(n) {
		if len(edits) == maxEdits {
			return edits, errTooManyEdits
		}
		edits = append(edits, Edit{Tree: t, Node: n, ValueNode: jsontree.None})
		if err := edits[len(edits)-1].read(e); err != nil {
			return edits, fmt.Errorf("edit %d %w", len(edits), err)
		}
	}
	return edits, nil
}

// IsMember reports whether an object's member has a name, whatever its module.
func IsMember(t *jsontree.Tree, member jsontree.Node, name string) bool {
	written := t.Name(member)
	if !strings.HasSuffix(written, name) {
		return false
	}
	_, own := path.SplitName(written)
	return own == name
}

func (e *Edit) read(event *Event) error {
	body := e.Tree
	if body.Kind(e.Node) != jsontree.Object {
		return errors.New("is not an object")
	}
	operation, target := jsontree.None, jsontree.None
	for n := body.First(e.Node); n != jsontree.None; n = body.Next(n) {
		var member *jsontree.Node
		_, name := path.SplitName(body.Name(n))
		switch name {
		case "operation":
			member = &operation
		case "target":
			member = &target
		case "value":
			member = &e.ValueNode
		default:
			event.hasPoints, event.hasComments = event.hasPoints || name == "point", event.hasComments || name == "comment"
			continue
		}
		// JSON parsers disagree on which of two equal names counts, so a client might read the one that wasn't
		// matched.
		if *member != jsontree.None {
			return fmt.Errorf("has %q twice", name)
		}
		*member = n
	}
	if target == jsontree.None || body.Kind(target) != jsontree.String {
		return errors.New(`has no string "target"`)
	}
	if operation == jsontree.None || body.Kind(operation) != jsontree.String {
		return errors.New(`has no string "operation"`)
	}
	e.Operation, e.Target = body.Text(operation), body.Text(target)
	return nil
}

// HasPoints reports whether an edit may have a point.
func (e *Event) HasPoints() bool { return e.hasPoints }

// HasComments reports whether a patch or an edit may have a comment.
func (e *Event) HasComments() bool { return e.hasComments }

// Incomplete reports whether the device says that it has left changes out (RFC 8641, incomplete-update), or will
// (RFC 8639, subscription-terminated and subscription-suspended). It is for an event that Scan could read.
func (e *Event) Incomplete() bool {
	if e.update == jsontree.None {
		return e.interrupted
	}
	body := e.Body()
	for n := body.First(e.update); n != jsontree.None; n = body.Next(n) {
		if _, name := path.SplitName(body.Name(n)); name == "incomplete-update" {
			return body.Raw(n) != "false" && body.Kind(n) != jsontree.Null // Its own spelling is [null].
		}
	}
	return false
}

// Attributes yields those of a structured CloudEvent, and nothing for any other value.
func (e *Event) Attributes() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		outer, structured := &e.outer, false
		for n := outer.First(jsontree.Root); n != jsontree.None; n = outer.Next(n) {
			structured = structured || outer.Name(n) == "specversion"
		}
		for n := outer.First(jsontree.Root); structured && n != jsontree.None; n = outer.Next(n) {
			if name := outer.Name(n); name != "data_base64" && !outer.Nests(n) && outer.Kind(n) != jsontree.Null && !yield(name, outer.Text(n)) {
				return
			}
		}
	}
}

// Bytes returns the scanned value.
func (e *Event) Bytes() []byte { return e.raw }

// Edits returns the edits, in order.
func (e *Event) Edits() []Edit { return e.edits }

// Body returns the JSON that holds the edits.
func (e *Event) Body() *jsontree.Tree {
	if e.encoded != jsontree.None {
		return &e.inner
	}
	return &e.outer
}

// AppendWithout appends the scanned value less some spans of its Body, which must be in order.
func (e *Event) AppendWithout(dst []byte, spans []jsontree.Span) []byte {
	if e.encoded == jsontree.None {
		return e.outer.AppendWithout(dst, jsontree.Span{End: int32(len(e.raw))}, spans)
	}
	e.cut = e.inner.AppendWithout(e.cut[:0], jsontree.Span{End: int32(len(e.decoded))}, spans)
	quoted := e.outer.Span(e.encoded)
	dst = append(dst, e.raw[:quoted.Start+1]...)
	dst = base64.StdEncoding.AppendEncode(dst, e.cut)
	return append(dst, e.raw[quoted.End-1:]...)
}
