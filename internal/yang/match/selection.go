package match

import (
	"cmp"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// Outcome is what a client gets of one edit.
type Outcome string

// The outcomes.
const (
	Whole        Outcome = "whole"
	CutValue     Outcome = "cut"
	WithoutValue Outcome = "without-value"
	Nothing      Outcome = "none"
	// Depends is an explanation's answer for a client with a condition.
	Depends Outcome = "depends"
)

// selection is the state of one pass through an event's patches, for one client.
type selection struct {
	// hits has all of the client's, and pending those of the edits still to come.
	hits, pending []int32
	nextPatch     int
	// scrubs is set in a pass that also leaves out comments, and points that the client has no hit for.
	scrubs bool
	// hidesPoint is set once an edit is kept whose point is outside the client's grant.
	hidesPoint bool
}

// selectFor sets m.spans to all that a client must not see, and reports whether any edit is left. hitIDs are the
// client's hits, in the order of their edits.
func (m *Matcher) selectFor(hitIDs []int32) (some bool) {
	event := m.walker.event
	if len(event.Edits()) == 0 {
		return false
	}
	if m.spans = m.spans[:0]; !event.HasPoints() && m.takesAllWhole(hitIDs) {
		return true
	}
	m.selection = selection{hits: hitIDs, pending: hitIDs}
	if some = m.selectInPatch(); some && (event.HasPoints() || event.HasComments()) && (len(m.spans) > 0 || m.hidesPoint) {
		// A comment may tell of what was cut.
		m.selection, m.spans = selection{hits: hitIDs, pending: hitIDs, scrubs: true}, m.spans[:0]
		m.selectInPatch()
	}
	return some
}

// takesAllWhole reports whether each edit's target is at or below a filter. Most copies are so, and need no pass.
func (m *Matcher) takesAllWhole(hitIDs []int32) bool {
	var taken int32
	for _, id := range hitIDs {
		if h := &m.walker.hits[id]; h.edit == taken && h.relation == atOrBelow {
			taken++
		}
	}
	return int(taken) == len(m.walker.all)
}

// selectInPatch adds the spans of the next patch, as they lie in its own tree. It reports whether any edit is left.
func (m *Matcher) selectInPatch() (some bool) {
	edits, patches := m.walker.event.Edits(), m.walker.event.Patches()
	patch, first := &patches[m.nextPatch], len(m.spans)
	m.nextPatch++
	var list jsontree.Cutter
	for i, previous := patch.First, jsontree.None; i < patch.End; {
		written, kept := &edits[i], false
		if m.nextPatch < len(patches) && patches[m.nextPatch].First == i {
			inner := &patches[m.nextPatch]
			written, kept, i = &inner.Holder, m.selectInHolder(inner), inner.End
		} else {
			kept, i = m.selectInEdit(int32(i)), i+1
		}
		if kept {
			list.Keep()
			some = true
		} else {
			m.spans = list.DropAfter(m.spans, first, patch.Tree, previous, written.Node)
		}
		previous = written.Node
	}
	if m.scrubs && patch.Node != jsontree.None {
		m.dropMembers(patch.Tree, patch.Node, first, "comment")
	}
	return some
}

// selectInHolder is selectInEdit for an edit whose value is the next patch.
func (m *Matcher) selectInHolder(patch *notification.Patch) bool {
	holder, first := &patch.Holder, len(m.spans)
	if !m.selectInPatch() {
		m.spans = m.spans[:first]
		return false
	}
	if patch.Tree != holder.Tree {
		holder.Tree.Requote(holder.ValueNode, m.spans[first:])
	}
	if m.scrubs {
		m.dropMembers(holder.Tree, holder.Node, first, "comment", "point")
	}
	return true
}

// selectInEdit adds the spans inside edit i, and reports whether it is kept.
func (m *Matcher) selectInEdit(i int32) bool {
	var own []int32
	if own, m.pending = m.splitHitIDs(m.pending, i); len(own) == 0 {
		return false
	}
	first, outcome := len(m.spans), m.decide(i, own)
	if outcome == Nothing || outcome != WithoutValue && !m.scrubs && !m.walker.event.HasPoints() {
		return outcome != Nothing
	}
	written, point := &m.walker.event.Edits()[i], m.walker.all[i].point
	hasPoint := m.walker.event.Member(int(i), "point") != jsontree.None
	m.hidesPoint = m.hidesPoint || hasPoint && m.limited && !m.seesPoint(m.grantedIDs, point)
	dropped := make([]string, 0, 4)
	if outcome == WithoutValue {
		dropped = append(dropped, "value")
	}
	if m.scrubs && !written.IsPushUpdate() {
		if dropped = append(dropped, "comment"); hasPoint && !m.seesPoint(m.hits, point) {
			dropped = append(dropped, "point", "where") // "before" and "after" mean nothing alone.
		}
	}
	m.dropMembers(written.Tree, written.Node, first, dropped...)
	return true
}

// seesPoint reports whether some hits include one of a point.
func (m *Matcher) seesPoint(hitIDs []int32, point int32) bool {
	_, found := slices.BinarySearchFunc(hitIDs, point, func(id, point int32) int { return cmp.Compare(m.walker.hits[id].edit, point) })
	return found && point != 0
}

// dropMembers adds the spans of an object's members with some names. It keeps m.spans in order from first on.
func (m *Matcher) dropMembers(t *jsontree.Tree, object jsontree.Node, first int, names ...string) {
	var members jsontree.Cutter
	for previous, n := jsontree.None, t.First(object); n != jsontree.None; previous, n = n, t.Next(n) {
		if slices.ContainsFunc(names, func(name string) bool { return notification.IsMember(t, n, name) }) {
			m.spans = members.DropAfter(m.spans, first, t, previous, n)
		} else {
			members.Keep()
		}
	}
	slices.SortFunc(m.spans[first:], func(a, b jsontree.Span) int { return cmp.Compare(a.Start, b.Start) })
}

// selectsAny gives the result of selectFor, but stops at the first edit that is left.
func (m *Matcher) selectsAny(hitIDs []int32) bool {
	for m.spans = m.spans[:0]; len(hitIDs) > 0; {
		var own []int32
		i := m.walker.hits[hitIDs[0]].edit
		if own, hitIDs = m.splitHitIDs(hitIDs, i); !m.walker.isPoint(i) && m.decide(i, own) != Nothing {
			return true
		}
	}
	return false
}

// splitHitIDs takes the hits of edit i off the front of hitIDs.
func (m *Matcher) splitHitIDs(hitIDs []int32, i int32) (own, rest []int32) {
	n := 0
	for n < len(hitIDs) && m.walker.hits[hitIDs[n]].edit == i {
		n++
	}
	return hitIDs[:n], hitIDs[n:]
}

// decide says what a client with these hits gets of edit i. It adds the spans that are cut out of the edit's value
// to m.spans.
func (m *Matcher) decide(i int32, hitIDs []int32) Outcome {
	cuttable := false
	for _, id := range hitIDs {
		r := m.walker.hits[id].relation
		if r == atOrBelow {
			return Whole
		}
		cuttable = cuttable || r != clearedAmbiguous
	}
	if len(hitIDs) == 0 {
		return Nothing
	}
	switch e := m.walker.withValue(i); {
	case !e.hasValue():
		return Whole
	case e.valueErr == nil && cuttable:
		return m.cutValue(i, hitIDs)
	case e.Operation == edit.Delete:
		return WithoutValue
	}
	// A replace without its value would tell the client that its node is gone, and that may not be true.
	return Nothing
}

func (m *Matcher) cutValue(i int32, hitIDs []int32) Outcome {
	w, c := &m.walker, &m.cutter
	e := &w.all[i]
	c.begin(e, &w.lookups)
	for _, id := range hitIDs {
		c.addPredicates(w.hits[id].filter)
		for _, b := range w.hits[id].branches {
			c.keep(b.node)
		}
	}
	spans := c.finish()
	if len(spans) == 0 {
		return Whole
	}
	if written := &w.event.Edits()[i]; e.tree != written.Tree {
		written.Tree.Requote(written.ValueNode, spans)
	}
	m.spans = append(m.spans, spans...)
	return CutValue
}
