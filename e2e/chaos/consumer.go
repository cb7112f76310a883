package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// consumer reads the committed records of one topic as they come.
type consumer struct {
	topic  string
	admin  *kadm.Client
	client *kgo.Client
	done   chan struct{}

	mu   sync.Mutex
	next map[int32]int64
}

// largeFetches makes fetches wait for more records, so that the brokers serve far fewer of them.
func largeFetches() []kgo.Opt {
	return []kgo.Opt{kgo.FetchMinBytes(1 << 20), kgo.FetchMaxWait(400 * time.Millisecond)}
}

func (b *brokers) consume(topic string, take func(*kgo.Record), opts ...kgo.Opt) (*consumer, error) {
	client, err := b.Client(append(opts,
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition may end in a transaction's marker
		kgo.MetadataMinAge(250*time.Millisecond), kgo.MetadataMaxAge(5*time.Second),
	)...)
	if err != nil {
		return nil, err
	}
	c := &consumer{topic: topic, admin: b.Admin, client: client, done: make(chan struct{}), next: map[int32]int64{}}
	go func() {
		defer close(c.done)
		for {
			fetches := client.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			fetches.EachError(func(_ string, partition int32, err error) { b.faultLog.note("read %s/%d: %v", topic, partition, err) })
			c.mu.Lock()
			for record := range fetches.RecordsAll() {
				if !record.Attrs.IsControl() {
					take(record)
				}
				c.next[record.Partition] = record.Offset + 1
			}
			c.mu.Unlock()
		}
	}()
	return c, nil
}

// position is the offset after the last record that was read.
func (c *consumer) position(partition int32) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next[partition]
}

// catchUp waits until all that the topic holds is read, and its open transactions have ended.
func (c *consumer) catchUp(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error {
		ends, err := c.admin.ListEndOffsets(ctx, c.topic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		return c.reached(ends)
	})
}

// reachPresentEnd is for a topic that goes on growing.
func (c *consumer) reachPresentEnd(ctx context.Context) error {
	ends, err := c.admin.ListEndOffsets(ctx, c.topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	return harness.Until(ctx, func() error { return c.reached(ends) })
}

func (c *consumer) reached(ends kadm.ListedOffsets) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition, end := range ends[c.topic] {
		if c.next[partition] < end.Offset {
			return fmt.Errorf("%s/%d is read to offset %d of %d", c.topic, partition, c.next[partition], end.Offset)
		}
	}
	return nil
}

func (c *consumer) close() {
	if c != nil {
		c.client.Close()
		<-c.done
	}
}
