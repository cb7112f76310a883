package device

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// shownLeafBytes is how much of a value a Level has.
const shownLeafBytes = 2000

// Level is one node of a tree, with its leaves and the names of some of its children.
type Level struct {
	// Trail leads from below the root to the node.
	Trail    []Branch    `json:"trail,omitempty"`
	Leaves   []tree.Leaf `json:"leaves,omitempty"`
	Children []Branch    `json:"children,omitempty"`
	// Changed is when the node was made or its own leaves last changed. It is zero while the tree awaits a new layout.
	Changed time.Time `json:"changed,omitzero"`
}

// Branch is a container, a list or an entry.
type Branch struct {
	// Place is for Query.Level. It holds until the device has another schema.
	Place string `json:"place"`
	Name  string `json:"name"`
	List  bool   `json:"list,omitempty"`
	Entry bool   `json:"entry,omitempty"`
	// Keys are an entry's, if any tell it from the others.
	Keys []tree.Leaf `json:"keys,omitempty"`
}

// ReadLevel reads the node at a Branch's Place, or at "/" for the root. The window's Entries and From pick its children.
func (r Reader) ReadLevel(ctx context.Context, handle, place string, window tree.Window) (level Level, reading Reading, err error) {
	if reading, err = r.Read(ctx, Query{Handle: handle, Level: cmp.Or(place, "/"), Window: window}); err == nil {
		err = json.Unmarshal(reading.Node, &level)
	}
	return level, reading, err
}

func levelWriter(place string, window tree.Window) treeWriter {
	return func(to io.Writer, draft *tree.Draft, at openTree) (rest tree.Rest, err error) {
		root := tree.Open(draft, at.settledRoot(draft, at.device.Model, nil), at.device.Model)
		var level Level
		node := root
		for segment := range strings.FieldsFuncSeq(place, func(c rune) bool { return c == '/' }) {
			child := node.Child(segment)
			if child == nil || root.Err() != nil {
				return rest, cmp.Or(root.Err(), tree.ErrNotFound)
			}
			level.Trail, node = append(level.Trail, branchOf(root, node, child)), child
		}
		level.Changed = at.written(node.Key)
		for _, leaf := range node.Leaves {
			if len(leaf.Value) > shownLeafBytes {
				leaf.Value = strings.ToValidUTF8(leaf.Value[:shownLeafBytes], "") + "…"
			}
			level.Leaves = append(level.Leaves, tree.Leaf{Name: leaf.Name, Value: leaf.Value})
		}
		for child := range childrenFrom(node, window.From) {
			if len(level.Children) == window.Entries {
				rest = tree.Rest{More: true, Next: child.Segment()}
				break
			}
			level.Children = append(level.Children, branchOf(root, node, child))
		}
		if err := root.Err(); err != nil {
			return tree.Rest{}, err
		}
		return rest, json.NewEncoder(to).Encode(level)
	}
}

func branchOf(root, parent, child *tree.Node) Branch {
	b := Branch{Place: "/" + strings.TrimSuffix(child.Key[len(root.Key):], "/"), Name: child.Name, List: child.IsList(), Entry: parent.IsList()}
	if b.Entry {
		b.Keys, _ = parent.KeysOf(child)
	}
	return b
}

// childrenFrom keeps the order of a list whose order counts. That has no end if its links are damaged.
func childrenFrom(node *tree.Node, first string) iter.Seq[*tree.Node] {
	if !node.IsOrdered() {
		return node.ChildrenFrom(first)
	}
	return func(yield func(*tree.Node) bool) {
		for next := cmp.Or(first, node.Next()); next != ""; {
			entry := node.Child(next)
			if entry == nil || !yield(entry) {
				return
			}
			next = entry.Next()
		}
	}
}
