package gokaclient

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
)

// queuedRows is how many rows wait for goka. It is small because a row may have megabytes, and keeps its whole
// batch in memory. It must stay under delivery.MaxRewind.
const queuedRows = 4

// tableConsumer is what goka reads table topics with.
type tableConsumer struct {
	sarama.Consumer // nil: goka calls only the methods below

	client     *Client
	mu         sync.Mutex
	partitions map[kafka.Partition]*tablePartition
}

// tablePartition outlives one reading of it, as goka reads twice: to recover, then to follow.
type tablePartition struct {
	end   atomic.Int64
	fence delivery.Fence
}

func (c *tableConsumer) Close() error { return nil }

func (c *tableConsumer) HighWaterMarks() map[string]map[int32]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	ends := map[string]map[int32]int64{}
	for p, table := range c.partitions {
		if ends[p.Topic] == nil {
			ends[p.Topic] = map[int32]int64{}
		}
		ends[p.Topic][p.Number] = table.end.Load() - 1 // goka subtracts the last offset read
	}
	return ends
}

func (c *tableConsumer) ConsumePartition(topic string, number int32, offset int64) (sarama.PartitionConsumer, error) {
	partition := kafka.Partition{Topic: topic, Number: number}
	reader, err := c.client.cluster.TableReader(partition)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	if c.partitions[partition] == nil {
		c.partitions[partition] = &tablePartition{}
	}
	table := c.partitions[partition]
	c.mu.Unlock()
	table.fence.Rewind(offset)

	ctx, cancel := context.WithCancel(context.Background())
	reading := &tableReading{
		client:    c.client,
		partition: partition,
		table:     table,
		reader:    reader,
		messages:  make(chan *sarama.ConsumerMessage, queuedRows),
		errors:    make(chan *sarama.ConsumerError, 1),
		cancel:    cancel,
	}
	go func() {
		defer close(reading.messages)
		defer close(reading.errors)
		defer reader.Close()
		if err := reading.follow(ctx, offset); ctx.Err() == nil {
			reading.errors <- &sarama.ConsumerError{Topic: topic, Partition: number, Err: err}
			<-ctx.Done() // goka would take closed channels for the end of the topic
		}
	}()
	return reading, nil
}

// tableReading is one reading of a table's partition.
type tableReading struct {
	sarama.PartitionConsumer // nil: goka calls only the methods below

	client    *Client
	table     *tablePartition
	partition kafka.Partition
	reader    *kafka.TableReader
	messages  chan *sarama.ConsumerMessage
	errors    chan *sarama.ConsumerError
	cancel    context.CancelFunc
}

func (t *tableReading) Messages() <-chan *sarama.ConsumerMessage { return t.messages }
func (t *tableReading) Errors() <-chan *sarama.ConsumerError     { return t.errors }
func (t *tableReading) AsyncClose()                              { t.cancel() }

// follow reads until ctx ends, or until what was read so far can no longer be trusted.
func (t *tableReading) follow(ctx context.Context, offset int64) error {
	for {
		got, err := t.reader.ReadWithRetries(ctx, offset, 5*time.Second, t.client.log)
		if truncated, is := errors.AsType[*kafka.TruncatedError](err); is && t.client.Truncated != nil {
			_ = kafka.Retry(ctx, func() error { return t.client.Truncated(ctx, truncated) }, kafka.WarnOfRetry(t.client.log, "a loss can't be noted"))
		}
		if err != nil {
			return err
		}
		t.table.end.Store(got.End)
		for _, record := range got.Records {
			fresh := t.table.fence.Admit(record)
			t.client.stale.note(record, fresh)
			if !fresh {
				continue
			}
			if offset = record.Offset + 1; !t.send(ctx, message(record)) {
				return ctx.Err()
			}
		}
		// goka learns how far it has read only from records. If the fetch ended in transaction markers or
		// compacted gaps, it gets a tombstone without a key in their place.
		if got.Next > offset {
			t.send(ctx, &sarama.ConsumerMessage{Topic: t.partition.Topic, Partition: t.partition.Number, Offset: got.Next - 1})
			offset = got.Next
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (t *tableReading) send(ctx context.Context, msg *sarama.ConsumerMessage) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case t.messages <- msg:
		return true
	case <-ctx.Done():
		return false
	}
}

// message leaves the headers out: callbacks that want them take the record from their run.
func message(record *kafka.Record) *sarama.ConsumerMessage {
	return &sarama.ConsumerMessage{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset,
		Key: record.Key, Value: record.Value, Timestamp: record.Timestamp,
	}
}
