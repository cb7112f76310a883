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

func (rng random) event() event {
	e := event{handle: rng.IntN(handleCount), branches: rng.some(4, endBranch)}
	if rng.IntN(3) == 0 {
		e.nested = e.branches & rng.some(endBranch, endBranch)
	}
	return e
}

// publish doesn't wait for the broker: what the source really holds is learnt by reading it.
func (d *deployment) publish(producer *kgo.Client, e event) int {
	e = d.recorder.send(e)
	record := e.record(allBranches)
	record.Topic, record.Timestamp = d.source(), e.sent
	producer.Produce(context.Background(), record, nil)
	return e.id
}

func (d *deployment) load(ctx context.Context, rng random) {
	for start, sent := time.Now(), 0; pause(ctx, burstInterval); {
		for ; sent < int(time.Since(start).Seconds()*float64(d.rate)); sent++ {
			d.publish(d.producer, rng.event())
		}
	}
}

// loadInTransactions adds events in transactions, of which half abort.
func (d *deployment) loadInTransactions(ctx context.Context, rng random) error {
	for ctx.Err() == nil {
		producer, err := d.brokers.Client(kgo.TransactionalID(d.name+"-source"), kgo.TransactionTimeout(10*time.Second),
			kgo.ProducerLinger(10*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond))
		if err != nil {
			return err
		}
		for err == nil && pause(ctx, rng.between(time.Second, 3*time.Second)) {
			if err = d.transact(ctx, producer, rng); err != nil {
				d.faultLog.note("a source transaction failed: %v", err)
			}
		}
		producer.Close()
	}
	return nil
}

func (d *deployment) transact(ctx context.Context, producer *kgo.Client, rng random) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	for range transactionEvents {
		d.publish(producer, rng.event())
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	time.Sleep(rng.between(0, 200*time.Millisecond)) // a replica that wrongly reads uncommitted records gets time to forward them
	commit := rng.IntN(2) == 0
	if !commit {
		d.faultLog.count("source transaction aborted")
	}
	return producer.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

// takeSourceRecord learns which events were committed, and in what order, before retention deletes them.
// That is the order in which the devices change.
func (d *deployment) takeSourceRecord(record *kgo.Record) {
	d.recorder.locked(func() {
		e := &d.recorder.events[harness.ID(record)]
		if e.committed {
			d.readErr = fmt.Errorf("the source has %s twice, so the run proves nothing", e)
		}
		e.committed, e.partition, e.offset, e.read = true, record.Partition, record.Offset, time.Now()
		d.recorder.happen(e.handle, d.recorder.data(e.handle).after(*e), e.id, e.read)
	})
}
