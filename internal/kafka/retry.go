package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const longestWait = 30 * time.Second

// NewBackoff waits 1 s at first, doubling up to 30 s.
func NewBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: longestWait}
}

type afterProgress struct{ error }

// AfterProgress tells Retry that work was done before this failure, so that its waits start short again.
func AfterProgress(err error) error { return afterProgress{err} }

// Retry calls try until it returns nil or ctx ends. It waits 1 s after a failure, doubling up to
// 30 s, and starts again from 1 s after a try that lasted longer than that, or got work done.
func Retry(ctx context.Context, try func() error, failed func(err error, wait time.Duration)) error {
	waits := NewBackoff()
	for {
		start := time.Now()
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(start) > longestWait || errors.As(err, new(afterProgress)) {
			waits.Reset()
		}
		wait := waits.NextBackOff()
		failed(err, wait)
		if !Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// Sleep waits, and reports whether the whole time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Until calls check until it passes, and gives its last complaint if the time runs out.
func Until(ctx context.Context, limit time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if err := check(); err == nil || !Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

// Poll asks until the answer is yes: at first often, and in the end once a second.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for wait := 5 * time.Millisecond; ; wait = min(wait+wait/4, time.Second) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}
