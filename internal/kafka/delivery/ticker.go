package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Without a backlog, nearly all of a batch's cost is round trips and waking threads. So a group's workers start their
// batches on one tick, and one call of BeforeBatch serves all that have fetched by then.

// defaultBatchInterval is for groups whose latency is somebody's wait for a reply.
const defaultBatchInterval = 5 * time.Millisecond

// ticker keeps a group's workers in step.
type ticker struct {
	first    time.Time
	interval time.Duration

	mu sync.Mutex
	// fetching counts the workers that have woken on a tick, and have yet to say whether they need a check.
	fetching int
	next     *check // nil while nobody waits for one
}

// check is one call of BeforeBatch. Workers join it only before it begins, so it begins after all their fetches.
type check struct {
	done   chan struct{}
	passed bool // set before done is closed
}

// patience is how long a worker waits for its fetches after a tick, and then for the other workers.
func (b *ticker) patience() time.Duration { return max(time.Millisecond, b.interval/4) }

// await sleeps until the first tick after a time, unless that has passed. If it reports true, prepare must follow.
func (b *ticker) await(ctx context.Context, after time.Time) bool {
	left := time.Until(after.Add(b.interval - after.Sub(b.first)%b.interval))
	if left <= 0 || !kafka.Sleep(ctx, left) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fetching++
	return true
}

// prepare returns once a call of hook has passed that began after this one, or with the error of a call of its own.
// A worker that has woken on a tick and needs no check passes nil.
func (b *ticker) prepare(ctx context.Context, woken bool, hook func(context.Context) error) error {
	b.mu.Lock()
	if woken {
		b.fetching--
	}
	if hook == nil { // Whoever waits for this worker runs out of patience.
		b.mu.Unlock()
		return nil
	}
	if b.next == nil {
		b.next = &check{done: make(chan struct{})}
	}
	joined, early := b.next, woken && b.fetching > 0
	b.mu.Unlock()

	if early {
		patience := time.NewTimer(b.patience())
		defer patience.Stop()
		select {
		case <-patience.C:
		case <-joined.done:
		}
	}
	if b.begin(joined) {
		defer close(joined.done)
		err := hook(ctx)
		joined.passed = err == nil
		return err
	}
	select {
	case <-joined.done:
		if joined.passed {
			return nil
		}
	case <-ctx.Done():
	}
	return hook(ctx) // The other worker's error may be of its own context.
}

// begin reports whether the caller is the one to run a check.
func (b *ticker) begin(c *check) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := b.next == c
	if first {
		b.next = nil
	}
	return first
}
