package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// mostKnownBytes bounds the rows that one Rows remembers, each of which takes about knownRowBytes more.
	mostKnownBytes, knownRowBytes = 512 << 10, 64
)

// Rows is one partition as it was at one instant, for one goroutine. tree.Rows has no errors, so after a fault all rows
// seem absent: ask Err before using what came of them.
type Rows struct {
	store     *Store
	partition int32
	prefix    []byte
	at        *pebble.Iterator // nil after a fault
	scratch   scratch
	// known has the rows that were asked for lately, and knownBytes their size. An edit, its differences and the
	// batch's end all ask for the same ones.
	known      map[string][]byte
	knownBytes int
	// from and limit are the memory of a seek's keys.
	from, limit []byte
}

// Rows gives a partition as it is now.
func (s *Store) Rows(partition int32) *Rows {
	r := &Rows{store: s, partition: partition, prefix: keyOf(rowKey, partition), known: map[string][]byte{}}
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

// found gives the row at which a seek has ended, if it has found one.
func (r *Rows) found(valid bool) (key, value []byte) {
	if valid {
		key, value = r.at.Key()[len(r.prefix):], r.at.Value()
	}
	if err := r.at.Error(); err != nil {
		r.store.db.fail(err)
		return nil, nil
	}
	return key, value
}

func (r *Rows) key(into []byte, key string) []byte {
	return append(append(into[:0], r.prefix...), key...)
}

// Get implements tree.Rows.
func (r *Rows) Get(key string) []byte {
	value, known := r.known[key]
	if known || r.at == nil {
		return value
	}
	// To Pebble a whole key is a prefix, and only this kind of seek skips files by their filters.
	r.from = r.key(r.from, key)
	_, value = r.found(r.at.SeekPrefixGE(r.from))
	if r.knownBytes > mostKnownBytes {
		clear(r.known)
		r.knownBytes = 0
	}
	value = bytes.Clone(value)
	r.known[key], r.knownBytes = value, r.knownBytes+len(key)+len(value)+knownRowBytes
	return value
}

// Seek implements tree.Rows. It has a limit, so that it doesn't pass all the dropped rows that follow what it looks for.
func (r *Rows) Seek(from, prefix string) (string, []byte) {
	if r.at == nil {
		return "", nil
	}
	r.from, r.limit = r.key(r.from, from), r.key(r.limit, prefix)
	if key, value := r.found(r.at.SeekGEWithLimit(r.from, pastPrefix(r.limit)) == pebble.IterValid); bytes.HasPrefix(key, []byte(prefix)) {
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
