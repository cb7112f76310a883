package device

import (
	"context"
	"sync"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// mail has what an owner writes to cmrelay's own inputs. That goes after the commit and outside any transaction, because
// the open transaction of a replica that died would hold up every reader of those topics. All of it may be sent twice,
// and what a crash loses is sent again by the next owner.
type mail struct {
	mu      sync.Mutex
	records []*kafka.Record
	wake    chan struct{}
}

func (m *mail) init() { m.wake = make(chan struct{}, 1) }

func (m *mail) post(records []*kafka.Record) {
	if len(records) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records = append(m.records, records...)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mail) take() (records []*kafka.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	records, m.records = m.records, nil
	return records
}

func (o *Owner) sendMail(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.mail.wake:
		}
		records := o.mail.take()
		_ = kafka.Retry(ctx, func() error {
			copies := make([]*kafka.Record, len(records)) // A producer keeps a record whose write it gave up.
			for i, r := range records {
				copies[i] = &kafka.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Headers: r.Headers, Value: r.Value}
			}
			return o.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, copies)
		}, kafka.WarnOfRetry(o.Log, "snapshots and notices wait"))
	}
}
