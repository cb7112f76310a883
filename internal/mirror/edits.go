package mirror

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// Edit is one edit in a client's topic.
type Edit struct {
	Operation, Target string
	// Path is nil for a device's own edit, and empty for the root.
	Path            []Step
	Value, OldValue json.RawMessage
	Where, Point    string
}

// Step names a member of an object. With keys, it goes on to the entry of that array which has those leaves.
type Step struct {
	Member string `json:"member"`
	Keys   []Key  `json:"keys,omitempty"`
}

// Key is a leaf by which a step picks an entry.
type Key struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// ReadEdits reads a record's value. It gives every edit that it finds, and the first fault.
func ReadEdits(value []byte) (edits []Edit, fault error) {
	event := notification.Event{Cached: true}
	if err := event.Scan(value); err != nil {
		return nil, err
	}
	var embedded jsontree.Tree
	body := event.Body()
	for i, written := range event.Edits() {
		// A program that keeps a target would otherwise keep the whole record.
		edit := Edit{Operation: strings.Clone(written.Operation), Target: strings.Clone(written.Target)}
		where, point := event.Placement(i)
		edit.Where, edit.Point = strings.Clone(where), strings.Clone(point)
		edit.Path = readPath(body, event.Member(i, "path"))
		data, node, err := event.Data(i, &embedded)
		edit.Value, edit.OldValue = rawOf(data, node), rawOf(body, event.Member(i, "old-value"))
		if err != nil && fault == nil {
			fault = fmt.Errorf("edit %d: %w", i+1, err)
		}
		edits = append(edits, edit)
	}
	return edits, fault
}

// Exact reports whether a record's edits are the cache's, which have paths, and not a device's own.
func Exact(edits []Edit) bool {
	return slices.ContainsFunc(edits, func(edit Edit) bool { return edit.Path != nil })
}

// readPath gives nil for anything but a path, since a device may have a member of that name in its own edits.
func readPath(body *jsontree.Tree, array jsontree.Node) []Step {
	if array == jsontree.None || body.Kind(array) != jsontree.Array {
		return nil
	}
	steps := []Step{}
	for n := body.First(array); n != jsontree.None; n = body.Next(n) {
		if body.Kind(n) == jsontree.String {
			steps = append(steps, Step{Member: strings.Clone(body.Text(n))})
			continue
		}
		last := len(steps) - 1
		if body.Kind(n) != jsontree.Object || body.First(n) == jsontree.None || last < 0 || steps[last].Keys != nil {
			return nil
		}
		for key := body.First(n); key != jsontree.None; key = body.Next(key) {
			steps[last].Keys = append(steps[last].Keys, Key{strings.Clone(body.Name(key)), rawOf(body, key)})
		}
	}
	return steps
}

func rawOf(tree *jsontree.Tree, n jsontree.Node) json.RawMessage {
	if n == jsontree.None {
		return nil
	}
	return json.RawMessage(tree.Raw(n))
}
