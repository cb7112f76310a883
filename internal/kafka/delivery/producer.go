package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	client   *kgo.Client
	timeout  time.Duration
	throttle *throttle
	cluster  *kafka.Cluster

	transactionID string // empty without transactions
	// implicit is set when the brokers add offsets to a transaction by themselves (KIP-890).
	implicit      bool
	id            int64
	producerEpoch int16
	wrote         bool // in the open transaction
	// resends is for the last round, and only with transactions.
	resends resends

	records []kafka.Record // reused by each send
	mu      sync.Mutex
	failed  map[*kafka.Record]error
}

// openProducer gives the worker a new producer.
func (w *worker) openProducer(ctx context.Context) error {
	w.producer.close()
	cfg := w.group.cfg
	compressor, err := newCompressor(w.group.cluster.Codecs(), cfg)
	if err != nil {
		return err
	}
	p := &producer{timeout: cfg.SessionTimeout / 2, throttle: &w.throttle, cluster: w.group.cluster, failed: map[*kafka.Record]error{}}
	opts := []kgo.Opt{
		// A proxy in front of a dead broker closes connections at once, which franz-go would take for wrong TLS settings.
		kgo.AlwaysRetryEOF(),
		kgo.ManualFlushing(),
		kgo.WithHooks(kafka.ThrottleHook(w.throttle.add)),
		kgo.RecordPartitioner(hashPartitioner{}),
		kgo.WithCompressor(compressor),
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
		if p.transactionID, err = w.freeTransactionID(ctx); err != nil {
			return err
		}
		if p.implicit, err = w.group.cluster.HasImplicitTransactions(ctx); err != nil {
			return err
		}
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		if p.implicit {
			versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
		}
		opts = append(opts, kgo.MaxVersions(versions), kgo.TransactionalID(p.transactionID), kgo.TransactionTimeout(w.transactionTimeout()))
		p.resends.Compressor = compressor
		opts = append(opts, kgo.WithCompressor(&p.resends), kgo.WithHooks(&p.resends))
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
	p.resends.reset()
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
	if p.transactionID != "" {
		p.resends.awaitBatches(p.client, p.timeout/5)
	}
	if client := p.client; !p.await(round) {
		p.close()
		if err := flush(client, p.timeout); err != nil {
			return fmt.Errorf("write: %w", err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrote = p.wrote || len(p.failed) < len(round)
	for i, out := range round {
		if out.err = nil; len(p.failed) > 0 {
			out.err = p.failed[&p.records[i]]
		}
		if !out.holdable {
			out.content.Offset = p.records[i].Offset
		}
	}
	clear(p.failed)
	clear(p.records)
	if p.client == nil && !slices.ContainsFunc(round, func(out *outgoing) bool { return errors.Is(out.err, kafka.ErrNoAnswer) }) {
		return fmt.Errorf("write: %w", kafka.ErrNoAnswer) // the answers came while it closed
	}
	return nil
}

// await reports whether the brokers have answered a round in time. Waiting for a quota doesn't count as time.
func (p *producer) await(round []*outgoing) bool {
	const parts = 5
	for waited := 0; flush(p.client, p.timeout/parts) != nil; {
		if p.throttle.left() > 0 {
			waited = 0
		} else if waited++; waited == parts || waited == 1 && p.lacksReplicas(round) {
			return false
		}
	}
	return true
}

// lacksReplicas reports whether a topic that may be suspended lacks replicas in sync. franz-go would retry that until the timeout.
func (p *producer) lacksReplicas(round []*outgoing) bool {
	topics := map[string]bool{}
	for _, out := range round {
		if out.holdable {
			topics[out.to.topic] = true
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout/5)
	defer cancel()
	failures, _ := p.cluster.ProbeWrites(ctx, slices.Collect(maps.Keys(topics))...)
	for _, err := range failures {
		if errors.Is(err, kerr.NotEnoughReplicas) {
			return p.client.BufferedProduceRecords() > 0
		}
	}
	return false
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
		err = kafka.ErrNoAnswer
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
