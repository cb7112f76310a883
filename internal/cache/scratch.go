package cache

import (
	"bytes"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// scratch makes files for the drafts that outgrow memory. With the zero value, they stay in memory.
type scratch struct {
	overflow func() tree.Sorted
	// err is the first fault of any file. After it all files seem empty, so nothing that a draft says may be used.
	err error
}

func (s *scratch) overflowTo(dir string) {
	s.overflow = func() tree.Sorted {
		f := &scratchFile{scratch: s}
		var err error
		if f.db, err = openUnnamed(dir); f.ok(err) {
			f.begin()
		}
		return f
	}
}

// ok records a fault, and reports whether there has been none.
func (s *scratch) ok(err error) bool {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("keep a large edit in a file: check --state-dir: %w", err)
	}
	return s.err == nil
}

// scratchFile holds one draft's changes. It always has a transaction open, and commits only to free memory.
// A dropped row has an empty value, which no other row has.
type scratchFile struct {
	*scratch
	db         *bbolt.DB
	tx         *bbolt.Tx
	bucket     *bbolt.Bucket
	mapped     mapping
	rows, size int // in this transaction
}

func (f *scratchFile) begin() {
	var err error
	if f.tx, err = f.db.Begin(true); f.ok(err) {
		f.bucket, err = f.tx.CreateBucketIfNotExists([]byte(cacheBucket))
		f.ok(err)
	}
	f.rows, f.size = 0, 0
}

func (f *scratchFile) Set(key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	if f.err != nil || !f.ok(f.bucket.Put([]byte(key), value)) {
		return
	}
	f.mapped.touch(f.tx, len(key)+len(value))
	f.rows, f.size = f.rows+1, f.size+len(key)+len(value)
	if (f.rows >= pendingRows || f.size >= pendingBytes) && f.ok(f.tx.Commit()) {
		f.begin()
	}
}

// read copies a value, as it must outlive the transaction.
func (f *scratchFile) read(key, value []byte) []byte {
	if f.mapped.touch(f.tx, len(key)+len(value)); len(value) == 0 {
		return nil
	}
	return bytes.Clone(value)
}

func (f *scratchFile) Get(key string) ([]byte, bool) {
	if f.err != nil {
		return nil, false
	}
	value := f.bucket.Get([]byte(key))
	return f.read(nil, value), value != nil
}

func (f *scratchFile) Ascend(from string, visit func(string, []byte) bool) {
	if f.err == nil {
		at := f.bucket.Cursor()
		for key, value := at.Seek([]byte(from)); key != nil && visit(string(key), f.read(key, value)); {
			key, value = at.Next()
		}
	}
}

func (f *scratchFile) Reverse(visit func(string, []byte) bool) {
	if f.err == nil {
		at := f.bucket.Cursor()
		for key, value := at.Last(); key != nil && visit(string(key), f.read(key, value)); {
			key, value = at.Prev()
		}
	}
}

// Close frees the file. Nothing in it is wanted any more, so no error matters.
func (f *scratchFile) Close() {
	if f.tx != nil {
		_ = f.tx.Rollback()
	}
	if f.db != nil {
		_ = f.db.Close()
	}
}
