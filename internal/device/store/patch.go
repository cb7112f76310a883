package store

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A patch says which bytes of a page have changed. Pebble writes each value again at each of its levels, so storing a
// changed leaf and not its page, or even its row, saves most of that work. Pebble has the patches merged into their
// page whenever it reads or rewrites that.
//
// A patch has patchMark and the size of the page that it is for. Splices follow, each with the number of bytes to keep,
// to drop and to insert, and then those to insert. Three zeros end it. Numbers are varints.
const patchMark = 0xff

var errMisfit = errors.New("a patch doesn't fit its page")

// patch is one that is being made.
type patch struct {
	text []byte
	// passed is how much of the page the splices have dealt with, and size is the page's after them.
	passed, size int
}

func (p *patch) start(size int) {
	*p = patch{text: binary.AppendUvarint(append(p.text[:0], patchMark), uint64(size)), size: size}
}

// splice puts some bytes in the place of others. Splices must come in the order of their offsets.
func (p *patch) splice(offset, drop int, insert []byte) {
	if drop == 0 && len(insert) == 0 {
		return
	}
	for _, number := range [...]int{offset - p.passed, drop, len(insert)} {
		p.text = binary.AppendUvarint(p.text, uint64(number))
	}
	p.text, p.passed, p.size = append(p.text, insert...), offset+drop, p.size-drop+len(insert)
}

// replace is splice, but leaves out what the old bytes and the new both start with, and end with.
func (p *patch) replace(offset int, old, fresh []byte) {
	start := sharedPrefix(old, fresh)
	old, fresh = old[start:], fresh[start:]
	end := sharedSuffix(old, fresh)
	p.splice(offset+start, len(old)-end, fresh[:len(fresh)-end])
}

func (p *patch) finish() []byte { return append(p.text, 0, 0, 0) }

// stride is how many bytes are compared at once.
const stride = 16

func sharedPrefix(a, b []byte) (n int) {
	most := min(len(a), len(b))
	for n+stride <= most && [stride]byte(a[n:]) == [stride]byte(b[n:]) {
		n += stride
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

func sharedSuffix(a, b []byte) (n int) {
	most := min(len(a), len(b))
	for n+stride <= most && [stride]byte(a[len(a)-n-stride:]) == [stride]byte(b[len(b)-n-stride:]) {
		n += stride
	}
	for n < most && a[len(a)-n-1] == b[len(b)-n-1] {
		n++
	}
	return n
}

// appendPatched appends a page as the first of some patches leaves it, and gives the patches after that one.
func appendPatched(out, page, patches []byte) (_, rest []byte, err error) {
	number := func(most int) int {
		n, size := binary.Uvarint(patches)
		if size <= 0 || n > uint64(most) {
			err = errMisfit
			return 0
		}
		patches = patches[size:]
		return int(n)
	}
	if patches = patches[1:]; number(len(page)) != len(page) {
		return nil, nil, errMisfit
	}
	for {
		keep := number(len(page))
		drop, insert := number(len(page)-keep), number(len(patches))
		switch {
		case err != nil || insert > len(patches):
			return nil, nil, errMisfit
		case drop == 0 && insert == 0:
			return append(out, page...), patches, nil
		}
		out = append(append(out, page[:keep]...), patches[:insert]...)
		page, patches = page[keep+drop:], patches[insert:]
	}
}

// newMerger tells Pebble how to join a key's values: some patches, and perhaps the page below them.
func newMerger() *pebble.Merger {
	idle := new(sync.Pool)
	idle.New = func() any { return &merge{idle: idle} }
	return &pebble.Merger{Name: "cmrelay.patches.1", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		m := idle.Get().(*merge)
		m.page, m.patches = m.page[:0], m.patches[:0]
		return m, m.MergeNewer(value)
	}}
}

// merge is one use of the merger. Its memory is used again, since each event has a page merged.
type merge struct {
	idle                 *sync.Pool
	page, spare, patches []byte
}

func (m *merge) MergeNewer(value []byte) error { return m.add(len(m.patches), value) }
func (m *merge) MergeOlder(value []byte) error { return m.add(0, value) }

func (m *merge) add(offset int, value []byte) error {
	switch {
	case len(value) == 0:
		return errDamagedPage
	case value[0] == patchMark:
		m.patches = slices.Insert(m.patches, offset, value...)
	default:
		m.page = append(m.page[:0], value...)
	}
	return nil
}

func (m *merge) Finish(bool) (_ []byte, _ io.Closer, err error) {
	if len(m.page) == 0 {
		return m.patches, m, nil
	}
	count := 0
	for rest := m.patches; len(rest) > 0; count++ {
		if m.spare, rest, err = appendPatched(m.spare[:0], m.page, rest); err != nil {
			return nil, nil, err
		}
		m.page, m.spare = m.spare, m.page
	}
	m.page[0] = byte(min(count, patchMark-1))
	return m.page, m, nil
}

func (m *merge) Close() error {
	m.idle.Put(m)
	return nil
}
