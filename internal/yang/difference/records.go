package difference

import "github.com/cmrelay/cmrelay/internal/yang/tree"

// level is a JSON value on the way from the root to what is being written.
type level struct {
	step
	// text is how the value starts, and closing how it ends.
	text    []byte
	closing string
	// appends is set for an element that no path can pick. It has no step, and its text is all of it.
	appends bool
}

// records spreads one JSON value over the edits of records of a limited size. When a record is full, its edit ends
// there. What is left of the values that were open then goes in edits of its own.
type records struct {
	limit int
	done  [][]byte

	record []byte
	edits  int
	levels []level
	// The current edit has levels[first:], and tail follows them. Between edits, tail is empty.
	first int
	tail  string
}

// open starts some nested values, in the next record if need be. If they don't fit there either, it writes them only
// if it must. It reports whether it did.
func (r *records) open(must bool, levels ...level) bool {
	if !must && len(levels[len(levels)-1].text) > r.limit {
		return false
	}
	for {
		old := *r
		for _, l := range levels {
			r.write(l)
		}
		if r.size() <= r.limit || must && old.edits == 0 {
			return true
		}
		if *r = old; r.edits == 0 {
			return false
		}
		r.endRecord()
	}
}

func (r *records) write(l level) {
	if r.tail == "" {
		r.startEdit(l)
	}
	if r.record = appendComma(r.record); len(r.levels) > 0 && l.keys == nil && !l.appends {
		r.record = append(appendString(r.record, l.name), ':')
	}
	r.record, r.levels = append(r.record, l.text...), append(r.levels, l)
}

func (r *records) startEdit(l level) {
	var path []step
	for _, above := range r.levels {
		path = append(path, above.step)
	}
	op := opCreate
	switch r.first = len(r.levels); {
	case r.first == 0:
		op, path = opReplace, []step{{}}
	case l.appends:
		op, r.first = opMerge, r.first-1
	default:
		path = append(path, l.step)
	}
	r.edits++
	r.record = append(appendEdit(r.record, r.edits, op, path[1:]), `,"value":`...) // The root is no step.
	switch {
	case op == opReplace:
		r.tail = "}"
	case op == opMerge:
		r.record, r.tail = append(tree.AppendName(append(r.record, '{'), path[len(path)-1].name), '['), "}}"
	case l.keys != nil:
		r.record, r.tail = append(tree.AppendName(append(r.record, '{'), l.name), '['), "]}}"
	default:
		r.record, r.tail = append(r.record, '{'), "}}"
	}
}

// size is what the record would take if it ended now.
func (r *records) size() int {
	size := len(r.record) + len(r.tail) + len("]")
	for _, l := range r.levels[r.first:] {
		size += len(l.closing)
	}
	return size
}

// close ends the innermost value.
func (r *records) close() {
	last := len(r.levels) - 1
	if r.tail != "" {
		if r.record = append(r.record, r.levels[last].closing...); last == r.first {
			r.record, r.tail = append(r.record, r.tail...), ""
		}
	}
	r.levels = r.levels[:last]
}

func (r *records) endRecord() {
	for i := len(r.levels) - 1; r.tail != "" && i >= r.first; i-- {
		r.record = append(r.record, r.levels[i].closing...)
	}
	if r.edits > 0 {
		r.done = append(r.done, append(append(r.record, r.tail...), ']'))
	}
	r.record, r.edits, r.tail = []byte{'['}, 0, ""
}
