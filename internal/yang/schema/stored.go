package schema

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// DefaultTag is the tag of the schema for devices that have no other.
const DefaultTag = "default"

// Untagged starts the key of a schema that no tag stands for, and its ID follows. No tag starts so, as it is not UTF-8.
const Untagged = "\xff"

// Stored is a row of the schemas table, whose key is a tag, or starts with Untagged.
type Stored struct {
	Added   time.Time `json:"added"`
	Outline Outline   `json:"outline"`
}

// Format gives the versions in which it is stored.
func (Stored) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Tagged is a schema in the table. Its tag may be empty.
type Tagged struct {
	Tag   string
	Added time.Time
	*Schema
}

// Key is that of its row.
func (t Tagged) Key() string { return cmp.Or(t.Tag, Untagged+t.ID) }

// Table is a replica's copy of the schemas table. A view writes it, and any goroutine may read it.
// The zero value is empty.
type Table struct {
	byTag atomic.Pointer[map[string]Tagged] // replaced, never changed
}

func (t *Table) all() map[string]Tagged {
	if all := t.byTag.Load(); all != nil {
		return *all
	}
	return nil
}

// Of is the schema with a tag, or nil.
func (t *Table) Of(tag string) *Schema { return t.all()[tag].Schema }

// List gives the schemas, sorted by tag.
func (t *Table) List() []Tagged {
	return slices.SortedFunc(maps.Values(t.all()), func(a, b Tagged) int { return strings.Compare(a.Key(), b.Key()) })
}

// Set applies a row, or with nil deletes it. Tags with equal outlines share one Schema.
func (t *Table) Set(tag string, row *Stored) {
	var s *Schema
	if row != nil {
		s, _ = New(row.Outline) // Junk counts as no schema, as it does in the other tables.
	}
	next := map[string]Tagged{}
	for key, other := range t.all() {
		if s != nil && other.ID == s.ID {
			s = other.Schema
		}
		next[key] = other
	}
	if delete(next, tag); s != nil {
		name, _, _ := strings.Cut(tag, Untagged)
		next[tag] = Tagged{Tag: name, Added: row.Added, Schema: s}
	}
	t.byTag.Store(&next)
}
