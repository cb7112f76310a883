package notification

import (
	"fmt"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// keptTrees is how many trees for string values an Event keeps from one Scan to the next.
const keptTrees = 64

// Value returns the JSON of edit i's value: a node of Body or, for a string, the root of the JSON that it holds.
// The node is None if the value is absent, null or the empty string. A string is read once, when first asked for.
func (e *Event) Value(i int) (*jsontree.Tree, jsontree.Node, error) {
	edit, body := &e.edits[i], e.Body()
	n := edit.ValueNode
	if n == jsontree.None || body.Kind(n) == jsontree.Null || body.Raw(n) == `""` {
		return body, jsontree.None, nil
	}
	if body.Kind(n) != jsontree.String {
		return body, n, nil
	}
	if edit.embedded == nil {
		if e.embeddedUsed == len(e.embedded) {
			e.embedded = append(e.embedded, new(jsontree.Tree))
		}
		edit.embedded = e.embedded[e.embeddedUsed]
		e.embeddedUsed++
		if err := edit.embedded.Parse(body.Text(n)); err != nil {
			edit.embeddedErr = fmt.Errorf("the string in the edit's value is %w", err)
		}
	}
	if edit.embeddedErr != nil || edit.embedded.Kind(jsontree.Root) == jsontree.Null {
		return body, jsontree.None, edit.embeddedErr
	}
	return edit.embedded, jsontree.Root, nil
}
