package tree

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// Rows is a table that is sorted by key.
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

// Draft is changes on top of a table. The zero value is an empty table.
type Draft struct {
	below   Rows
	changed btree.Map[string, []byte]
}

// NewDraft starts with no changes.
func NewDraft(below Rows) *Draft { return &Draft{below: below} }

// Set changes a row, or drops it if the value is nil.
func (d *Draft) Set(key string, value []byte) { d.changed.Set(key, value) }

// Get implements Rows.
func (d *Draft) Get(key string) []byte {
	if value, changed := d.changed.Get(key); changed || d.below == nil {
		return value
	}
	return d.below.Get(key)
}

// Seek implements Rows.
func (d *Draft) Seek(from, prefix string) (key string, value []byte) {
	if d.below != nil {
		key, value = d.below.Seek(from, prefix)
	}
	d.changed.Ascend(from, func(changedKey string, changed []byte) bool {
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

// Changes lists the rows that differ from the table's. Dropped rows come first, children before parents. Written rows
// follow, parents before children. In this order, a crash part of the way through leaves no row without its parent,
// and the same edit still finds its target.
func (d *Draft) Changes() []Change {
	var dropped, written []Change
	d.changed.Scan(func(key string, value []byte) bool {
		switch {
		case bytes.Equal(value, d.below.Get(key)):
		case value == nil:
			dropped = append(dropped, Change{Key: key})
		default:
			written = append(written, Change{key, value})
		}
		return true
	})
	slices.Reverse(dropped)
	return append(dropped, written...)
}

// Children yields the key and value of each direct child of parent. The value is nil for a child that has no row of
// its own, but has rows below it.
func Children(rows Rows, parent string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for from := parent + "\x00"; ; {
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
