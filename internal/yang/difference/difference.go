package difference

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// ErrTooLarge says that the edits don't fit their limit, so the client needs a snapshot.
var ErrTooLarge = errors.New("the edits are past the limit of a record")

// decodedBytes is how much of the rows on each side stays decoded for the next part.
const decodedBytes = 4 << 20

// The edits of a usual event fit in usualBytes, and their paths in usualSteps.
const usualBytes, usualSteps = 2048, 12

// Difference is how a tree changed. It is for one goroutine, and valid while its rows stay as they are.
type Difference struct {
	root          string
	model         schema.Model
	before, after *tree.Node
	// changed has the keys of the rows that differ, sorted.
	changed  []string
	searches *Searches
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
		d.before, d.after = tree.Open(before, root, model, decodedBytes), tree.Open(after, root, model, decodedBytes)
	}
	return d
}

// Edits gives the JSON array of edits for one part, or nil if the part did not change. It gives ErrTooLarge, without
// comparing the rest, once the edits have passed limit bytes.
func (d *Difference) Edits(part *Part, oldValues bool, limit int) ([]byte, error) {
	if d.changed == nil {
		return nil, nil
	}
	c := comparison{Difference: d, part: part, oldValues: oldValues, limit: limit, out: append(make([]byte, 0, usualBytes), '['), path: make([]step, 0, usualSteps)}
	cut := part.cut(part.filters, d.model)
	cut.of = d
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

// changedBelow yields the segments of a row's children at or below which a row differs.
func (d *Difference) changedBelow(parent string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest, from := d.changed, parent+"\x00"; ; {
			i, _ := slices.BinarySearch(rest, from)
			if rest = rest[i:]; len(rest) == 0 || !strings.HasPrefix(rest[0], parent) {
				return
			}
			segment, _, isNode := strings.Cut(rest[0][len(parent):], "/")
			if from = rest[0] + "\x00"; !isNode {
				continue
			}
			if from = parent + segment + "0"; !yield(segment) { // '0' follows '/'
				return
			}
		}
	}
}
