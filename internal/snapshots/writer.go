package snapshots

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// writeTimeout bounds one batch, for which the other clients' snapshots wait.
	writeTimeout       = 5 * time.Second
	transactionTimeout = time.Minute
)

var (
	errNotLeading  = errors.New("another replica writes the snapshots now")
	errUnknownFate = errors.New("it is unknown whether the last snapshots or notices were committed")
)

// writer writes for all clients, one unit at a time.
type writer struct {
	Config
	fail context.CancelCauseFunc
	// turn is held while a unit is made and written, which bounds the memory and the share of the CPU that snapshots take.
	turn     sync.Mutex
	producer *kgo.Client
}

// unit is records for a client's topic, and the rows that say that they are written.
type unit struct {
	records, rows []*kafka.Record
	bytes         int
}

func (u *unit) add(topic string, partition int, record *kafka.Record) {
	record.Topic, record.Partition = topic, int32(partition)
	u.records, u.bytes = append(u.records, record), u.bytes+kafka.SizeOf(record)
}

// refusal is a batch that was too large for its topic.
type refusal struct {
	error
	// alone is set if it was one record that is itself past the limit for a batch.
	alone *kafka.Record
}

func (w *writer) open(ctx context.Context) error {
	if w.producer != nil {
		return nil
	}
	codec, err := kafka.Compression(w.Compression)
	if err != nil {
		return err
	}
	opts := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(kafka.LargestRecordBytes),
		kgo.AlwaysRetryEOF(), kgo.UnknownTopicRetries(1), kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
	}
	if w.TransactionID != "" {
		opts = append(opts, kgo.TransactionalID(w.TransactionID), kgo.TransactionTimeout(transactionTimeout))
	}
	if w.producer, err = w.Cluster.Client(opts...); err != nil || w.TransactionID == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	if _, _, err := w.producer.ProducerID(ctx); err != nil {
		w.close()
		return fmt.Errorf("start transactions as %s: %w", w.TransactionID, err)
	}
	return nil
}

func (w *writer) close() {
	if w.producer != nil {
		w.producer.Close()
		w.producer = nil
	}
}

// write writes a unit's records in batches of at most limit bytes, and then its rows. The caller has the turn.
func (w *writer) write(ctx context.Context, u unit, limit int) error {
	if !w.Leading() {
		return errNotLeading
	}
	if err := w.checkReplicas(ctx, u); err != nil {
		return err
	}
	if err := w.open(ctx); err != nil {
		return err
	}
	var err error
	if w.TransactionID != "" {
		err = w.producer.BeginTransaction()
	}
	if err == nil {
		err = w.send(ctx, u.records, limit)
	}
	if err == nil {
		err = w.send(ctx, u.rows, firstLimit)
	}
	// An open transaction keeps the client from reading on, so it is ended even if this replica is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kafka.RequestTimeout)
	defer cancel()
	switch {
	case err != nil:
		if w.close(); w.TransactionID != "" && w.Leading() {
			_ = w.open(ctx) // This aborts the transaction. Otherwise the next writer does, or its timeout.
		}
	case w.TransactionID != "":
		if err = w.producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
			w.close()
			w.fail(errors.Join(errUnknownFate, err))
		}
	}
	return err
}

// checkReplicas keeps a topic with too few replicas in sync out of a transaction. The brokers could not
// even abort that transaction, and the other clients would wait for it.
func (w *writer) checkReplicas(ctx context.Context, u unit) error {
	if w.TransactionID == "" || len(u.records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := w.Cluster.CheckReplicas(ctx, u.records[0].Topic); err != nil {
		return fmt.Errorf("write to %s: %w", u.records[0].Topic, err)
	}
	return nil
}

// send has one batch under way at a time, so that a refused record is never overtaken.
func (w *writer) send(ctx context.Context, records []*kafka.Record, limit int) error {
	for len(records) > 0 {
		n := kafka.Fitting(records, limit)
		if err := ctx.Err(); err != nil || !w.Leading() {
			return errors.Join(err, errNotLeading)
		}
		answer := make(chan error, 1)
		go func(producer *kgo.Client, batch []*kafka.Record) {
			answer <- producer.ProduceSync(context.Background(), batch...).FirstErr()
		}(w.producer, records[:n])
		var err error
		select {
		case err = <-answer:
		case <-time.After(writeTimeout): // Only closing the producer ends a write that is under way.
			err = kafka.ErrNoAnswer
		}
		if err != nil {
			err = fmt.Errorf("write to %s: %w", records[0].Topic, err)
		}
		switch {
		case kafka.TooLarge(err) && kafka.SizeOf(records[0]) > limit:
			return refusal{err, records[0]}
		case kafka.TooLarge(err):
			return refusal{error: err}
		case err != nil:
			return err
		}
		records = records[n:]
	}
	return nil
}
