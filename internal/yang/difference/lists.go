package difference

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// list compares a list entry by entry. Where paths can't say what changed, it replaces the list whole.
func (c *comparison) list(before, after *node, wide bool) outcome {
	undo, alike := c.checkpoint(), before.Layout() == after.Layout()
	if alike {
		entries, ok := c.children(before, after, wide)
		if ok && before.IsOrdered() {
			entries.begun, ok = addedLast(after, entries.begun)
			ok = ok && (c.linksKept(before, after, wide) || sameOrder(before, after, entries))
		}
		if ok {
			// New entries come first, so that the list doesn't end on the way.
			c.writeEach(opCreate, after, entries.begun)
			c.writeEach(opDelete, before, entries.ended)
			return entries.outcome
		}
	}
	if undo(); c.sameEntries(before, after, wide || !alike) {
		return outcome{}
	}
	// The path already ends in the list's name.
	to := c.path[len(c.path)-1]
	c.path = c.path[:len(c.path)-1]
	c.write(opReplace, to, item{node: before}, item{node: after})
	c.path = append(c.path, to)
	return outcome{changed: true}
}

// sameEntries reports whether the client has the same of two versions of a list.
func (c *comparison) sameEntries(before, after *node, wide bool) bool {
	var olds, freshes []string
	for _, segment := range c.segments(before, after, wide) {
		olds = append(olds, before.child(before.Child(segment)).digest())
		freshes = append(freshes, after.child(after.Child(segment)).digest())
	}
	if !slices.Equal(slices.Sorted(slices.Values(olds)), slices.Sorted(slices.Values(freshes))) {
		return false
	}
	if !before.IsOrdered() && !after.IsOrdered() || slices.Equal(olds, freshes) && c.linksKept(before, after, wide) {
		return true
	}
	return before.digest() == after.digest()
}

// addedLast puts new entries in their order. It fails if one of the client's other entries comes after any of them.
func addedLast(list *node, segments []string) (inOrder []string, ok bool) {
	added := setOf(segments)
	for at := list.Node; len(inOrder) < len(added); {
		segment := at.Prev()
		switch at = list.Child(segment); {
		case added[segment]:
			inOrder = append(inOrder, segment)
		case at == nil || list.child(at).held():
			return nil, false
		}
	}
	slices.Reverse(inOrder)
	return inOrder, true
}

// linksKept reports whether the rows that are on both sides are sure to be in the same order. They are if each has the
// same one of them next, and only a row that changed can have another.
func (c *comparison) linksKept(before, after *node, wide bool) bool {
	next := func(at *tree.Node, list, other *node) string {
		for at != nil && at.Next() != "" && other.Child(at.Next()) == nil {
			at = list.Child(at.Next())
		}
		if at == nil {
			return ""
		}
		return at.Next()
	}
	if wide || before.Layout() != after.Layout() || next(before.Node, before, after) != next(after.Node, after, before) {
		return false
	}
	for _, segment := range c.changedBelow(before.Key) {
		old, fresh := before.Child(segment), after.Child(segment)
		if old != nil && fresh != nil && next(old, before, after) != next(fresh, after, before) {
			return false
		}
	}
	return true
}

// sameOrder reads both versions of a list, to see whether the entries that the client keeps are in the same order.
func sameOrder(before, after *node, entries oneSided) bool {
	kept := func(list *node, others map[string]bool) (segments []string) {
		for entry := range list.children() {
			if !others[entry.Segment()] && entry.held() {
				segments = append(segments, entry.Segment())
			}
		}
		return segments
	}
	return slices.Equal(kept(before, setOf(entries.ended)), kept(after, setOf(entries.begun)))
}

func setOf(segments []string) map[string]bool {
	set := make(map[string]bool, len(segments))
	for _, segment := range segments {
		set[segment] = true
	}
	return set
}
