package match

import "github.com/cmrelay/cmrelay/internal/yang/edit"

// A target may stand for another path than it spells. The matcher has no tree that would tell which, so an edit has the
// hits of each of its readings.

// walkOtherReadings adds the hits of edit i without the steps of the alternate id, and without a key leaf that it
// deletes. It reports whether it has run the NFA.
func (w *walker) walkOtherReadings(i int32) (walked bool) {
	e := &w.all[i]
	deletesKey, _ := e.DeletesKey(w.model)
	for skipped := range e.Tail + 1 {
		may, sure := skipped == 0, true
		if skipped > 0 && (skipped == len(e.Target) || w.trie.root.goesOnWith(e.Target[skipped].Name)) {
			if may, sure = w.reader.MayStartAt(&e.Edit, int(i), skipped); may {
				w.walkSteps(i, skipped, len(e.Target), sure)
				walked = true
			}
		}
		if may && deletesKey && skipped < len(e.Target)-1 {
			w.walkSteps(i, skipped, len(e.Target)-1, sure)
			walked = true
		}
	}
	return walked
}

// walkNamesakes adds the hits of edit i in each module that its target may mean. Only there does the schema say what a
// delete takes with it, and what the keys are.
func (w *walker) walkNamesakes(i int32) {
	e := w.withValue(i)
	written := e.Edit
	for _, e.Edit = range e.namesakes {
		w.walkSteps(i, 0, len(e.Target), true)
		w.walkOtherReadings(i)
	}
	e.Edit = written
}

// walkSteps adds the hits that edit i has if only some of its target's steps count.
func (w *walker) walkSteps(i int32, from, to int, sure bool) {
	e := w.withValue(i) // The value is read by the target as it was written.
	written, replaced := e.Edit, e.Nodes[from]
	e.Nodes[from] = e.Nodes[0]
	e.Edit = edit.Edit{Operation: e.Operation, Target: e.Target[from:to], TargetErr: e.TargetErr, Nodes: e.Nodes[from : to+1]}
	w.noticed, w.unsureRoot = 0, !sure
	w.walkTarget(i)
	e.Edit, e.flags, e.isRoot = written, e.flags|w.noticed, e.isRoot || from == to
	e.Nodes[from] = replaced
	w.resumable, w.unsureRoot = w.resumable[:2], false
}
