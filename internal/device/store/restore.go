package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Log is one partition of the table's topic.
type Log struct {
	Start, End int64
	// Read fetches committed records from an offset on.
	Read func(ctx context.Context, offset int64) (kafka.Chunk, error)
	// RecordAt gives whatever has an offset, be it a marker or an aborted record, or nil if compaction has removed that.
	RecordAt func(ctx context.Context, offset int64) (*kafka.Record, error)
	// Truncated is told of offsets at which the store has rows that the topic has lost. More may be lost before them.
	Truncated func(from, to int64) error
	// Take gives a record's row, and reports whether it counts. An error stops the reading.
	Take func(*kafka.Record) (tree.Change, bool, error)
}

// Restore reads a partition up to the log's end. It goes on from what the store has, if that can be trusted.
func (s *Store) Restore(ctx context.Context, partition int32, log Log) error {
	next, err := s.resume(ctx, partition, log)
	for err == nil && next < log.End {
		var got kafka.Chunk
		if got, err = log.Read(ctx, next); err != nil {
			break
		}
		if next = got.Next; len(got.Records) > 0 {
			err = s.writeRecords(partition, got.Records, log)
		}
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.checkpoints[partition]
	at.CaughtUp = time.Now()
	return s.setCheckpoint(new(pebble.Batch), partition, at)
}

func (s *Store) writeRecords(partition int32, records []*kafka.Record, log Log) error {
	type version struct {
		value   []byte
		written int64
	}
	latest := make(map[string]version, len(records))
	for _, record := range records {
		if row, counts, err := log.Take(record); err != nil {
			return err
		} else if counts {
			latest[row.Key] = version{row.Value, record.Timestamp.UnixMilli()}
		}
	}
	onto := s.Rows(partition)
	defer onto.Close()
	return s.write(onto, func(yield func(tree.Change, int64) bool) {
		for _, key := range slices.Sorted(maps.Keys(latest)) {
			if row := latest[key]; !yield(tree.Change{Key: key, Value: row.value}, row.written) {
				return
			}
		}
	}, records[len(records)-1])
}

// resume gives the offset to read from, and drops what can't be trusted.
func (s *Store) resume(ctx context.Context, partition int32, log Log) (int64, error) {
	s.mu.Lock()
	at, kept := s.checkpoints[partition]
	s.mu.Unlock()
	if kept {
		var last *kafka.Record
		if log.Start <= at.Last && at.Last < log.End {
			var err error
			if last, err = log.RecordAt(ctx, at.Last); err != nil {
				return 0, err
			}
		}
		reason := at.distrust(s.table, log.Start, log.End, last, time.Now())
		if reason == nil {
			return max(at.Last+1, log.Start), nil
		}
		if errors.Is(reason, ErrTruncated) {
			if err := log.Truncated(min(at.Last, log.End), at.Last+1); err != nil {
				return 0, err
			}
		}
		s.log.Warn("a partition in the cache's folder can't be trusted, and is read again", "partition", partition, "reason", reason.Error())
		if err := s.Drop(partition); err != nil {
			return 0, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return log.Start, s.setCheckpoint(new(pebble.Batch), partition, checkpoint{TopicID: s.table.ID, CaughtUp: time.Now(), Last: -1})
}
