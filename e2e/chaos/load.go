package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	// Events go in bursts, as the brokers' work grows with the number of batches.
	burstInterval     = 300 * time.Millisecond
	transactionEvents = 10
)

func (d dice) event() event {
	e := event{handle: d.IntN(handleCount), branches: d.some(4, endBranch)}
	if d.IntN(3) == 0 {
		e.nested = e.branches & d.some(endBranch, endBranch)
	}
	return e
}

// publish doesn't wait for the broker: what the source really holds is read after the run.
func (t *trial) publish(producer *kgo.Client, e event) int {
	e = t.ledger.send(e)
	record := e.record(allBranches)
	record.Topic = t.source()
	producer.Produce(context.Background(), record, nil)
	return e.id
}

func (t *trial) load(ctx context.Context, d dice) {
	for start, sent := time.Now(), 0; pause(ctx, burstInterval); {
		for ; sent < int(time.Since(start).Seconds()*float64(t.rate)); sent++ {
			t.publish(t.producer, d.event())
		}
	}
}

// loadInTransactions adds events in transactions, of which half abort.
func (t *trial) loadInTransactions(ctx context.Context, d dice) error {
	for ctx.Err() == nil {
		producer, err := t.brokers.Client(kgo.TransactionalID(t.name+"-source"), kgo.TransactionTimeout(10*time.Second),
			kgo.ProducerLinger(10*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond))
		if err != nil {
			return err
		}
		for err == nil && pause(ctx, d.between(time.Second, 3*time.Second)) {
			if err = t.transact(ctx, producer, d); err != nil {
				t.journal.note("a source transaction failed: %v", err)
			}
		}
		producer.Close()
	}
	return nil
}

func (t *trial) transact(ctx context.Context, producer *kgo.Client, d dice) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	for range transactionEvents {
		t.publish(producer, d.event())
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	time.Sleep(d.between(0, 200*time.Millisecond)) // a reader of uncommitted records gets time to show itself
	commit := d.IntN(2) == 0
	if !commit {
		t.journal.count("source transaction aborted")
	}
	return producer.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

// readSource learns which events were committed, and in what order.
func (t *trial) readSource(ctx context.Context) error {
	var twice error
	source, err := t.brokers.follow(t.source(), func(record *kgo.Record) {
		e := &t.ledger.events[harness.ID(record)]
		if e.committed {
			twice = fmt.Errorf("the source has %s twice, so the run proves nothing", e)
		}
		e.committed, e.partition, e.offset = true, record.Partition, record.Offset
	})
	if err != nil {
		return err
	}
	err = source.catchUp(ctx)
	source.close()
	if err != nil {
		return err
	}
	return twice
}
