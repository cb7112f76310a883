package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxRecordBytes is the largest record that cmrelay's own topics take.
	maxRecordBytes = 8 << 20
	requestTimeout = 10 * time.Second
)

// Record is a Kafka record, with its key and headers as they were written.
type Record = kgo.Record

// Header is one header of a Record.
type Header = kgo.RecordHeader

// ConvertHeaders copies headers between this type and a codec's.
func ConvertHeaders[To, From ~struct {
	Key   string
	Value []byte
}](from []From) []To {
	to := make([]To, len(from))
	for i, header := range from {
		to[i] = To(header)
	}
	return to
}

// Cluster answers questions about topics, and makes the clients that goka runs on.
type Cluster struct {
	conn   Connection
	client *kgo.Client
	admin  *kadm.Client
	log    *slog.Logger
	stale  staleRows
}

// Open prepares a Cluster. It connects when it is first asked something.
func Open(conn Connection, log *slog.Logger) (*Cluster, error) {
	client, err := conn.Client(writing(maxRecordBytes)...)
	if err != nil {
		return nil, err
	}
	return &Cluster{conn: conn, client: client, admin: kadm.NewClient(client), log: log}, nil
}

func writing(maxBytes int) []kgo.Opt {
	return []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(int32(maxBytes)),
		kgo.AllowIdempotentProduceCancellation(),
		kgo.RetryTimeout(requestTimeout),
	}
}

// Close ends the cluster's connections.
func (c *Cluster) Close() { c.client.Close() }

// Topic is what a broker says of a topic.
type Topic struct {
	ID      [16]byte // changes when the topic is deleted and made again
	Err     error    // why it can't be seen
	leaders []int32
	// readOnly is set when the broker says that this principal may not write.
	readOnly bool
}

// Partitions is the topic's number of partitions.
func (t Topic) Partitions() int { return len(t.leaders) }

// Describe asks a broker, never a cache, about topics.
func (c *Cluster) Describe(ctx context.Context, names ...string) (map[string]Topic, error) {
	return describe(ctx, c.client, names...)
}

func describe(ctx context.Context, client *kgo.Client, names ...string) (map[string]Topic, error) {
	topics := make(map[string]Topic, len(names))
	if len(names) == 0 {
		return topics, nil
	}
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		topics[name] = Topic{Err: kerr.UnknownTopicOrPartition}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("ask the brokers about topics: %w", err)
	}
	for _, t := range resp.Topics {
		topic := Topic{
			ID:       t.TopicID,
			Err:      kerr.ErrorForCode(t.ErrorCode),
			leaders:  make([]int32, len(t.Partitions)),
			readOnly: t.AuthorizedOperations > 0 && t.AuthorizedOperations&(1<<kmsg.ACLOperationWrite) == 0,
		}
		for _, p := range t.Partitions {
			if int(p.Partition) < len(topic.leaders) {
				topic.leaders[p.Partition] = p.Leader
			}
		}
		if t.Topic != nil {
			topics[*t.Topic] = topic
		}
	}
	return topics, nil
}

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// The times that ask ListOffsets for a partition's two ends.
const (
	atEnd   = -1
	atStart = -2
)

// EndOffsets gives, for each partition, the offset after its last acknowledged record.
func (c *Cluster) EndOffsets(ctx context.Context, partitions ...Partition) (map[Partition]int64, error) {
	return c.offsets(ctx, atEnd, partitions...)
}

// OffsetAt is that of a partition's first record from a time on, or -1 if there is none.
func (c *Cluster) OffsetAt(ctx context.Context, partition Partition, at time.Time) (int64, error) {
	offsets, err := c.offsets(ctx, max(0, at.UnixMilli()), partition)
	return offsets[partition], err
}

func (c *Cluster) offsets(ctx context.Context, at int64, partitions ...Partition) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Number, at
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, asked)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", partitions[0].Topic, err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("list the offsets of %s/%d: %w", t.Topic, p.Partition, err)
			}
			offsets[Partition{t.Topic, p.Partition}] = p.Offset
		}
	}
	if len(offsets) != len(partitions) {
		return nil, errors.New("list offsets: the broker left a partition out")
	}
	return offsets, nil
}

// Write produces records outside any batch, each to the partition that it names, and waits for the broker.
func (c *Cluster) Write(ctx context.Context, records ...*Record) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return write(ctx, c.client, records...)
}

// WriteLarge is Write for one record of any size that its topic takes.
func (c *Cluster) WriteLarge(ctx context.Context, record *Record) error {
	client, err := c.conn.Client(append(writing(len(record.Value)+maxRecordBytes), kgo.ProducerBatchCompression(kgo.ZstdCompression()))...)
	if err != nil {
		return err
	}
	defer client.Close()
	return write(ctx, client, record)
}

func write(ctx context.Context, client *kgo.Client, records ...*Record) error {
	for _, result := range client.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return fmt.Errorf("write to %s: %w", result.Record.Topic, result.Err)
		}
	}
	return nil
}
