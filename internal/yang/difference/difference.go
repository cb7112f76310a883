package difference

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/slab"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// ErrTooLarge says that the edits don't fit their limit, so the client needs a snapshot.
var ErrTooLarge = errors.New("the edits are past the limit of a record")

// decodedBytes is how much of the rows on each side stays decoded for the next part.
const decodedBytes = 4 << 20

// The edits of a usual event fit in usualBytes, their paths in usualSteps, and both sides of its nodes in usualNodes.
const usualBytes, usualSteps, usualNodes = 1280, 16, 64

// memory is what the cut of one part needs only while it lasts.
type memory struct {
	filter, grant match.Stepper
	nodes         slab.Slab[node]
	path          [usualSteps]step
}

var memories = sync.Pool{New: func() any { return &memory{nodes: slab.WithRoom[node](usualNodes)} }}

func (m *memory) release() {
	*m = memory{nodes: m.nodes}
	memories.Put(m)
}

// Difference is how a tree changed. It is for one goroutine, and valid while its rows stay as they are.
type Difference struct {
	root          string
	model         schema.Model
	before, after *tree.Node
	// changed has the keys of the rows that differ, sorted.
	changed  []string
	searches *Searches

	releaseBefore, releaseAfter func()
}

// Between is how the tree under the row key root changed. after is a draft directly on top of before. Its rows outside
// root are ignored, and a root without a row is an empty tree.
func Between(before tree.Rows, after *tree.Draft, root string, model schema.Model, searches *Searches) *Difference {
	d := &Difference{root: root, model: model, searches: searches}
	for row := range after.Changes() {
		if strings.HasPrefix(row.Key, root) {
			d.changed = append(d.changed, row.Key)
		}
	}
	if d.changed != nil {
		searches.note(d)
		d.before, d.releaseBefore = tree.Borrow(before, root, model, decodedBytes)
		d.after, d.releaseAfter = tree.Borrow(after, root, model, decodedBytes)
		d.after.Follow(d.before, d.changed)
	}
	return d
}

// Close ends it, so that the next can use its memory.
func (d *Difference) Close() {
	if d.changed != nil {
		d.releaseBefore()
		d.releaseAfter()
	}
}

// Edits gives the JSON array of edits for one part, or nil if the part did not change. It gives ErrTooLarge, without
// comparing the rest, once the edits have passed limit bytes.
func (d *Difference) Edits(part *Part, oldValues bool, limit int) ([]byte, error) {
	if d.changed == nil {
		return nil, nil
	}
	m := memories.Get().(*memory)
	defer m.release()
	c := comparison{Difference: d, part: part, oldValues: oldValues, limit: limit, out: append(make([]byte, 0, usualBytes), '['), path: m.path[:0]}
	cut := &cut{filter: part.compiler.Start(&m.filter, part.filters, d.model), grant: part.compiler.Start(&m.grant, part.grant, d.model), of: d, nodes: m.nodes}
	defer cut.nodes.Reset()
	c.members(cut.root(d.before), cut.root(d.after), false)
	switch err := cmp.Or(d.before.Err(), d.after.Err()); {
	case err != nil:
		d.searches.Forget(d.root)
		return nil, err
	case c.full():
		return nil, ErrTooLarge
	case c.edits == 0:
		return nil, nil
	}
	return append(c.out, ']'), nil
}

// changedBelow lists the segments of a row's children at or below which a row differs.
func (d *Difference) changedBelow(parent string) (segments []string) {
	first, _ := slices.BinarySearch(d.changed, parent)
	for _, key := range d.changed[first:] {
		rest, below := strings.CutPrefix(key, parent)
		if !below {
			break
		}
		// A child's rows follow each other, since their keys start alike.
		if segment, _, isNode := strings.Cut(rest, "/"); isNode && (segments == nil || segments[len(segments)-1] != segment) {
			segments = append(segments, segment)
		}
	}
	return segments
}
