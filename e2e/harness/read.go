package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func readCommitted(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(250 * time.Millisecond),
	}
}

// Read returns a topic's committed records up to its present end, each partition's in order.
// It waits for transactions that are open.
func (c *Cluster) Read(ctx context.Context, topic string) ([]*kgo.Record, error) {
	starts, startErr := c.Admin.ListStartOffsets(ctx, topic)
	ends, endErr := c.Admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("find the end of %s: %w", topic, err)
	}
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > starts[topic][partition].Offset {
			unread[partition] = end.Offset
		}
	}
	// The last offset may be a transaction's marker.
	client, err := c.Client(append(readCommitted(topic), kgo.KeepControlRecords())...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read %s up to %v: %w", topic, unread, err)
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return records, nil
}

// Lag counts the offsets of a topic that a group has not committed.
func (c *Cluster) Lag(ctx context.Context, group, topic string) (int64, error) {
	ends, endErr := c.Admin.ListEndOffsets(ctx, topic)
	committed, err := c.Admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	var lag int64
	ends.Each(func(end kadm.ListedOffset) {
		offset, _ := committed.Lookup(topic, end.Partition)
		lag += end.Offset - max(offset.At, 0)
	})
	return lag, errors.Join(endErr, ends.Error(), err, committed.Error())
}

// Tail collects a topic's committed records as they come.
type Tail struct {
	mu      sync.Mutex
	records []*kgo.Record
}

// Tail follows a topic from its start until the test ends.
func (d *Deployment) Tail(topic string) *Tail {
	d.t.Helper()
	tail, client := &Tail{}, d.Client(readCommitted(topic)...)
	go func() {
		for {
			fetches := client.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			tail.mu.Lock()
			tail.records = append(tail.records, fetches.Records()...)
			tail.mu.Unlock()
		}
	}()
	return tail
}

// Records returns what has come so far.
func (t *Tail) Records() []*kgo.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.records)
}

// Await waits until a topic has at least n committed records, and returns all that it has.
func (d *Deployment) Await(topic string, n int) []*kgo.Record {
	d.t.Helper()
	var records []*kgo.Record
	ctx := Context(d.t)
	Check(d.t, Until(ctx, func() (err error) {
		if records, err = d.Cluster.Read(ctx, topic); err == nil && len(records) < n {
			return fmt.Errorf("%s has %d records, want %d", topic, len(records), n)
		}
		return err
	}))
	return records
}
