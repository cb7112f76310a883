package match

import (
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
)

// selectFor sets m.spans to all that a client must not see, and reports whether any edit is left. hitIDs are the
// client's hits, in the order of their edits.
func (m *Matcher) selectFor(hitIDs []int32) (some bool) {
	m.spans = m.spans[:0]
	body, previous := m.walker.event.Body(), jsontree.None
	var list jsontree.Cutter
	edits := m.walker.event.Edits()
	for i := range edits {
		var own []int32
		own, hitIDs = m.splitHitIDs(hitIDs, int32(i))
		if len(own) > 0 && m.decide(int32(i), own) != Nothing {
			list.Keep()
			some = true
		} else {
			m.spans = list.Drop(m.spans, body, previous, edits[i].Node)
		}
		previous = edits[i].Node
	}
	return some
}

// selectsAny gives the result of selectFor, but stops at the first edit that is left.
func (m *Matcher) selectsAny(hitIDs []int32) bool {
	for m.spans = m.spans[:0]; len(hitIDs) > 0; {
		var own []int32
		i := m.walker.hits[hitIDs[0]].edit
		if own, hitIDs = m.splitHitIDs(hitIDs, i); m.decide(i, own) != Nothing {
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

// decide says what a client with these hits gets of edit i. It adds the spans that are cut out of the edit to
// m.spans.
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
		m.dropValue(i)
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
	if body := w.event.Body(); e.tree != body {
		body.Requote(w.event.Edits()[i].ValueNode, spans)
	}
	m.spans = append(m.spans, spans...)
	return CutValue
}

func (m *Matcher) dropValue(i int32) {
	body, written := m.walker.event.Body(), &m.walker.event.Edits()[i]
	var members jsontree.Cutter
	previous := jsontree.None
	for n := body.First(written.Node); n != written.ValueNode; previous, n = n, body.Next(n) {
		members.Keep()
	}
	m.spans = members.Drop(m.spans, body, previous, written.ValueNode)
}
