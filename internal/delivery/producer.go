package delivery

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

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// producer writes a worker's output. It is replaced after any fault that leaves its sequence numbers
// unknown. Its successor has a new producer id or producer epoch, and so starts clean at every broker.
type producer struct {
	client  *kgo.Client
	timeout time.Duration

	transactionID string // empty without transactions
	// implicit is set when the brokers add offsets to a transaction by themselves (KIP-890).
	implicit      bool
	id            int64
	producerEpoch int16
	wrote         bool // in the open transaction

	records []kafka.Record // reused by each send
	mu      sync.Mutex
	failed  map[*kafka.Record]error
}

// openProducer gives the worker a new producer.
func (w *worker) openProducer(ctx context.Context) error {
	w.producer.close()
	cfg := w.group.cfg
	codec, err := kafka.Compression(cfg.Compression)
	if err != nil {
		return err
	}
	p := &producer{timeout: cfg.SessionTimeout / 2, failed: map[*kafka.Record]error{}}
	opts := []kgo.Opt{
		// A proxy in front of a dead broker closes connections at once, which franz-go would take for wrong TLS settings.
		kgo.AlwaysRetryEOF(),
		kgo.ManualFlushing(),
		kgo.RecordPartitioner(hashPartitioner{}),
		kgo.ProducerBatchCompression(codec),
		// The outbox sizes batches, and the broker judges them.
		kgo.ProducerBatchMaxBytes(8 * kafka.MaxRecordBytes),
		kgo.MaxBufferedRecords(roundRecords),
		kgo.UnknownTopicRetries(1),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*25*time.Millisecond, time.Second) }),
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	if cfg.Transactional {
		p.transactionID = cfg.TransactionIDPrefix + w.group.name + "-" + w.instanceID()
		if p.implicit, err = w.group.cluster.HasImplicitTransactions(ctx); err != nil {
			return err
		}
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		if p.implicit {
			versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
		}
		opts = append(opts, kgo.MaxVersions(versions), kgo.TransactionalID(p.transactionID), kgo.TransactionTimeout(cfg.SessionTimeout))
	}
	if p.client, err = w.group.cluster.Client(opts...); err != nil {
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
	if p.id, p.producerEpoch, err = p.client.ProducerID(ctx); err == nil {
		err = p.client.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	p.wrote = false
	return nil
}

// send writes a round and sets err on each entry that failed. If the brokers don't answer in
// time, the producer is closed and the unanswered entries fail.
func (p *producer) send(round []*outgoing) error {
	p.records = slices.Grow(p.records[:0], len(round))[:len(round)]
	now, promise := time.Now(), p.note
	for i, out := range round {
		p.records[i] = kafka.Record{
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
	p.wrote = p.wrote || len(p.failed) < len(round)
	for i := 0; i < len(round) && len(p.failed) > 0; i++ {
		round[i].err = p.failed[&p.records[i]]
	}
	clear(p.failed)
	clear(p.records)
	if p.client == nil && !slices.ContainsFunc(round, func(out *outgoing) bool { return errors.Is(out.err, errNoAnswer) }) {
		return fmt.Errorf("write: %w", errNoAnswer) // the answers came while it closed
	}
	return nil
}

func flush(client *kgo.Client, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return client.Flush(ctx)
}

func (p *producer) note(record *kafka.Record, err error) {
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

// hashPartitioner takes the hash from a record's Partition field, so that an event's key is hashed
// once for all of its copies, and so that something else can stand in for the key.
type hashPartitioner struct{}

func (p hashPartitioner) ForTopic(string) kgo.TopicPartitioner { return p }
func (hashPartitioner) RequiresConsistency(*kafka.Record) bool { return true }
func (hashPartitioner) Partition(r *kafka.Record, n int) int   { return int(r.Partition) % n }
