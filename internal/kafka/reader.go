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

var errRecreated = errors.New("the topic was deleted and made again")

// reader fetches committed records of one partition from any offset. Unlike a consumer it also
// tells how far it got when that was past no record: markers, aborted records, compacted gaps.
type reader struct {
	client    *kgo.Client
	partition Partition
	// table takes an empty answer to mean that compaction left nothing up to the end. From any
	// other topic it may only mean that tiered storage was slow.
	table   bool
	topic   Topic // as last described
	located bool
}

// chunk is the result of one fetch.
type chunk struct {
	records []*Record
	next    int64 // the offset to read from next
	end     int64
}

// read waits up to wait for records at offset or later.
func (r *reader) read(ctx context.Context, offset int64, wait time.Duration) (chunk, error) {
	got, err := r.fetch(ctx, offset, wait)
	if err != nil {
		r.located = false
		return chunk{}, fmt.Errorf("read %s/%d at offset %d: %w", r.partition.Topic, r.partition.Number, offset, err)
	}
	return got, nil
}

func (r *reader) locate(ctx context.Context) error {
	found, err := describe(ctx, r.client, r.partition.Topic)
	if err != nil {
		return err
	}
	topic := found[r.partition.Topic]
	switch {
	case topic.Err != nil:
		return topic.Err
	case r.topic.leaders != nil && topic.ID != r.topic.ID:
		return errRecreated
	case int(r.partition.Number) >= topic.Partitions() || topic.leaders[r.partition.Number] < 0:
		return kerr.LeaderNotAvailable
	}
	r.topic, r.located = topic, true
	return nil
}

func (r *reader) fetch(ctx context.Context, offset int64, wait time.Duration) (chunk, error) {
	if !r.located {
		if err := r.locate(ctx); err != nil {
			return chunk{}, err
		}
	}
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.partition.Number, offset, 512<<10
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.IsolationLevel = int32(wait.Milliseconds()), 1, 1
	req.Topics = []kmsg.FetchRequestTopic{{
		Topic: r.partition.Topic, TopicID: r.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked},
	}}
	resp, err := req.RequestWith(ctx, r.client.Broker(int(r.topic.leaders[r.partition.Number])))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return chunk{}, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 { // throttled
		return chunk{next: offset}, nil
	}
	raw := &resp.Topics[0].Partitions[0]
	got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: r.partition.Topic, Partition: r.partition.Number,
	}, raw, kgo.DefaultDecompressor(), nil)
	if got.Err != nil {
		return chunk{}, got.Err
	}
	if r.table && len(raw.RecordBatches) == 0 {
		next = max(offset, raw.LastStableOffset)
	}
	return chunk{records: got.Records, next: next, end: raw.HighWatermark}, nil
}

// ReadRange visits the committed records that a partition still has, from one offset up to another.
func (c *Cluster) ReadRange(ctx context.Context, partition Partition, from, to int64, visit func(*Record)) error {
	starts, err := c.offsets(ctx, atStart, partition)
	r := reader{client: c.client, partition: partition}
	for from = max(from, starts[partition]); err == nil && from < to; {
		var got chunk
		got, err = r.read(ctx, from, time.Second)
		for _, record := range got.records {
			if record.Offset < to {
				visit(record)
			}
		}
		from = got.next
	}
	return err
}
