package store

import (
	"bytes"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// scratch makes files for the drafts that outgrow memory. With the zero value, they stay in memory.
type scratch struct {
	overflow func() tree.Sorted
	// err is the first fault of any file. After it all files seem empty, so nothing that a draft says may be used.
	err error
}

func (s *scratch) overflowTo(at stateDir) {
	s.overflow = func() tree.Sorted {
		f := &scratchFile{scratch: s}
		var err error
		if f.db, err = at.create(temporaryKind); f.ok(err) {
			f.batch = f.db.pebble.NewIndexedBatch()
		}
		return f
	}
}

// ok records a fault, and reports whether there has been none.
func (s *scratch) ok(err error) bool {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("keep a large edit on disk: %w", err)
	}
	return s.err == nil
}

// scratchFile holds one draft's changes. A dropped row has an empty value, which no other row has.
type scratchFile struct {
	*scratch
	db    *database
	batch *pebble.Batch // has the latest changes
	// idle is kept from one look to the next, which is mostly close by. Making an iterator costs more than using it.
	idle *pebble.Iterator
}

func (f *scratchFile) Set(key string, value []byte) {
	if f.err == nil && f.ok(f.batch.Set([]byte(key), value, nil)) && full(f.batch) {
		f.closeIdle()
		f.ok(f.db.write(f.batch))
	}
}

func (f *scratchFile) closeIdle() {
	if f.idle != nil {
		f.ok(f.db.check(f.idle.Close()))
		f.idle = nil
	}
}

func (f *scratchFile) Get(key string) (value []byte, found bool) {
	f.look(func(at *pebble.Iterator) {
		if found = at.SeekGE([]byte(key)) && string(at.Key()) == key; found {
			value = rowOf(at.Value())
		}
	})
	return value, found
}

func rowOf(stored []byte) []byte {
	if len(stored) == 0 {
		return nil
	}
	return bytes.Clone(stored)
}

func (f *scratchFile) Ascend(from string, visit func(string, []byte) bool) {
	f.look(func(at *pebble.Iterator) {
		for found := at.SeekGE(seekKey(from)); found && visit(string(at.Key()), rowOf(at.Value())); {
			found = at.Next()
		}
	})
}

// look gives use an iterator of its own, which has all changes so far. use must make none.
func (f *scratchFile) look(use func(*pebble.Iterator)) {
	if f.err != nil {
		return
	}
	at, err := f.idle, error(nil)
	if f.idle = nil; at != nil {
		at.SetOptions(&pebble.IterOptions{}) // This shows it the batch's new rows.
	} else if at, err = f.batch.NewIter(nil); !f.ok(err) {
		return
	}
	defer func() {
		f.closeIdle()
		f.idle = at
		f.ok(f.db.check(at.Error()))
	}()
	use(at)
}

// Close deletes the files.
func (f *scratchFile) Close() {
	if f.db != nil {
		f.closeIdle()
		f.db.close(false)
	}
}
