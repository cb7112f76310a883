package kafka

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// LongestWait is the usual limit of a backoff.
const LongestWait = 30 * time.Second

// NewBackoff waits 1 s at first, doubling up to longest.
func NewBackoff(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: longest}
}

type afterProgress struct{ error }

// AfterProgress tells Retry that work was done before this failure, so that its waits start short again.
func AfterProgress(err error) error { return afterProgress{err} }

// Retry calls try until it returns nil or ctx ends. It waits 1 s after a failure, doubling up to
// 30 s, and starts again from 1 s after a try that lasted longer than that, or got work done.
func Retry(ctx context.Context, try func() error, failed func(err error, wait time.Duration)) error {
	waits := NewBackoff(LongestWait)
	for {
		start := time.Now()
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(start) > LongestWait || errors.As(err, new(afterProgress)) {
			waits.Reset()
		}
		wait := waits.NextBackOff()
		failed(err, wait)
		if !Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// WarnOfRetry logs the failures of a Retry.
func WarnOfRetry(log *slog.Logger, message string) func(error, time.Duration) {
	return func(err error, wait time.Duration) { log.Warn(message, "error", err, "retry_in", wait.String()) }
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

// Until polls until check passes, and gives its last complaint if the time runs out.
func Until(ctx context.Context, limit time.Duration, check func() error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_ = Poll(ctx, func() (bool, error) { err = check(); return err == nil, nil })
	return err
}
