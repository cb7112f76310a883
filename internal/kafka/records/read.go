// Package records reads a topic's committed records for a command, outside any consumer group.
package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Range is a part of a topic. The zero value is all that it holds now.
type Range struct {
	Since   time.Time       // leaves out older records
	Last    int64           // leaves out all but so many offsets of each partition
	From    map[int32]int64 // leaves out the offsets before these, by partition
	OnlyNew bool            // leaves out all that the topic holds now
	Follow  bool            // goes on past the present end
	only    *position
}

type position struct {
	partition int32
	offset    int64
}

// Reader reads a Range.
type Reader struct {
	client       *kgo.Client
	topic        string
	decompressor *kafka.Decompressor
	ends         map[int32]int64 // of the partitions with more to read; nil when following
	buffer       []*kgo.Record
}

// Open fixes the range's offsets, so that the reader misses nothing that is written after it returns.
func Open(ctx context.Context, conn kafka.Connection, topic string, part Range) (*Reader, error) {
	decompressor := kafka.NewDecompressor()
	client, err := conn.Client(fetching(decompressor)...)
	if err != nil {
		return nil, err
	}
	starts, ends, err := part.offsets(ctx, kadm.NewClient(client), topic)
	if err != nil {
		client.Close()
		return nil, Explain(topic, err)
	}
	r, from := &Reader{client: client, topic: topic, decompressor: decompressor}, map[int32]kgo.Offset{}
	if !part.Follow {
		r.ends = map[int32]int64{}
	}
	starts.Each(func(start kadm.ListedOffset) {
		end, _ := ends.Lookup(topic, start.Partition)
		start.Offset = max(start.Offset, part.From[start.Partition])
		if part.Last > 0 {
			start.Offset = max(start.Offset, end.Offset-part.Last)
		}
		if only := part.only; only != nil {
			if start.Partition != only.partition {
				return
			}
			start.Offset, end.Offset = max(start.Offset, only.offset), min(end.Offset, only.offset+1)
		}
		if !part.Follow {
			if start.Offset >= end.Offset {
				return
			}
			r.ends[start.Partition] = end.Offset
		}
		from[start.Partition] = kgo.NewOffset().At(start.Offset)
	})
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: from})
	return r, nil
}

func fetching(decompressor *kafka.Decompressor) []kgo.Opt {
	// Transaction markers are kept because one may be the last thing in a partition.
	return []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(time.Second), kgo.WithDecompressor(decompressor)}
}

func (r Range) offsets(ctx context.Context, admin *kadm.Client, topic string) (starts, ends kadm.ListedOffsets, err error) {
	ends, err = admin.ListCommittedOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil || r.OnlyNew {
		return ends, ends, err
	}
	if r.Since.IsZero() {
		starts, err = admin.ListStartOffsets(ctx, topic)
	} else {
		starts, err = admin.ListOffsetsAfterMilli(ctx, r.Since.UnixMilli(), topic)
	}
	return starts, ends, cmp.Or(err, starts.Error())
}

// Next returns the next record, each partition's in order, or nil at the range's end.
func (r *Reader) Next(ctx context.Context) (*kgo.Record, error) {
	for r.ends == nil || len(r.ends) > 0 {
		if len(r.buffer) == 0 {
			fetches := r.client.PollFetches(ctx)
			r.decompressor.Reset()
			for _, failed := range fetches.Errors() {
				if !errors.Is(failed.Err, kafka.ErrFetchFull) {
					return nil, Explain(r.topic, failed.Err)
				}
			}
			r.buffer = fetches.Records()
			continue
		}
		record := r.buffer[0]
		r.buffer[0], r.buffer = nil, r.buffer[1:]
		end := r.ends[record.Partition]
		if record.Offset+1 >= end {
			delete(r.ends, record.Partition)
		}
		if !record.Attrs.IsControl() && (r.ends == nil || record.Offset < end) {
			return record, nil
		}
	}
	return nil, nil
}

// Close ends the reader's connections.
func (r *Reader) Close() { r.client.Close() }

// Each calls visit with every record of a range, until it returns false.
func Each(ctx context.Context, conn kafka.Connection, topic string, part Range, visit func(*kgo.Record) bool) error {
	reader, err := Open(ctx, conn, topic, part)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		if record, err := reader.Next(ctx); record == nil || !visit(record) {
			return err
		}
	}
}

// At returns one record, or nil if the topic has none there.
func At(ctx context.Context, conn kafka.Connection, topic string, partition int32, offset int64) (found *kgo.Record, err error) {
	err = Each(ctx, conn, topic, Range{only: &position{partition, offset}}, func(record *kgo.Record) bool {
		found = record
		return false
	})
	return found, err
}

// ErrNoTopic is the cause when a topic is missing.
var ErrNoTopic = errors.New("does not exist")

// Explain puts a broker's error about a topic in plain words.
func Explain(topic string, err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("the topic %s %w", topic, ErrNoTopic)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("the broker's ACLs forbid this on the topic %s: %w", topic, err)
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}
