package match

import (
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

// selectFor sets m.spans to all that a client must not see, and reports whether any edit is left.
// refs are the client's findings, in the order of their edits.
func (m *Matcher) selectFor(refs []int32) (some bool) {
	m.spans = m.spans[:0]
	body, previous := m.walker.event.Body(), jsontree.None
	var list jsontree.Cutter
	edits := m.walker.event.Edits()
	for i := range edits {
		var own []int32
		own, refs = m.splitRefs(refs, int32(i))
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

// splitRefs takes the findings of edit i off the front of refs.
func (m *Matcher) splitRefs(refs []int32, i int32) (own, rest []int32) {
	n := 0
	for n < len(refs) && m.walker.findings[refs[n]].edit == i {
		n++
	}
	return refs[:n], refs[n:]
}

// decide joins a client's findings for edit i, and adds to m.spans what is cut out of the edit if it stays.
func (m *Matcher) decide(i int32, refs []int32) Outcome {
	cuttable := false
	for _, ref := range refs {
		r := m.walker.findings[ref].relation
		if r == atOrBelow {
			return Whole
		}
		cuttable = cuttable || r != clearedBlind
	}
	if len(refs) == 0 {
		return Nothing
	}
	switch e := m.walker.withValue(i); {
	case !e.hasValue():
		return Whole
	case e.valueErr == nil && cuttable:
		return m.cutValue(i, refs)
	case m.walker.event.Edits()[i].Deletes():
		m.dropValue(i)
		return WithoutValue
	}
	// A replace without its value would say that the client's node is gone, which nobody knows.
	return Nothing
}

func (m *Matcher) cutValue(i int32, refs []int32) Outcome {
	w, c := &m.walker, &m.cutter
	e := &w.all[i]
	c.begin(e, w.keys)
	for _, ref := range refs {
		c.learnKeys(w.findings[ref].filter)
	}
	empty := true
	for _, ref := range refs {
		for _, b := range w.findings[ref].branches {
			c.keep(b.node)
			empty = false
		}
	}
	if empty {
		c.keepForm()
	}
	if c.prune(e.value); len(c.spans) == 0 {
		return Whole
	}
	if body := w.event.Body(); e.tree != body {
		body.Requote(w.event.Edits()[i].ValueNode, c.spans)
	}
	m.spans = append(m.spans, c.spans...)
	return CutValue
}

func (m *Matcher) dropValue(i int32) {
	body, edit := m.walker.event.Body(), &m.walker.event.Edits()[i]
	var members jsontree.Cutter
	previous := jsontree.None
	for n := body.First(edit.Node); n != edit.ValueNode; previous, n = n, body.Next(n) {
		members.Keep()
	}
	m.spans = members.Drop(m.spans, body, previous, edit.ValueNode)
}
