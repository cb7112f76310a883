package delivery

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A worker that finds its input truncated only finishes what it has, and stops. The next one finds the same at the last
// commit, as it would after a crash, and Checkpoints.Resume says where to go on.

// idleTimeout is how long partitions without new records may hold up the others, and they are asked again after idleRetry.
const idleTimeout, idleRetry = time.Second, 5 * time.Second

var errTruncated = errors.New("the input has lost records that were already read")

// connections counts a consumer's. A broker that comes back from a power cut may keep its leader epoch, but is always
// reached by a new connection.
type connections struct{ atomic.Int64 }

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (c *connections) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		c.Add(1)
	}
}

// noteBreaks looks for records that don't follow on from the last. The consumer does that too, but only in a partition
// from which it has read a record itself.
func (w *worker) noteBreaks(fetches kgo.Fetches) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		p, records := w.partitions[fetched.Partition], fetched.Records
		switch {
		case p == nil || !p.loaded() || len(records) == 0:
		case records[0].Offset < p.last.Next:
			w.truncated = true
		case records[len(records)-1].LeaderEpoch != p.last.Epoch:
			p.verified = 0
		}
	})
}

// verify checks, after each new connection or leader, that the partitions still have what was fetched before.
func (w *worker) verify(fetches kgo.Fetches) error {
	w.noteBreaks(fetches)
	connected, due := w.connections.Load(), false
	for _, p := range w.partitions {
		due = due || p.loaded() && p.verified != connected
	}
	if !due {
		return nil
	}
	fetched := map[int32]kafka.Bookmark{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if n := len(p.Records); n > 0 {
			fetched[p.Partition] = kafka.After(p.Records[n-1])
		}
	})
	idle, before, after := map[kafka.Partition]kafka.Bookmark{}, map[kafka.Partition]kafka.Bookmark{}, map[kafka.Partition]kafka.Bookmark{}
	for number, p := range w.partitions {
		at := kafka.Partition{Topic: p.topic, Number: number}
		switch last, busy := fetched[number]; {
		case !p.loaded() || p.verified == connected:
		case busy: // These records may have come by the old connection or by the new one.
			before[at], after[at] = p.last, last
		case time.Now().After(w.verifyIdleAfter):
			idle[at] = p.last
		}
	}
	if len(idle) > 0 {
		ctx, cancel := context.WithTimeout(w.ctx, idleTimeout)
		defer cancel()
		if w.verifyAll(ctx, idle, connected) != nil {
			w.verifyIdleAfter = time.Now().Add(idleRetry)
		}
	}
	if len(before) == 0 {
		return nil
	}
	// The brokers may disagree for a moment about a new leader.
	return kafka.Until(w.ctx, min(kafka.RequestTimeout, w.group.cfg.SessionTimeout/2), func() error {
		return errors.Join(w.verifyAll(w.ctx, before, connected), w.verifyAll(w.ctx, after, connected))
	})
}

func (w *worker) verifyAll(ctx context.Context, bookmarks map[kafka.Partition]kafka.Bookmark, connected int64) error {
	verified, err := w.group.cluster.Verify(ctx, bookmarks)
	for at, b := range verified {
		w.partitions[at.Number].verified, w.truncated = connected, w.truncated || b.Next < bookmarks[at].Next
	}
	return err
}

// stopTruncated commits first, so that the next worker repeats nothing, and its note has all that was lost.
func (w *worker) stopTruncated() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.commit()
	}
	return errors.Join(errTruncated, w.err)
}
