package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
)

const tableBuffer = 256

// tableConsumer is what goka reads table topics with.
type tableConsumer struct {
	sarama.Consumer // nil: goka calls only the methods below

	cluster    *Cluster
	mu         sync.Mutex
	partitions map[Partition]*tablePartition
}

// tablePartition outlives one reading of it, as goka reads twice: to recover, then to follow.
type tablePartition struct {
	end   atomic.Int64
	fence fence
}

func (c *tableConsumer) Close() error { return nil }

func (c *tableConsumer) HighWaterMarks() map[string]map[int32]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	marks := map[string]map[int32]int64{}
	for p, table := range c.partitions {
		if marks[p.Topic] == nil {
			marks[p.Topic] = map[int32]int64{}
		}
		marks[p.Topic][p.Number] = table.end.Load() - 1 // goka subtracts the last offset read
	}
	return marks
}

func (c *tableConsumer) ConsumePartition(topic string, number int32, offset int64) (sarama.PartitionConsumer, error) {
	// A broker answers one request at a time on a connection, so each long poll needs its own.
	client, err := c.cluster.conn.Client()
	if err != nil {
		return nil, err
	}
	partition := Partition{topic, number}
	c.mu.Lock()
	if c.partitions[partition] == nil {
		c.partitions[partition] = &tablePartition{}
	}
	table := c.partitions[partition]
	c.mu.Unlock()
	table.fence.rewind(offset)

	ctx, cancel := context.WithCancel(context.Background())
	reading := &tableReading{
		cluster:  c.cluster,
		table:    table,
		reader:   reader{client: client, partition: partition, table: true},
		messages: make(chan *sarama.ConsumerMessage, tableBuffer),
		errors:   make(chan *sarama.ConsumerError, 1),
		cancel:   cancel,
	}
	go func() {
		defer close(reading.messages)
		defer close(reading.errors)
		defer client.Close()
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

	cluster  *Cluster
	table    *tablePartition
	reader   reader
	messages chan *sarama.ConsumerMessage
	errors   chan *sarama.ConsumerError
	cancel   context.CancelFunc
}

func (t *tableReading) Messages() <-chan *sarama.ConsumerMessage { return t.messages }
func (t *tableReading) Errors() <-chan *sarama.ConsumerError     { return t.errors }
func (t *tableReading) AsyncClose()                              { t.cancel() }

// follow reads until ctx ends, or until what was read so far can no longer be trusted.
func (t *tableReading) follow(ctx context.Context, offset int64) error {
	for {
		got, err := t.next(ctx, offset)
		if err != nil {
			return err
		}
		t.table.end.Store(got.end)
		for _, record := range got.records {
			fresh := t.table.fence.admit(record)
			t.cluster.stale.note(record, fresh)
			if !fresh {
				continue
			}
			if offset = record.Offset + 1; !t.send(ctx, message(record)) {
				return ctx.Err()
			}
		}
		// goka learns its position only from records, so a tail without one gets a tombstone for no key.
		if got.next > offset {
			t.send(ctx, &sarama.ConsumerMessage{Topic: t.reader.partition.Topic, Partition: t.reader.partition.Number, Offset: got.next - 1})
			offset = got.next
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (t *tableReading) next(ctx context.Context, offset int64) (got chunk, err error) {
	stopped := Retry(ctx, func() error {
		got, err = t.reader.read(ctx, offset, 5*time.Second)
		if kerr.IsRetriable(err) { // mostly a new leader, and forwarding waits for us: look at once
			got, err = t.reader.read(ctx, offset, 5*time.Second)
		}
		if errors.Is(err, errRecreated) || errors.Is(err, kerr.OffsetOutOfRange) {
			return nil
		}
		return err
	}, func(err error, wait time.Duration) {
		t.cluster.log.Warn("a table can't be read", "error", err, "retry_in", wait.String())
	})
	return got, errors.Join(stopped, err)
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
func message(record *Record) *sarama.ConsumerMessage {
	return &sarama.ConsumerMessage{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset,
		Key: record.Key, Value: record.Value, Timestamp: record.Timestamp,
	}
}
