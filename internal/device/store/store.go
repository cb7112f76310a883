// Package store keeps some partitions of the cache table on disk, in one Pebble database.
//
// It has only rows that are committed, and with each partition a checkpoint that says how far they reach. So the folder
// may be behind the topic after a crash, and is never ahead of it. The topic is the truth.
//
// Rows are stored in pages of about one device (page.go), and a change to a page as a patch (patch.go). So an event
// fetches one value, and writes little more than the leaves that it changes.
//
// The store is Pebble, because unlike bbolt it notices damage and compresses its files. A partition is dropped and read
// again if it can't be trusted: if it is of another topic id, is ahead of a topic that lost records, is damaged, could
// not be written, or was last up to date more than half of delete.retention.ms ago and so may have missed tombstones.
package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A key of the database starts with one of these, and goes on with a partition's number.
const (
	checkpointKey = 1
	pageKey       = 2
)

func keyOf(kind byte, partition int32) []byte {
	return binary.BigEndian.AppendUint16([]byte{kind}, uint16(partition))
}

// Table is what the brokers say of the cache table.
type Table struct {
	Topic, ID string
	// Tombstones is how long the topic keeps them.
	Tombstones time.Duration
}

// Store is safe for concurrent use. Its first fault ends it.
type Store struct {
	table Table
	dir   stateDir
	db    *database
	log   *slog.Logger
	open  sync.WaitGroup // counts the Rows
	// idlePages has the buffers of closed Rows, so that an event allocates no page.
	idlePages sync.Pool

	mu          sync.Mutex
	checkpoints map[int32]checkpoint
	// revisions counts each partition's writes.
	revisions map[int32]uint64
}

// Open goes on from a folder in dir that is of this table and that no other replica has, or else starts empty.
func Open(dir string, table Table, log *slog.Logger) (*Store, error) {
	return stateDirAt(dir).open(table, log)
}

func (p stateDir) open(table Table, log *slog.Logger) (_ *Store, err error) {
	p.deleteLeftovers()
	s := &Store{table: table, dir: p, log: log, checkpoints: map[int32]checkpoint{}, revisions: map[int32]uint64{}}
	s.idlePages.New = func() any { return new(page) }
	for found := range p.unused(table.Topic) {
		if err := s.reopen(found); err != nil {
			log.Warn("a folder of the cache can't be trusted, and is deleted", "folder", found.path, "reason", err.Error())
			continue
		}
		log.Info("the cache goes on from its folder", "folder", found.path)
		return s, nil
	}
	clear(s.checkpoints)
	s.db, err = p.create(table.Topic)
	return s, err
}

func (s *Store) reopen(found *folder) (err error) {
	if s.db, err = openDatabase(found, tuningFor(s.table.Topic)); err != nil {
		return err
	}
	if err = s.readCheckpoints(); err != nil {
		s.db.close(false)
	}
	return err
}

func (s *Store) readCheckpoints() (err error) {
	clear(s.checkpoints)
	all, err := s.db.pebble.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, all.Close()) }()
	for found := all.First(); found && all.Key()[0] != pageKey; found = all.Next() {
		at, err := versioned.Unmarshal[checkpoint](all.Value())
		switch {
		case err != nil || len(all.Key()) != len(keyOf(checkpointKey, 0)):
			return errors.New("it is of another release")
		case s.table.ID == "":
			return errors.New("the brokers give topics no ids")
		case at.TopicID != s.table.ID:
			return errors.New("the topic was made again, or is another cluster's")
		}
		s.checkpoints[int32(binary.BigEndian.Uint16(all.Key()[1:]))] = at
	}
	return nil
}

// Close waits until all Rows are closed. It leaves the folder for the next start, unless its files have failed.
func (s *Store) Close() {
	s.open.Wait()
	s.db.close(true)
}

// Err is the store's fault, if it has had one. Nothing that was read from it may be used then.
func (s *Store) Err() error { return s.db.check(nil) }

// AwaitFault returns when the store's files have failed, or ctx ends.
func (s *Store) AwaitFault(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-s.db.working.Done():
	}
	return s.Err()
}

// Partitions lists those that the store has rows of.
func (s *Store) Partitions() []int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.checkpoints))
}

func (s *Store) setCheckpoint(batch *pebble.Batch, partition int32, at checkpoint) error {
	stored, _ := versioned.Marshal(at)                          // of numbers, a string and a time
	_ = batch.Set(keyOf(checkpointKey, partition), stored, nil) // Only an indexed batch can fail.
	s.checkpoints[partition] = at
	return s.db.write(batch)
}

// Checkpoint puts the store on disk, and notes that some partitions have all that the topic has now.
func (s *Store) Checkpoint(partitions []int32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range partitions {
		// After a longer break, tombstones may have been missed, and the next start must not go on from here.
		if at, found := s.checkpoints[partition]; found && time.Now().Round(0).Sub(at.CaughtUp) <= s.table.maxAge() {
			at.CaughtUp = time.Now()
			if err := s.setCheckpoint(new(pebble.Batch), partition, at); err != nil {
				return err
			}
		}
	}
	return s.db.flush()
}

// CheckNext fails if the topic has given a new row an offset that the store has passed.
func (s *Store) CheckNext(partition int32, row *kafka.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if row.Offset <= s.checkpoints[partition].Last {
		return ErrTruncated
	}
	return nil
}

// Drop forgets a partition.
func (s *Store) Drop(partition int32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := new(pebble.Batch)
	// Only an indexed batch can fail.
	_, _ = batch.DeleteRange(keyOf(pageKey, partition), keyOf(pageKey, partition+1), nil), batch.Delete(keyOf(checkpointKey, partition), nil)
	delete(s.checkpoints, partition)
	s.revisions[partition]++
	return s.db.write(batch)
}

// Compact frees the disk space of a partition that was dropped. Files hold several partitions, so that takes a rewrite.
func (s *Store) Compact(ctx context.Context, partition int32) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.db.working, cancel)()
	err := s.db.pebble.Compact(ctx, keyOf(pageKey, partition), keyOf(pageKey, partition+1), false)
	return cmp.Or(s.Err(), err)
}
