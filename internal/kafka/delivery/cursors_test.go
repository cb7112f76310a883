package delivery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// deleteBefore does what retention does. A worker's hook may call it.
func (f *fixture) deleteBefore(offset int64) {
	if _, err := f.admin.DeleteRecords(f.t.Context(), kadm.Offsets{"in": {0: {Topic: "in", At: offset}}}); err != nil {
		f.t.Error(err)
	}
}

func TestACursorMovesPastExpiredRecords(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		var expired atomic.Int64
		f.cfg.Holding.Expired = func(_ string, events int64) { expired.Add(events) }
		f.start()
		f.send(make([]int, 10)...)
		f.awaitHeld(10)
		f.deleteBefore(6)
		f.awaitHeld(4)
		f.create("b", nil)
		f.await("b", 6, 10)
		if expired.Load() != 6 {
			f.t.Errorf("%d events were reported as expired, want 6", expired.Load())
		}
	})
}

// Until its commit a worker has the records in memory, and a transaction that is done again may deliver them.
func TestHeldEventsAreNotNotedAsLostBeforeTheirCommit(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		expire := sync.OnceFunc(func() { f.deleteBefore(6) })
		f.cfg.BeforeBatch = func(context.Context) error { expire(); return nil }
		var noted atomic.Int64
		f.cfg.Holding.Note = func(_ string, lost Gap) *kafka.Record {
			if next, err := f.cluster.Committed(t.Context(), "group", kafka.Partition{Topic: "in"}); err != nil || next < lost.To {
				t.Errorf("%+v is noted as lost with offset %d committed: %v", lost, next, err)
			}
			noted.Add(lost.To - lost.From)
			return &kafka.Record{Topic: "refused"}
		}
		f.send(make([]int, 10)...)
		f.start()
		f.awaitHeld(4)
		if noted.Load() != 6 {
			t.Errorf("%d offsets were noted as lost, want 6", noted.Load())
		}
	})
}

// The worker that took its place may have delivered the events before they expired.
func TestAReplacedWorkerNotesNoLoss(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		replace := sync.OnceFunc(func() {
			f.deleteBefore(6)
			f.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID, Count: -1})
		})
		var holding atomic.Bool
		var batches atomic.Int64
		f.cfg.BeforeBatch = func(context.Context) error {
			if holding.Load() {
				replace()
				batches.Add(1)
			}
			return nil
		}
		f.cfg.Holding.Note = func(_ string, lost Gap) *kafka.Record {
			t.Errorf("%+v is noted as lost by a worker that is no member", lost)
			return &kafka.Record{Topic: "refused"}
		}
		f.start()
		f.send(make([]int, 10)...)
		f.awaitHeld(10)
		holding.Store(true)
		f.until(func() error {
			if batches.Load() < 2 {
				return errors.New("the worker has not looked at its cursors yet")
			}
			return nil
		})
	})
}
