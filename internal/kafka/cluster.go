package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxRecordBytes is the largest record that cmrelay's own topics take.
	MaxRecordBytes = 8 << 20
	// LargestRecordBytes is the most that a worker can write in one record, whatever the topic takes.
	LargestRecordBytes = 8 * MaxRecordBytes
	// RequestTimeout bounds one request to a broker.
	RequestTimeout = 10 * time.Second
	// SafeBatchBytes is under Kafka's default limit for a batch.
	SafeBatchBytes = 1_000_000
	// SmallRecordBytes fits any topic that is of use.
	SmallRecordBytes = 1 << 10
	// FramingBytes is room for a batch's header, a record's key and a row's position.
	FramingBytes = 512
)

// Record is a Kafka record, with its key and headers as they were written.
type Record = kgo.Record

// Header is one header of a Record.
type Header = kgo.RecordHeader

// Cluster answers questions about topics, and reads and writes single records.
type Cluster struct {
	conn   Connection
	client *kgo.Client
	admin  *kadm.Client
	codecs *Codecs
	// verifier fetches the records at bookmarks. Those may be slow to come, and other fetches would wait behind them.
	verifier *kgo.Client
	// zstd is shared by the clients of WriteLarge. One for each of thousands of loads would take hundreds of MB.
	zstd kgo.Compressor
}

// Open prepares a Cluster. It connects when it is first asked something.
func Open(conn Connection) (*Cluster, error) {
	codecs := new(Codecs)
	zstd, zstdErr := codecs.Compressor("zstd")
	snappy, err := codecs.Compressor("snappy")
	if err = errors.Join(err, zstdErr); err != nil {
		return nil, err
	}
	client, err := conn.Client(writing(MaxRecordBytes, snappy)...)
	if err != nil {
		return nil, err
	}
	verifier, err := conn.Client(kgo.RetryTimeout(RequestTimeout), kgo.MaxDecompressBatchBytes(MaxRecordBytes))
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Cluster{conn: conn, client: client, verifier: verifier, admin: kadm.NewClient(client), codecs: codecs, zstd: zstd}, nil
}

func writing(maxBytes int, compressor kgo.Compressor) []kgo.Opt {
	return []kgo.Opt{
		kgo.WithCompressor(compressor),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(int32(maxBytes)),
		kgo.AllowIdempotentProduceCancellation(),
		kgo.RetryTimeout(RequestTimeout),
	}
}

// Admin asks over the cluster's own connections.
func (c *Cluster) Admin() *kadm.Client { return c.admin }

// Close ends the cluster's connections.
func (c *Cluster) Close() {
	c.client.Close()
	c.verifier.Close()
}

// Write produces records outside any batch, each to the partition that it names, and waits for the broker.
func (c *Cluster) Write(ctx context.Context, records ...*Record) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return c.write(ctx, c.client, records...)
}

// WriteAll is Write for any number of records, in batches of at most limit bytes or of one record.
func (c *Cluster) WriteAll(ctx context.Context, limit int, records []*Record) error {
	for len(records) > 0 {
		n := Fitting(records, limit)
		if err := c.Write(ctx, records[:n]...); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// Fitting counts the first records that fit a batch of so many bytes. The very first always does.
func Fitting(records []*Record, limit int) int {
	for i, record := range records {
		if limit -= SizeOf(record); limit < 0 {
			return max(i, 1)
		}
	}
	return len(records)
}

// SizeOf is at least what a record takes in a batch.
func SizeOf(record *Record) int {
	const recordFraming, headerFraming = 64, 10
	size := recordFraming + len(record.Key) + len(record.Value)
	for _, h := range record.Headers {
		size += len(h.Key) + len(h.Value) + headerFraming
	}
	return size
}

// WriteLarge is Write for one record of any size that its topic takes.
func (c *Cluster) WriteLarge(ctx context.Context, record *Record) error {
	if SizeOf(record) <= SafeBatchBytes {
		return c.Write(ctx, record)
	}
	client, err := c.conn.Client(writing(len(record.Value)+MaxRecordBytes, c.zstd)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return c.write(ctx, client, record)
}

func (c *Cluster) write(ctx context.Context, client *kgo.Client, records ...*Record) error {
	for _, result := range c.codecs.Produce(ctx, client, records...) {
		if errors.Is(result.Err, kerr.MessageTooLarge) {
			return fmt.Errorf("write to %s: raise its max.message.bytes: %w", result.Record.Topic, result.Err)
		}
		if result.Err != nil {
			return fmt.Errorf("write to %s: %w", result.Record.Topic, result.Err)
		}
	}
	return nil
}

// Client opens another client of the same cluster.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) { return c.conn.Client(opts...) }

// Codecs is for other clients that write to the cluster.
func (c *Cluster) Codecs() *Codecs { return c.codecs }

// CompressedSize is what zstd, or the codec that the cluster takes in its place, makes of a value.
func (c *Cluster) CompressedSize(value []byte) int {
	compressed, _ := c.zstd.Compress(new(bytes.Buffer), value)
	return len(compressed)
}

// AbortTransaction fences the producer of a transactional id. It gives kerr.ConcurrentTransactions until its transaction has ended.
func (c *Cluster) AbortTransaction(ctx context.Context, id string, timeout time.Duration) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(timeout.Milliseconds())
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// HasImplicitTransactions reports whether the brokers add offsets to a transaction by themselves (KIP-890).
func (c *Cluster) HasImplicitTransactions(ctx context.Context) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "cmrelay", "1"
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return false, fmt.Errorf("ask the brokers for their features: %w", err)
	}
	return slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}), nil
}
