package jsontree

import "unicode/utf8"

// Span is a range of bytes in a text.
type Span struct{ Start, End int32 }

// Cutter takes members or elements out of one object or array, with the commas that they leave over.
// Call Keep or Drop for each child in order. The spans come out in order too,
// if those inside a kept child are added after its Keep.
type Cutter struct{ kept bool }

// Keep notes that a child stays.
func (c *Cutter) Keep() { c.kept = true }

// Drop adds the span that removes child n of t. previous is the child before it, or None.
func (c *Cutter) Drop(spans []Span, t *Tree, previous, n Node) []Span {
	return c.DropAfter(spans, 0, t, previous, n)
}

// DropAfter is Drop where the spans before first are not to be joined with this one, as they may be of another text.
func (c *Cutter) DropAfter(spans []Span, first int, t *Tree, previous, n Node) []Span {
	child := &t.nodes[n]
	span := Span{child.name, child.end}
	if c.kept {
		span.Start = t.nodes[previous].end
	} else if child.next != None {
		span.End = t.nodes[child.next].name
	}
	if last := len(spans) - 1; last >= first && spans[last].End == span.Start {
		spans[last].End = span.End
		return spans
	}
	return append(spans, span)
}

// AppendWithout appends the part of the text within, less the spans, which must be in order and inside it.
func (t *Tree) AppendWithout(dst []byte, within Span, spans []Span) []byte {
	from := within.Start
	for _, span := range spans {
		dst = append(dst, t.text[from:span.Start]...)
		from = span.End
	}
	return append(dst, t.text[from:within.End]...)
}

// Requote turns spans of the JSON that string n holds into spans of t's own text,
// so that a cut leaves the string's escapes as they were.
//
// A span starts and ends before an ASCII character, and an ASCII character is one byte or one escape
// in the string. So it is enough to count those on both sides.
func (t *Tree) Requote(n Node, spans []Span) {
	inner, in, out := t.Text(n), int32(0), t.nodes[n].start+1
	move := func(to int32) int32 {
		for ; in < to; in++ {
			if inner[in] < utf8.RuneSelf {
				_, out = t.nextASCII(out)
			}
		}
		start, _ := t.nextASCII(out)
		return start
	}
	for i := range spans {
		spans[i].Start = move(spans[i].Start)
		spans[i].End = move(spans[i].End)
	}
}

// nextASCII finds the next byte or escape, inside a string, that stands for an ASCII character.
func (t *Tree) nextASCII(at int32) (start, end int32) {
	for {
		switch s := t.text[at:]; {
		case s[0] >= utf8.RuneSelf:
			at++
		case s[0] != '\\':
			return at, at + 1
		case s[1] != 'u':
			return at, at + 2
		case s[2:5] < "008":
			return at, at + 6
		default:
			at += 6
		}
	}
}

// TextLen is the length of the tree's text.
func (t *Tree) TextLen() int { return len(t.text) }
