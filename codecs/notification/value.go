package notification

import (
	"fmt"
	"regexp"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// keptTrees is how many trees for string values an Event keeps from one Scan to the next.
const keptTrees = 64

// Value returns the JSON of edit i's value: a node of its Tree or, for a string, the root of the JSON that it holds.
// The node is None if the value is absent, null or the empty string. A string is read once, when first asked for.
func (e *Event) Value(i int) (*jsontree.Tree, jsontree.Node, error) { return e.valueOf(&e.edits[i]) }

func (e *Event) valueOf(edit *Edit) (*jsontree.Tree, jsontree.Node, error) {
	body, n := edit.Tree, edit.ValueNode
	if n == jsontree.None || body.Kind(n) == jsontree.Null || body.Raw(n) == `""` || edit.patchErr != nil {
		return body, jsontree.None, edit.patchErr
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

// nesting is how a string starts that sets out to hold an object or an array.
var nesting = regexp.MustCompile(`^\s*(\{|\[\s*["{\[])`)

// Data returns what edit i writes: a node of its Tree or, for a string that holds an object or an array, the root of embedded,
// into which it reads that. Unlike Value, it takes any other string for a leaf's value. The node is None if the edit
// deletes, or its value is absent or null.
func (e *Event) Data(i int, embedded *jsontree.Tree) (*jsontree.Tree, jsontree.Node, error) {
	body, n := e.edits[i].Tree, e.edits[i].ValueNode
	if err := e.edits[i].patchErr; err != nil {
		return body, n, err
	}
	if e.edits[i].Deletes() || n == jsontree.None || body.Text(n) == "null" {
		return nil, jsontree.None, nil
	} else if body.Kind(n) != jsontree.String {
		return body, n, nil
	}
	text := body.Text(n)
	if err := embedded.Parse(text); err == nil && embedded.Nests(jsontree.Root) {
		return embedded, jsontree.Root, nil
	} else if err != nil && nesting.MatchString(text) {
		return body, n, fmt.Errorf("the string in the edit's value is %w", err)
	}
	return body, n, nil
}

// Member returns the node in its Tree of edit i's last member with a name, whatever its module, or None.
func (e *Event) Member(i int, name string) jsontree.Node {
	edit, body, found := &e.edits[i], e.edits[i].Tree, jsontree.None
	if edit.Node == edit.ValueNode { // A push-update has only contents.
		return found
	}
	for n := body.First(edit.Node); n != jsontree.None; n = body.Next(n) {
		if IsMember(body, n, name) {
			found = n
		}
	}
	return found
}

// Placement returns edit i's "where" and "point", which are empty unless they are strings.
func (e *Event) Placement(i int) (where, point string) {
	text := func(name string) string {
		if n := e.Member(i, name); n != jsontree.None && e.edits[i].Tree.Kind(n) == jsontree.String {
			return e.edits[i].Tree.Text(n)
		}
		return ""
	}
	return text("where"), text("point")
}
