package tree

import (
	"bytes"
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// Rows is a table that is sorted by key. Nobody changes the bytes of a value that it has given out.
type Rows interface {
	// Get returns nil for a row that is absent.
	Get(key string) []byte
	// Seek returns the first row from a key on that has the prefix. The value is nil if there is none.
	Seek(from, prefix string) (key string, value []byte)
}

// Change is a row's new value, or nil if it is dropped.
type Change struct {
	Key   string
	Value []byte
}

// Sorted holds a draft's changes by key. A nil value is a dropped row.
type Sorted interface {
	Set(key string, value []byte)
	Get(key string) (value []byte, found bool)
	Ascend(from string, visit func(key string, value []byte) bool)
	Close()
}

type inMemory struct{ btree.Map[string, []byte] }

func (m *inMemory) Set(key string, value []byte) { m.Map.Set(key, value) }
func (m *inMemory) Close()                       {}

const (
	// draftBytes is how much a draft keeps in memory, if it has another place.
	draftBytes = 8 << 20
	// rowOverhead is about what a row takes in memory besides its key and value.
	rowOverhead = 80
)

// Draft is changes on top of a table. The zero value is an empty table.
type Draft struct {
	below    Rows
	overflow func() Sorted
	memory   inMemory
	bytes    int
	moved    Sorted // has all changes, once they have outgrown memory
}

// NewDraft starts with no changes. When they grow large, it moves them to what overflow makes, unless that is nil.
func NewDraft(below Rows, overflow func() Sorted) *Draft {
	return &Draft{below: below, overflow: overflow}
}

// Close frees what overflow has made.
func (d *Draft) Close() { d.changed().Close() }

func (d *Draft) changed() Sorted {
	if d.moved != nil {
		return d.moved
	}
	return &d.memory
}

// Set changes a row, or drops it if the value is nil.
func (d *Draft) Set(key string, value []byte) {
	if d.moved != nil {
		d.moved.Set(key, value)
		return
	}
	old, replaced := d.memory.Map.Set(key, value)
	if d.bytes += cap(value) - cap(old); !replaced {
		d.bytes += len(key) + rowOverhead
	}
	if d.bytes > draftBytes && d.overflow != nil {
		d.moved = d.overflow()
		for key, value := range d.memory.Scan {
			d.moved.Set(key, value)
		}
		d.memory = inMemory{}
	}
}

// Get implements Rows.
func (d *Draft) Get(key string) []byte {
	if value, changed := d.changed().Get(key); changed || d.below == nil {
		return value
	}
	return d.below.Get(key)
}

// Seek implements Rows.
func (d *Draft) Seek(from, prefix string) (key string, value []byte) {
	if d.below != nil && d.moved == nil && d.memory.Len() == 0 {
		return d.below.Seek(from, prefix)
	}
	return d.seekAmongChanges(from, prefix)
}

func (d *Draft) seekAmongChanges(from, prefix string) (key string, value []byte) {
	if d.below != nil {
		key, value = d.below.Seek(from, prefix)
	}
	d.changed().Ascend(from, func(changedKey string, changed []byte) bool {
		switch {
		case !strings.HasPrefix(changedKey, prefix) || value != nil && key < changedKey:
			return false
		case changed != nil:
			key, value = changedKey, changed
			return false
		case value != nil && key == changedKey:
			key, value = d.below.Seek(key+"\x00", prefix)
		}
		return true
	})
	return key, value
}

// Drop drops every row that has the prefix.
func (d *Draft) Drop(prefix string) {
	for key, value := d.Seek(prefix, prefix); value != nil; key, value = d.Seek(key+"\x00", prefix) {
		d.Set(key, nil)
	}
}

// For gives a table for reading the rows with a prefix. If none of them has changed, that is the table below, which
// spares each read a search of the draft.
func (d *Draft) For(prefix string) Rows {
	rows := d.below
	d.changed().Ascend(prefix, func(key string, _ []byte) bool {
		if strings.HasPrefix(key, prefix) {
			rows = d
		}
		return false
	})
	return rows
}

// MergeInto moves the changes into the draft below, and leaves none. Changes that have outgrown memory aren't copied.
func (d *Draft) MergeInto(below *Draft) {
	if d.moved != nil && below.moved == nil {
		for key, value := range below.memory.Scan {
			if _, newer := d.moved.Get(key); !newer {
				d.moved.Set(key, value)
			}
		}
		below.memory, below.moved = inMemory{}, d.moved
	} else {
		for row := range d.Changes() {
			below.Set(row.Key, row.Value)
		}
		d.Close()
	}
	d.memory, d.bytes, d.moved = inMemory{}, 0, nil
}

// Changes yields the rows that differ from the table's, sorted by key.
func (d *Draft) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		d.changed().Ascend("", func(key string, value []byte) bool {
			return bytes.Equal(value, d.below.Get(key)) || yield(Change{key, value})
		})
	}
}

// Children yields the key and value of each direct child of parent. The value is nil for a child that has no row of
// its own, but has rows below it.
func Children(rows Rows, parent string) iter.Seq2[string, []byte] {
	return childrenFrom(rows, parent, "")
}

// childrenFrom starts at the child with a segment, or where that would be.
func childrenFrom(rows Rows, parent, first string) iter.Seq2[string, []byte] {
	start := parent + "\x00"
	if first != "" {
		start = parent + first + "/"
	}
	return func(yield func(string, []byte) bool) {
		for from := start; ; {
			key, value := rows.Seek(from, parent)
			if value == nil {
				return
			}
			segment, rest, whole := strings.Cut(key[len(parent):], "/")
			if from = key + "\x00"; !whole {
				continue
			}
			if rest != "" {
				value = nil
			}
			if from = parent + segment + "0"; !yield(parent+segment+"/", value) { // '0' follows '/'
				return
			}
		}
	}
}
