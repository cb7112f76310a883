package device

import (
	"context"
	"sync"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// inputWriter has what an owner writes to cmrelay's own inputs. That goes after the commit and outside any transaction, because
// the open transaction of a replica that died would hold up every reader of those topics. All of it may be sent twice,
// and what a crash loses is sent again by the next owner.
type inputWriter struct {
	mu      sync.Mutex
	records []*kafka.Record
	wake    chan struct{}
}

func (w *inputWriter) init() { w.wake = make(chan struct{}, 1) }

func (w *inputWriter) add(records []*kafka.Record) {
	if len(records) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records = append(w.records, records...)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *inputWriter) take() (records []*kafka.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	records, w.records = w.records, nil
	return records
}

func (o *Owner) writeInputs(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.inputs.wake:
		}
		records := o.inputs.take()
		_ = kafka.Retry(ctx, func() error {
			copies := make([]*kafka.Record, len(records)) // A producer keeps a record whose write it gave up.
			for i, r := range records {
				copies[i] = &kafka.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Headers: r.Headers, Value: r.Value}
			}
			return o.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, copies)
		}, kafka.WarnOfRetry(o.Log, "snapshots and notices wait"))
	}
}
