package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"sort"
	"strings"
)

// A page is some rows of one device that follow each other, as one value of the database. Fetching a value costs far
// more than searching it, and an event needs some twenty rows. So a device of the usual size is one page.
//
// Its first byte counts the patches that were last merged into it. Each row then has a head, its key and its value.
// The head has the lengths of those two, and the time of the row's record in Unix milliseconds.
const firstRow, headBytes = 1, 4 + 4 + 8

// A page that grows past largestPage is split into pages of splitPage bytes. Those are smaller, since an edit in a
// large device needs little of each page that it fetches.
const splitPage, largestPage = 12 << 10, 56 << 10

var errDamagedPage = errors.New("a page is damaged")

// page has the rows from a key up to its end. It is stored under that end, so one seek finds the page of any key.
type page struct {
	// from is the lowest key that is known to belong to it.
	from, end string
	// text is empty if the database lacks the page.
	text []byte
	rows []pageRow
}

type pageRow struct {
	offset int
	// value is a copy that outlasts the page's memory. It is made when it is first asked for.
	value []byte
}

// deviceEnd is the end of the last page of a key's device. The keys of a device are alike up to their first slash.
func deviceEnd(key string) string {
	if device, _, found := strings.Cut(key, "/"); found {
		return device + "0" // '0' follows '/'
	}
	return key + "\x00"
}

func appendHead(text []byte, key string, value []byte, written int64) []byte {
	text = binary.LittleEndian.AppendUint32(text, uint32(len(key)))
	text = binary.LittleEndian.AppendUint32(text, uint32(len(value)))
	return binary.LittleEndian.AppendUint64(text, uint64(written))
}

// index finds the rows of the page's text.
func (p *page) index() error {
	clear(p.rows)
	p.rows = p.rows[:0]
	if len(p.text) <= firstRow || p.text[0] == patchMark {
		return errDamagedPage
	}
	for offset := firstRow; offset < len(p.text); {
		head := p.text[offset:]
		if len(head) < headBytes {
			return errDamagedPage
		}
		p.rows = append(p.rows, pageRow{offset: offset})
		if offset += headBytes + int(binary.LittleEndian.Uint32(head)) + int(binary.LittleEndian.Uint32(head[4:])); offset > len(p.text) {
			return errDamagedPage
		}
	}
	return nil
}

func (p *page) covers(key string) bool { return p.from <= key && key < p.end }

// offset is where a row starts, or for the one after the last, where the text ends.
func (p *page) offset(i int) int {
	if i < len(p.rows) {
		return p.rows[i].offset
	}
	return max(firstRow, len(p.text))
}

func (p *page) key(i int) []byte {
	row := p.text[p.rows[i].offset:]
	return row[headBytes:][:binary.LittleEndian.Uint32(row)]
}

func (p *page) value(i int) []byte {
	row := &p.rows[i]
	if row.value == nil {
		row.value = bytes.Clone(p.text[row.offset+headBytes+len(p.key(i)) : p.offset(i+1)])
	}
	return row.value
}

func (p *page) written(i int) int64 {
	return int64(binary.LittleEndian.Uint64(p.text[p.rows[i].offset+8:]))
}

// search gives the number of the first row from a key on, and reports whether that has the key.
func (p *page) search(key string) (int, bool) {
	i := sort.Search(len(p.rows), func(i int) bool { return string(p.key(i)) >= key })
	return i, i < len(p.rows) && string(p.key(i)) == key
}

// split yields the end and the rows' text of each page that this one should become.
func (p *page) split() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		start := firstRow
		for i := 1; i < len(p.rows) && len(p.text) > largestPage; i++ {
			if p.offset(i+1)-start > splitPage {
				// The end is the shortest key that lies between the two rows.
				if !yield(string(p.key(i)[:sharedPrefix(p.key(i-1), p.key(i))+1]), p.text[start:p.offset(i)]) {
					return
				}
				start = p.offset(i)
			}
		}
		yield(p.end, p.text[start:])
	}
}
