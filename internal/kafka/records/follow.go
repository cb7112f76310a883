package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// checkInterval is how often a Follower asks whether its topic is still the same, and how long it rests after an error.
const checkInterval = time.Second

// The causes for which a Follower may have missed records, or read a key's out of order.
var (
	ErrRecreated = kafka.ErrRecreated
	ErrMissed    = errors.New("records were removed before they were read")
	errGrown     = errors.New("the topic got more partitions")
)

// Follower reads a topic for as long as a program runs. Unlike Each it goes on after every error.
type Follower struct {
	topic        string
	cluster      *kafka.Cluster
	decompressor *kafka.Decompressor
	consumer     *kgo.Client // nil until the next poll
	id           [16]byte
	// next has the offset to read in each partition, and ends those at which they ended when the follower began.
	next, ends []int64
	endless    bool // it reads past those ends
	checked    time.Time
	failed     bool
}

const (
	// fromStart is the next offset of a partition that is read from wherever it starts.
	fromStart = -2
	// unread is that of a partition that is left out.
	unread = -3
)

// Follow begins at the start of a range, and goes on past its end. It misses nothing that is written after it returns.
func Follow(ctx context.Context, conn kafka.Connection, topic string, part Range) (*Follower, error) {
	part.Follow = true
	return open(ctx, conn, topic, part)
}

// Resume follows some partitions of a topic that has been described, each from an offset.
func Resume(conn kafka.Connection, topic string, described kafka.Topic, from map[int32]int64) (*Follower, error) {
	cluster, err := kafka.Open(conn)
	if err != nil {
		return nil, err
	}
	next := slices.Repeat([]int64{unread}, described.Partitions())
	for partition, offset := range from {
		next[partition] = offset
	}
	return &Follower{topic: topic, cluster: cluster, decompressor: kafka.NewDecompressor(), id: described.ID, next: next, endless: true, checked: time.Now()}, nil
}

func open(ctx context.Context, conn kafka.Connection, topic string, part Range) (*Follower, error) {
	cluster, err := kafka.Open(conn)
	if err != nil {
		return nil, err
	}
	f := &Follower{topic: topic, cluster: cluster, decompressor: kafka.NewDecompressor(), endless: part.Follow, checked: time.Now()}
	found, err := cluster.Describe(ctx, topic)
	if f.id, err = found[topic].ID, cmp.Or(err, found[topic].Err); err == nil {
		f.next, f.ends, err = part.offsets(ctx, cluster.Admin(), topic)
	}
	if err != nil {
		f.Close()
		return nil, Explain(topic, err)
	}
	return f, nil
}

// wants reports whether an offset is short of the range's end.
func (f *Follower) wants(partition int32, offset int64) bool {
	return offset != unread && (f.endless || offset < f.ends[partition])
}

// Close ends the follower's connections.
func (f *Follower) Close() {
	f.disconnect()
	f.cluster.Close()
}

func (f *Follower) disconnect() {
	if f.consumer != nil {
		f.consumer.Close()
		f.consumer = nil
	}
}

// Next gives, by partition, the offset that it reads next. That goes back where it has missed records.
func (f *Follower) Next() []int64 { return slices.Clone(f.next) }

// CaughtUp reports whether it has returned all that the topic held when it began.
func (f *Follower) CaughtUp() bool {
	for partition, end := range f.ends {
		if f.next[partition] < end {
			return false
		}
	}
	return true
}

// Poll waits about a second for records. It never returns both records and an error.
func (f *Follower) Poll(ctx context.Context) (records []*kgo.Record, err error) {
	if f.failed && !kafka.Sleep(ctx, checkInterval) {
		return nil, ctx.Err()
	}
	if err = f.check(ctx); err == nil {
		records, err = f.fetch(ctx)
	}
	if f.failed = err != nil && !Interrupted(err); err != nil {
		f.disconnect() // The next consumer starts from the last record that was returned.
		return nil, Explain(f.topic, err)
	}
	return records, nil
}

// Interrupted reports whether an error of Poll means that what follows doesn't join up with what came before.
func Interrupted(err error) bool {
	return errors.Is(err, ErrRecreated) || errors.Is(err, ErrMissed) || errors.Is(err, errGrown)
}

// check looks for a new topic of the same name, at which franz-go only stalls, and for new partitions.
func (f *Follower) check(ctx context.Context) error {
	if time.Since(f.checked) < checkInterval {
		return nil
	}
	found, err := f.cluster.Describe(ctx, f.topic)
	topic := found[f.topic]
	switch f.checked = time.Now(); {
	case err != nil || topic.Err != nil:
		return cmp.Or(err, topic.Err)
	case topic.ID != f.id:
		f.id, f.next, f.ends, err = topic.ID, nil, nil, ErrRecreated
	case topic.Partitions() > len(f.next):
		err = errGrown
	}
	for len(f.next) < topic.Partitions() {
		f.next = append(f.next, fromStart)
	}
	return err
}

func (f *Follower) fetch(ctx context.Context) (records []*kgo.Record, err error) {
	if f.consumer == nil {
		from := map[int32]kgo.Offset{}
		for partition, offset := range f.next {
			if f.wants(int32(partition), offset) {
				from[int32(partition)] = kgo.NewOffset().At(offset)
			}
		}
		f.consumer, err = f.cluster.Client(
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{f.topic: from}), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Second), kgo.WithDecompressor(f.decompressor),
			kgo.KeepControlRecords(), // A transaction's marker may be the last thing in a partition.
		)
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	fetches := f.consumer.PollFetches(ctx)
	f.decompressor.Reset()
	for _, failed := range fetches.Errors() {
		if lost, is := errors.AsType[*kgo.ErrDataLoss](failed.Err); is {
			f.next[failed.Partition], err = min(f.next[failed.Partition], lost.ResetTo), ErrMissed
		} else if errors.Is(failed.Err, kerr.OffsetOutOfRange) {
			f.next[failed.Partition], err = fromStart, ErrMissed
		} else if !errors.Is(failed.Err, kafka.ErrFetchFull) && !errors.Is(failed.Err, ctx.Err()) {
			err = cmp.Or(err, fmt.Errorf("partition %d: %w", failed.Partition, failed.Err))
		}
	}
	if err != nil {
		return nil, err
	}
	for record := range fetches.RecordsAll() {
		if f.next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() && f.wants(record.Partition, record.Offset) {
			records = append(records, record)
		}
	}
	return records, nil
}
