package fair

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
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
	next   int64
}

// turn gives the next partition with records to read.
func (in *input) turn(ends map[kafka.Partition]int64) *partition {
	n := slices.IndexFunc(in.partitions, func(p *partition) bool { return ends[p.Partition] > p.next })
	p := in.partitions[n]
	in.partitions = slices.Concat(in.partitions[n+1:], in.partitions[:n+1])
	return p
}

func (in *input) offset(p *partition) kadm.Offset {
	return kadm.Offset{Topic: p.Topic, Partition: p.Number, At: p.next, LeaderEpoch: -1, Metadata: hex.EncodeToString(in.id[:])}
}

// take reads about so many records, and at least one if there is any.
func (p *partition) take(ctx context.Context, cluster *kafka.Cluster, id [16]byte, share int) (taken []Record, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	chunk, err := p.reader.Read(ctx, p.next, 0)
	if tooLarge, is := errors.AsType[*kgo.ErrDecompressTooLarge](err); is {
		p.next = max(tooLarge.NextOffset, p.next+1)
		err = fmt.Errorf("the batch up to offset %d has more than %d MiB once it is decompressed", p.next-1, mostBatchBytes>>20)
		return []Record{{&kafka.Record{Topic: p.Topic, Partition: p.Number, Offset: tooLarge.Offset}, id, err}}, nil
	}
	if errors.Is(err, kerr.OffsetOutOfRange) { // Retention has taken the next record.
		starts, err := cluster.StartOffsets(ctx, p.Partition)
		p.next = max(p.next, starts[p.Partition])
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	for _, record := range chunk.Records {
		if share <= 0 && len(taken) > 0 {
			p.next = record.Offset
			return taken, nil
		}
		// A copy lets go of the rest of the batch.
		own := &kafka.Record{Topic: p.Topic, Partition: p.Number, Offset: record.Offset, Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)}
		for _, h := range record.Headers {
			own.Headers = append(own.Headers, kafka.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		taken, share = append(taken, Record{Record: own, TopicID: id}), share-1-kafka.SizeOf(record)/recordBytes
	}
	p.next = chunk.Next
	return taken, nil
}
