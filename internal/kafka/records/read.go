// Package records reads a topic's committed records, outside any consumer group.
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

// offsets gives, by partition, where the range starts and where it ends now.
func (r Range) offsets(ctx context.Context, admin *kadm.Client, topic string) (starts, ends []int64, err error) {
	last, err := admin.ListCommittedOffsets(ctx, topic)
	if err = cmp.Or(err, last.Error()); err != nil {
		return nil, nil, err
	}
	first := last
	switch {
	case r.OnlyNew:
	case r.Since.IsZero():
		first, err = admin.ListStartOffsets(ctx, topic)
	default:
		first, err = admin.ListOffsetsAfterMilli(ctx, r.Since.UnixMilli(), topic)
	}
	for partition := range int32(len(last[topic])) {
		start, end := max(first[topic][partition].Offset, r.From[partition]), last[topic][partition].Offset
		if r.Last > 0 {
			start = max(start, end-r.Last)
		}
		if only := r.only; only != nil && partition == only.partition {
			start, end = max(start, only.offset), min(end, only.offset+1)
		} else if only != nil {
			start = end
		}
		starts, ends = append(starts, start), append(ends, end)
	}
	return starts, ends, cmp.Or(err, first.Error())
}

// Each calls visit with every record of a range, each partition's in order, until it returns false. It passes over
// records that are removed meanwhile, and waits for brokers that are away.
func Each(ctx context.Context, conn kafka.Connection, topic string, part Range, visit func(*kgo.Record) bool) error {
	f, err := open(ctx, conn, topic, part)
	if err != nil {
		return err
	}
	defer f.Close()
	for part.Follow || !f.CaughtUp() {
		records, err := f.fetch(ctx)
		if errors.Is(err, ErrMissed) {
			f.disconnect()
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return Explain(topic, err)
		}
		for _, record := range records {
			if !visit(record) {
				return nil
			}
		}
	}
	return nil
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
