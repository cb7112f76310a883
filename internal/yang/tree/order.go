package tree

import (
	"cmp"
	"iter"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// placement is where an entry goes in a list or leaf-list that the user orders. The zero value leaves it where it is.
type placement struct {
	where string
	point path.Step
}

func (p placement) hasPoint() bool { return p.where == edit.Before || p.where == edit.After }

func namesEntry(step path.Step) bool { return len(step.Keys) > 0 || step.Position > 0 }

// placementOf reads the placement that an edit gives to entries of a child. A faulty one fails the edit, and gives the zero value.
func (w writer) placementOf(parent *nodeRef, c child) placement {
	if !c.Node.UserOrdered && (c.inRow() || c.Keys != nil) {
		return placement{}
	}
	where, steps, err := w.edit.Placement()
	if err != nil {
		w.fail("%w", err)
	}
	to := placement{where: where}
	if !to.hasPoint() {
		return to
	}
	if n := len(steps) - 1; n >= 0 {
		to.point = steps[n]
		if above := w.walk(w.root, steps[:n], false); above != nil && above.key == parent.key && namesEntry(to.point) && w.child(parent, to.point.Module, to.point.Name).Node == c.Node {
			return to
		}
	}
	w.fail("the edit's point is not an entry of %q", c.Name)
	return placement{}
}

func (t *tree) failWithoutPoint(list string) {
	t.fail("the entry of %q that the edit names as its point is not cached", list)
}

func segment(list, entry *nodeRef) string { return entry.key[len(list.key) : len(entry.key)-1] }

// entryAt loads the entry with a segment. The empty segment is the list itself.
func (t *tree) entryAt(list *nodeRef, segment string) *nodeRef {
	if segment == "" {
		return list
	}
	at := t.load(list.key+segment+"/", list.name, list.module)
	at.inSchema, at.list = list.inSchema, list
	return at
}

// entries yields a list's entries: in their order if it has one, and else by key.
func (t *tree) entries(list *nodeRef) iter.Seq[*nodeRef] { return t.entriesFrom(list, "") }

// entriesFrom starts at the entry with a segment, unless that is empty. Where order counts, that entry must exist.
func (t *tree) entriesFrom(list *nodeRef, first string) iter.Seq[*nodeRef] {
	return func(yield func(*nodeRef) bool) {
		if !list.Ordered {
			for key, value := range childrenFrom(t.rows, list.key, first) {
				at := t.decode(key, value, list.name, list.module)
				if at.inSchema, at.list = list.inSchema, list; at.node != nil && !yield(at) {
					return
				}
			}
			return
		}
		// Checking each link both ways, and for a return to the first entry, rules out a cycle even in damaged rows.
		for prev, next := "", cmp.Or(first, list.Next); next != ""; {
			at := t.entryAt(list, next)
			if at.node == nil || at.Prev != prev && next != first {
				return
			}
			if prev, next = next, at.Next; !yield(at) || next == first {
				return
			}
		}
	}
}

// entryNumber finds the entry at a position. If there is none, it counts the entries.
func (t *tree) entryNumber(list *nodeRef, position int) (at *nodeRef, count int) {
	if !list.Ordered {
		t.failWithoutOrder(list.name)
		return nil, 0
	}
	for at := range t.entries(list) {
		if count++; count == position {
			return at, count
		}
	}
	return nil, count
}

func (t *tree) failWithoutOrder(list string) {
	t.fail("the order of %q is not known, so a position names no entry", list)
}

// relink changes the links of an entry, or with the empty segment those of the list.
func (t *tree) relink(list *nodeRef, segment string, change func(*node)) {
	if at := t.entryAt(list, segment); at.node != nil {
		change(at.node)
		at.counted = true
		t.save(at)
	}
}

// link puts an entry after the one with a segment.
func (t *tree) link(list, at *nodeRef, prev string) {
	t.doubts.Unrepeatable = true
	own := segment(list, at)
	t.relink(list, prev, func(n *node) { at.Prev, at.Next, n.Next = prev, n.Next, own })
	t.relink(list, at.Next, func(n *node) { n.Prev = own })
	t.save(at)
}

func (t *tree) unlink(list, at *nodeRef) {
	t.relink(list, at.Prev, func(n *node) { n.Next = at.Next })
	t.relink(list, at.Next, func(n *node) { n.Prev = at.Prev })
}

// anchor gives the segment of the entry after which a place lies.
func (t *tree) anchor(list *nodeRef, to placement) string {
	switch to.where {
	case edit.First:
		return ""
	case edit.Last:
		return list.Prev
	}
	point := t.exactEntry(list, to.point, false)
	switch {
	case point == nil:
		t.failWithoutPoint(list.name)
		return ""
	case to.where == edit.Before:
		return point.Prev
	}
	return segment(list, point)
}

// moveAfter puts an entry after an anchor, and returns the anchor for an entry that is to follow it.
func (t *tree) moveAfter(list, at *nodeRef, anchor string) string {
	t.doubts.Unrepeatable = true
	own := segment(list, at)
	if own != anchor && at.Prev != anchor {
		t.unlink(list, at)
		t.link(list, at, anchor)
	}
	return own
}

// move applies the operation of that name. It does nothing where the order is not kept, or to what isn't cached.
func (w writer) move() {
	parent, c, target := w.findTarget(false)
	if c.Node == nil || !namesEntry(target) {
		return
	}
	if i := parent.Leaves.find(c); i >= 0 && c.mayBeLeafList() {
		if to := w.placementOf(parent, c); to.where != "" {
			w.placeValues(&parent.Leaves[i], c, picks(c, target), to)
			w.save(parent)
		}
	} else if list := w.member(parent, c); list.node != nil && list.Ordered {
		if at := w.exactEntry(list, target, false); at != nil {
			if to := w.placementOf(parent, c); to.where != "" {
				w.moveAfter(list, at, w.anchor(list, to))
			}
		}
	}
}
