package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// abortPatience is how long a worker waits for the brokers to end its last transaction.
const abortPatience = time.Second

// freeTransactionID aborts the worker's last transaction, and returns an id with which the next can begin.
//
// The brokers can't end a transaction while one of its topics has too few replicas in sync, and its id
// is of no use until then. Its outcome is settled all the same, so the worker goes on under a new id.
// That is safe because the group's coordinator, and not the id, decides who may commit offsets.
func (w *worker) freeTransactionID(ctx context.Context) (string, error) {
	for ; ; w.past.abandonedIDs++ {
		id := w.group.cfg.TransactionIDPrefix + w.group.name + "-" + w.instanceID()
		if w.past.abandonedIDs > 0 {
			id = fmt.Sprintf("%s.%d", id, w.past.abandonedIDs)
		}
		err := w.group.cluster.AbortTransaction(ctx, id, w.group.cfg.SessionTimeout)
		for start := time.Now(); errors.Is(err, kerr.ConcurrentTransactions) && time.Since(start) < abortPatience; {
			kafka.Sleep(ctx, 10*time.Millisecond)
			err = w.group.cluster.AbortTransaction(ctx, id, w.group.cfg.SessionTimeout)
		}
		if !errors.Is(err, kerr.ConcurrentTransactions) {
			return id, explainTransactions(id, err)
		}
		w.group.log.Warn("the brokers are slow to end a transaction, so the next gets a new id", "worker", w.number, "transactional_id", id)
	}
}

// ErrNoTransactions is for a worker that the brokers give no transactional producer.
var ErrNoTransactions = errors.New("start transactions")

func explainTransactions(id string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("%w as %s: allow Write on transactional ids with the --transaction-id-prefix: %w", ErrNoTransactions, id, err)
	case errors.Is(err, kerr.CoordinatorNotAvailable), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: no broker coordinates them. If the cluster has fewer brokers than "+
			"transaction.state.log.replication.factor, lower that broker setting and transaction.state.log.min.isr. "+
			"The cache needs them, and so does --exactly-once: %w", ErrNoTransactions, err)
	}
	return fmt.Errorf("%w as %s: %w", ErrNoTransactions, id, err)
}
