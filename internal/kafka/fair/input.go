package fair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// input is a topic that can be read.
type input struct {
	id         [16]byte
	partitions []*partition
	served     int64 // the last round that took from it
	after      time.Time
}

type partition struct {
	kafka.Partition
	reader *kafka.Reader
	at     kafka.Commit
}

var errTruncated = errors.New("the topic has lost its last records")

// due reports whether the partition has new records, or has lost some.
func (p *partition) due(ends map[kafka.Partition]int64) bool {
	end, known := ends[p.Partition]
	return known && end != p.at.Next
}

// turn gives the next partition with records to read.
func (in *input) turn(ends map[kafka.Partition]int64) *partition {
	n := slices.IndexFunc(in.partitions, func(p *partition) bool { return p.due(ends) })
	p := in.partitions[n]
	in.partitions = slices.Concat(in.partitions[n+1:], in.partitions[:n+1])
	return p
}

// take reads about so many records, and at least one if there is any.
func (p *partition) take(ctx context.Context, cluster *kafka.Cluster, share int) (taken []Record, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if verified, err := p.reader.Verify(ctx, p.at.Bookmark); err != nil || verified.Next < p.at.Next {
		return nil, cmp.Or(err, errTruncated)
	}
	// A wait would let one client's open transaction delay the others.
	chunk, err := p.reader.Read(ctx, p.at.Next, 0)
	if tooLarge, is := errors.AsType[*kgo.ErrDecompressTooLarge](err); is {
		p.at.Bookmark = kafka.At(max(tooLarge.NextOffset, p.at.Next+1))
		err = fmt.Errorf("the batch up to offset %d has more than %d MiB once it is decompressed", p.at.Next-1, mostBatchBytes>>20)
		return []Record{{Record: &kafka.Record{Topic: p.Topic, Partition: p.Number, Offset: tooLarge.Offset}, TopicID: p.at.TopicID, Err: err}}, nil
	}
	if errors.Is(err, kerr.OffsetOutOfRange) { // Retention has taken the next record.
		starts, err := cluster.StartOffsets(ctx, p.Partition)
		p.passTo(starts[p.Partition])
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	for _, record := range chunk.Records {
		if share <= 0 && len(taken) > 0 {
			return taken, nil
		}
		// A copy lets go of the rest of the batch.
		own := &kafka.Record{Topic: p.Topic, Partition: p.Number, Offset: record.Offset, Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)}
		for _, h := range record.Headers {
			own.Headers = append(own.Headers, kafka.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		taken, share = append(taken, Record{Record: own, TopicID: p.at.TopicID, Shift: p.at.Shift}), share-1-kafka.SizeOf(record)/recordBytes
		p.at.Bookmark = kafka.After(record)
	}
	p.passTo(chunk.Next)
	return taken, nil
}

// passTo goes past offsets that have no record to take.
func (p *partition) passTo(offset int64) {
	if offset > p.at.Next {
		p.at.Bookmark = kafka.At(offset)
	}
}
