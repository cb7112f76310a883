package tree

import (
	"fmt"
	"regexp"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// EditReader reads an event's edits as Apply takes them. The zero value works.
type EditReader struct {
	// embedded indexes the JSON in the current edit's string. The event would keep an index for each of its edits.
	embedded jsontree.Tree
}

// nesting is how a string starts that sets out to hold an object or an array.
var nesting = regexp.MustCompile(`^\s*(\{|\[\s*["{\[])`)

// Read gives edit i of an event, or why it can't be applied. The edit is valid until the next Read.
func (r *EditReader) Read(event *notification.Event, i int) (Edit, error) {
	written, body := &event.Edits()[i], event.Body()
	edit := Edit{Operation: written.Operation, Target: written.Target, Value: jsontree.None}
	edit.Where, edit.Point = placement(body, written.Node)
	if written.Deletes() || written.ValueNode == jsontree.None || body.Text(written.ValueNode) == "null" {
		return edit, nil
	}
	if edit.Tree, edit.Value = body, written.ValueNode; body.Kind(edit.Value) != jsontree.String {
		return edit, nil
	}
	text := body.Text(edit.Value)
	if err := r.embedded.Parse(text); err == nil && r.embedded.Nests(jsontree.Root) {
		edit.Quoted, edit.QuotedValue = body, edit.Value
		edit.Tree, edit.Value = &r.embedded, jsontree.Root
	} else if err != nil && nesting.MatchString(text) {
		return edit, fmt.Errorf("the string in the edit's value is %w", err)
	}
	return edit, nil // Any other string is a leaf's value.
}

// placement reads an edit's "where" and "point".
func placement(body *jsontree.Tree, edit jsontree.Node) (where, point string) {
	if body.Kind(edit) != jsontree.Object {
		return "", ""
	}
	for member := body.First(edit); member != jsontree.None; member = body.Next(member) {
		if body.Kind(member) != jsontree.String {
			continue
		}
		switch _, name := path.SplitName(body.Name(member)); name {
		case "where":
			where = body.Text(member)
		case "point":
			point = body.Text(member)
		}
	}
	return where, point
}
