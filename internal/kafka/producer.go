package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// producer is a worker's way out. It is thrown away after any fault that leaves its sequence
// numbers in doubt; its successor has a new id or epoch, and so starts clean at every broker.
type producer struct {
	client  *kgo.Client
	timeout time.Duration

	transactionID string // empty without transactions
	// implicit is set when the brokers add offsets to a transaction by themselves (KIP-890).
	implicit bool
	id       int64
	epoch    int16
	wrote    bool // in the open transaction

	records []Record // reused by each send
	mu      sync.Mutex
	failed  map[*Record]error
}

// Compression is the codec that --compression names.
func Compression(name string) (kgo.CompressionCodec, error) {
	switch name {
	case "", "none":
		return kgo.NoCompression(), nil
	case "gzip":
		return kgo.GzipCompression(), nil
	case "snappy":
		return kgo.SnappyCompression(), nil
	case "lz4":
		return kgo.Lz4Compression(), nil
	case "zstd":
		return kgo.ZstdCompression(), nil
	}
	return kgo.CompressionCodec{}, fmt.Errorf("unknown compression %q", name)
}

// openProducer gives the worker a new producer.
func (w *worker) openProducer(ctx context.Context) error {
	w.producer.close()
	cfg := w.group.cfg
	codec, err := Compression(cfg.Compression)
	if err != nil {
		return err
	}
	p := &producer{timeout: cfg.SessionTimeout / 2, failed: map[*Record]error{}}
	opts := []kgo.Opt{
		kgo.AlwaysRetryEOF(), // as a proxy before a dead broker answers; the cluster's client reports wrong TLS settings
		kgo.ManualFlushing(),
		kgo.RecordPartitioner(hashPartitioner{}),
		kgo.ProducerBatchCompression(codec),
		// The outbox sizes batches, and the broker judges them.
		kgo.ProducerBatchMaxBytes(8 * maxRecordBytes),
		kgo.MaxBufferedRecords(waveRecords),
		kgo.UnknownTopicRetries(1),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*25*time.Millisecond, time.Second) }),
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if cfg.Transactional {
		p.transactionID = cfg.TransactionIDPrefix + w.group.name + "-" + w.instanceID()
		if p.implicit, err = w.group.cluster.hasImplicitTransactions(ctx); err != nil {
			return err
		}
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		if p.implicit {
			versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
		}
		opts = append(opts, kgo.MaxVersions(versions), kgo.TransactionalID(p.transactionID), kgo.TransactionTimeout(cfg.SessionTimeout))
	}
	if p.client, err = w.group.cluster.conn.Client(opts...); err != nil {
		return err
	}
	if cfg.Transactional {
		if _, _, err := p.client.ProducerID(ctx); err != nil {
			p.close()
			return explainTransactions(p.transactionID, err)
		}
	}
	w.producer = p
	return nil
}

func (c *Cluster) hasImplicitTransactions(ctx context.Context) (bool, error) {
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

func explainTransactions(id string, err error) error {
	switch {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("start transactions as %s: allow Write on transactional ids with the --transaction-id-prefix: %w", id, err)
	case errors.Is(err, kerr.CoordinatorNotAvailable), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("start transactions: no broker coordinates them. If the cluster has fewer brokers than "+
			"transaction.state.log.replication.factor, lower that broker setting and transaction.state.log.min.isr, "+
			"or run without --exactly-once: %w", err)
	}
	return fmt.Errorf("start transactions as %s: %w", id, err)
}

func (p *producer) close() {
	if p != nil && p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

func (p *producer) begin() (err error) {
	if p.transactionID == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	if p.id, p.epoch, err = p.client.ProducerID(ctx); err == nil {
		err = p.client.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	p.wrote = false
	return nil
}

// send writes a wave and sets err on each entry that failed. If the brokers don't answer in
// time, the producer is closed and the unanswered entries fail.
func (p *producer) send(wave []*outgoing) error {
	p.records = slices.Grow(p.records[:0], len(wave))[:len(wave)]
	now, promise := time.Now(), p.note
	for i, out := range wave {
		p.records[i] = Record{
			Topic: out.to.topic, Partition: out.hash, Timestamp: now,
			Key: out.content.Key, Headers: out.content.Headers, Value: out.value,
		}
		if at := &out.content.Timestamp; !out.holdable && !at.IsZero() && at.Before(now) { // the split topic keeps the source's time
			p.records[i].Timestamp = *at
		}
		p.client.Produce(context.Background(), &p.records[i], promise)
	}
	if client := p.client; flush(client, p.timeout) != nil {
		p.close()
		if err := flush(client, p.timeout); err != nil {
			return fmt.Errorf("write: %w", err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrote = p.wrote || len(p.failed) < len(wave)
	for i := 0; i < len(wave) && len(p.failed) > 0; i++ {
		wave[i].err = p.failed[&p.records[i]]
	}
	clear(p.failed)
	clear(p.records)
	if p.client == nil && !slices.ContainsFunc(wave, func(out *outgoing) bool { return errors.Is(out.err, errNoAnswer) }) {
		return fmt.Errorf("write: %w", errNoAnswer) // the answers came while it closed
	}
	return nil
}

func flush(client *kgo.Client, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return client.Flush(ctx)
}

func (p *producer) note(record *Record, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, kgo.ErrClientClosed) {
		err = errNoAnswer
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed[record] = err
}
