package ncmp

import (
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// retries remembers when to try again each thing that has failed. The waits double from 1 s to 5 min.
type retries[K comparable] map[K]*retry

type retry struct {
	waits *backoff.ExponentialBackOff
	at    time.Time
}

func (r retries[K]) due(key K) bool { return r[key] == nil || !time.Now().Before(r[key].at) }

func (r retries[K]) failed(key K) (wait time.Duration) {
	if r[key] == nil {
		r[key] = &retry{waits: kafka.NewBackoff(5 * time.Minute)}
	}
	wait = r[key].waits.NextBackOff()
	r[key].at = time.Now().Add(wait)
	return wait
}
