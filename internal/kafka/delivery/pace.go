package delivery

import (
	"sync/atomic"
	"time"
)

// A batch must end well within the session timeout, which also bounds its transaction. So a worker makes
// its batches smaller when they take long, whatever the reason, and larger again while they are quick.

const (
	// uncommittedBytes bounds the input that a worker keeps in memory, for redoing an aborted transaction.
	uncommittedBytes = 16 << 20
	// smallBatch is the bytes of output below which a batch's time is nearly all round trips.
	smallBatch = 64 << 10
)

// history is all that a worker passes on to its successor after a fault.
type history struct {
	// batchLimit is the bytes of output at which a batch ends.
	batchLimit int
	// refusal is set while the worker can't get past a record that a topic refuses.
	refusal error
	// abandonedIDs counts the transactional ids that the worker has left to a transaction that would not end.
	abandonedIDs int
	// transactionTimeout is set while a batch needs more time than a session.
	transactionTimeout time.Duration
}

// throttle is until when the brokers make this worker's writes wait, for a quota.
type throttle struct{ until atomic.Int64 }

func (t *throttle) add(delay time.Duration) {
	t.until.Store(max(t.until.Load(), time.Now().Add(delay).UnixNano()))
}

func (t *throttle) left() time.Duration { return max(0, time.Until(time.Unix(0, t.until.Load()))) }

// age is how long the open commit will have taken by the time that the brokers take the next write.
func (w *worker) age() time.Duration {
	if w.opened.IsZero() {
		return 0
	}
	return time.Since(w.opened) + w.throttle.left()
}

// overdue reports whether half of the time for one commit is gone.
func (w *worker) overdue() bool { return w.age() > w.group.cfg.SessionTimeout/2 }

// adjustBatchLimit learns from a commit that has ended. Only one that failed for its time takes the limit
// below smallBatch. On slow brokers even the least batch takes long, and smaller ones would only forward less.
func (w *worker) adjustBatchLimit(committed bool) {
	limit := &w.past.batchLimit
	switch session := w.group.cfg.SessionTimeout; {
	case !committed:
		*limit = max(1, *limit/8)
	case *limit < smallBatch && !w.overdue():
		*limit *= 4
	case w.overdue(), w.throttle.left() > session/10:
		*limit = min(*limit, max(smallBatch, *limit/2))
	case w.age() < session/4:
		*limit = min(roundBytes, 2**limit)
	}
}

// commitDue reports whether more batches must not be gathered into the open commit.
func (w *worker) commitDue() bool {
	var bytes int64
	for _, p := range w.partitions {
		bytes += p.read.Bytes - p.committed.read.Bytes
	}
	// Clients see a transaction's copies only after its commit, so it is put off only while there is a backlog.
	return w.group.cfg.State != nil || time.Since(w.opened) >= commitInterval || w.group.cfg.Transactional && !w.backlog() ||
		bytes >= uncommittedBytes || w.throttle.left() > 0
}
