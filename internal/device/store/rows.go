package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Rows is one partition as it was at one instant, for one goroutine. tree.Rows has no errors, so after a fault all rows
// seem absent: ask Err before using what came of them.
type Rows struct {
	store     *Store
	partition int32
	prefix    []byte
	at        *pebble.Iterator // nil after a fault
	scratch   scratch
}

// Rows gives a partition as it is now.
func (s *Store) Rows(partition int32) *Rows {
	r := &Rows{store: s, partition: partition, prefix: keyOf(rowKey, partition)}
	s.open.Add(1)
	r.scratch.overflowTo(s.dir)
	at, err := s.db.pebble.NewIter(&pebble.IterOptions{LowerBound: r.prefix, UpperBound: keyOf(rowKey, partition+1)})
	if r.at = at; err != nil {
		s.db.fail(err)
	}
	return r
}

// Draft starts changes on top of these rows or of another draft. Large ones wait in files beside the store's.
func (r *Rows) Draft(below tree.Rows) *tree.Draft { return tree.NewDraft(below, r.scratch.overflow) }

// Err is the first fault of the store or of a draft's files. They share a disk, so either ends the store, and other
// replicas take its partitions.
func (r *Rows) Err() error { return r.store.db.check(r.scratch.err) }

// Keep gives the store the changes of a draft on these rows, once they are committed. last is the last of them in the
// topic. The store can't go on without them, so any fault ends it.
func (r *Rows) Keep(draft *tree.Draft, last *kafka.Record) {
	rows := func(yield func(tree.Change) bool) {
		for row := range draft.Changes() {
			if r.Err() != nil || !yield(row) {
				break
			}
		}
		_ = r.Err() // This keeps the checkpoint from being written.
	}
	_ = r.store.write(r.partition, rows, last) // The store keeps the fault.
}

// Close lets go of the instant.
func (r *Rows) Close() {
	defer r.store.open.Done()
	if r.at != nil {
		_ = r.store.db.check(r.at.Close()) // The store keeps the fault.
	}
}

// seek has a limit, so that it doesn't pass all the dropped rows that follow what it looks for.
func (r *Rows) seek(from string, limit []byte) (key, value []byte) {
	if r.at == nil {
		return nil, nil
	}
	if r.at.SeekGEWithLimit(r.key(from), limit) == pebble.IterValid {
		key, value = r.at.Key()[len(r.prefix):], r.at.Value()
	}
	if err := r.at.Error(); err != nil {
		r.store.db.fail(err)
		return nil, nil
	}
	return key, value
}

func (r *Rows) key(key string) []byte {
	return append(append(make([]byte, 0, len(r.prefix)+len(key)+1), r.prefix...), key...)
}

// Get implements tree.Rows.
func (r *Rows) Get(key string) []byte {
	if found, value := r.seek(key, append(r.key(key), 0)); string(found) == key {
		return bytes.Clone(value)
	}
	return nil
}

// Seek implements tree.Rows.
func (r *Rows) Seek(from, prefix string) (string, []byte) {
	if key, value := r.seek(from, pastPrefix(r.key(prefix))); bytes.HasPrefix(key, []byte(prefix)) {
		return string(key), bytes.Clone(value)
	}
	return "", nil
}

// pastPrefix turns a prefix into the least key above all that have it.
func pastPrefix(limit []byte) []byte {
	for ; len(limit) > 0; limit = limit[:len(limit)-1] {
		if limit[len(limit)-1]++; limit[len(limit)-1] != 0 {
			return limit
		}
	}
	return nil
}

// TemporaryDraft starts an empty table that keeps large changes in a folder. fault gives the first fault of its files.
func TemporaryDraft(dir string) (draft *tree.Draft, fault func() error) {
	files := new(scratch)
	files.overflowTo(stateDirAt(dir))
	return tree.NewDraft(nil, files.overflow), func() error { return files.err }
}
