package tree

import (
	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// EditReader reads an event's edits as Apply takes them. The zero value works.
type EditReader struct {
	// embedded indexes the JSON in the current edit's string. The event would keep an index for each of its edits.
	embedded jsontree.Tree
}

// Read gives edit i of an event, or why it can't be applied. The edit is valid until the next Read.
func (r *EditReader) Read(event *notification.Event, i int) (edit Edit, err error) {
	written := &event.Edits()[i]
	edit.Operation, edit.Target = written.Operation, written.Target
	edit.Where, edit.Point = event.Placement(i)
	if edit.Tree, edit.Value, err = event.Data(i, &r.embedded); edit.Tree == &r.embedded {
		edit.Quoted, edit.QuotedValue = event.Body(), written.ValueNode
	}
	return edit, err
}
