package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StorageWait is how long a fetch may wait for records that exist. Before Kafka 3.8, that also bounds a read of tiered storage.
const StorageWait = time.Second

// ErrRecreated means that a Reader's offsets belong to a topic that is gone.
var ErrRecreated = errors.New("the topic was deleted and made again")

// Reader fetches committed records of one partition from any offset. Unlike a consumer it also
// tells how far it got when that was past no record: markers, aborted records, compacted gaps.
type Reader struct {
	client       *kgo.Client
	partition    Partition
	decompressor *Decompressor
	topic        Topic // as last described
	located      bool
}

// Reader reads one partition over the cluster's own connections.
func (c *Cluster) Reader(partition Partition) *Reader {
	return &Reader{client: c.client, partition: partition, decompressor: NewDecompressor()}
}

// BoundedReader reads one partition over a client of the caller's, whose kgo.MaxDecompressBatchBytes it keeps to.
// It reads only the topic that was described, and gives ErrRecreated for a later one of that name.
func BoundedReader(client *kgo.Client, topic Topic, partition Partition) *Reader {
	codecs, _ := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &Reader{client: client, partition: partition, decompressor: &Decompressor{codecs: codecs}, topic: topic}
}

// Chunk is the result of one fetch.
type Chunk struct {
	Records []*Record
	Next    int64 // the offset to read from next
	End     int64 // the high watermark
	stable  int64 // where the first open transaction begins, or End
}

// Fetched is some records of a partition that wait for their turn. End is the high watermark at the last fetch.
type Fetched struct {
	Partition int32
	Records   []*Record
	End       int64
}

// Read waits up to wait for records at offset or later.
func (r *Reader) Read(ctx context.Context, offset int64, wait time.Duration) (Chunk, error) {
	got, err := r.fetch(ctx, fetch{offset: offset, wait: wait, maxBytes: 512 << 10})
	if err != nil {
		return Chunk{}, fmt.Errorf("read %s/%d at offset %d: %w", r.partition.Topic, r.partition.Number, offset, err)
	}
	return got, nil
}

// locate finds the partition's leader, unless that is known.
func (r *Reader) locate(ctx context.Context) error {
	if r.located {
		return nil
	}
	found, err := describe(ctx, r.client, r.partition.Topic)
	if err != nil {
		return err
	}
	return r.use(found[r.partition.Topic])
}

func (r *Reader) use(topic Topic) error {
	switch {
	case topic.Err != nil:
		return topic.Err
	case r.topic.leaders != nil && topic.ID != r.topic.ID:
		return ErrRecreated
	case int(r.partition.Number) >= topic.Partitions() || topic.leaders[r.partition.Number] < 0:
		return kerr.LeaderNotAvailable
	}
	r.topic, r.located = topic, true
	return nil
}

func (r *Reader) leader() *kgo.Broker {
	return r.client.Broker(int(r.topic.leaders[r.partition.Number]))
}

// offsetAt asks the broker that the fetches go to. The client's own metadata may still name an earlier leader.
func (r *Reader) offsetAt(ctx context.Context, at int64) (int64, error) {
	offsets, err := someOffsets(ctx, r.leader(), at, r.partition)
	if err != nil {
		return -1, err
	}
	return offsets[r.partition], nil
}

type fetch struct {
	offset   int64
	wait     time.Duration
	maxBytes int32
	// everything asks for markers and for records that are not committed too.
	everything bool
}

func (r *Reader) fetch(ctx context.Context, f fetch) (_ Chunk, err error) {
	defer func() { r.located = err == nil }()
	if err := r.locate(ctx); err != nil {
		return Chunk{}, err
	}
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.partition.Number, f.offset, f.maxBytes
	asked.CurrentLeaderEpoch = r.topic.epochs[r.partition.Number] // So a change of leader is always an error.
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.IsolationLevel = int32(f.wait.Milliseconds()), 1, 1
	opts := kgo.ProcessFetchPartitionOpts{Offset: f.offset, IsolationLevel: kgo.ReadCommitted(), Topic: r.partition.Topic, Partition: r.partition.Number}
	if f.everything {
		req.IsolationLevel, opts.IsolationLevel, opts.KeepControlRecords = 0, kgo.ReadUncommitted(), true
	}
	req.Topics = []kmsg.FetchRequestTopic{{
		Topic: r.partition.Topic, TopicID: r.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked},
	}}
	resp, err := req.RequestWith(ctx, r.leader())
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return Chunk{}, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 { // throttled
		return Chunk{Next: f.offset}, nil
	}
	raw := &resp.Topics[0].Partitions[0]
	r.decompressor.Reset()
	got, next := kgo.ProcessFetchPartition(opts, raw, r.decompressor, nil)
	// A batch that is too large is reported when it comes first.
	if got.Err != nil && !errors.Is(got.Err, ErrFetchFull) && (next == f.offset || !errors.Is(got.Err, kgo.ErrMaxDecompress)) {
		return Chunk{}, got.Err
	}
	return Chunk{Records: got.Records, Next: next, End: raw.HighWatermark, stable: raw.LastStableOffset}, nil
}

// ReadRange visits the committed records that a partition still has, from one offset up to another.
func (c *Cluster) ReadRange(ctx context.Context, partition Partition, from, to int64, visit func(*Record)) error {
	starts, err := c.offsets(ctx, atStart, partition)
	r := c.Reader(partition)
	for from = max(from, starts[partition]); err == nil && from < to; {
		var got Chunk
		got, err = r.Read(ctx, from, StorageWait)
		for _, record := range got.Records {
			if record.Offset < to {
				visit(record)
			}
		}
		from = got.Next
	}
	return err
}

// ReadToEnd is ReadRange up to the end that the partition has now, which it gives.
func (c *Cluster) ReadToEnd(ctx context.Context, partition Partition, from int64, visit func(*Record)) (end int64, err error) {
	ends, err := c.EndOffsets(ctx, partition)
	if end = ends[partition]; err != nil || end <= from {
		return end, err
	}
	return end, c.ReadRange(ctx, partition, from, end, visit)
}
