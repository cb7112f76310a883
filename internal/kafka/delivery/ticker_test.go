package delivery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkersShareOnlyACheckThatBeganAfterTheirFetches(t *testing.T) {
	const ms, never = time.Millisecond, -1
	for name, c := range map[string]struct {
		fetches    [2]time.Duration // how long each takes after the tick
		firstFails bool
		want       []time.Duration // when the checks begin
	}{
		"both in time":      {fetches: [2]time.Duration{ms, 2 * ms}, want: []time.Duration{2 * ms}},
		"one during it":     {fetches: [2]time.Duration{ms, 7 * ms}, want: []time.Duration{6 * ms, 7 * ms}},
		"one without work":  {fetches: [2]time.Duration{ms, never}, want: []time.Duration{ms}},
		"the check is lost": {fetches: [2]time.Duration{ms, 2 * ms}, firstFails: true, want: []time.Duration{2 * ms, 12 * ms}},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := &ticker{first: time.Now(), interval: 20 * ms}
			var mu sync.Mutex
			var began []time.Duration
			var passed time.Time // when the last check that has passed began
			hook := func(context.Context) error {
				mu.Lock()
				start, fails := time.Now(), c.firstFails && began == nil
				began = append(began, start.Sub(b.first)-b.interval)
				mu.Unlock()
				if time.Sleep(10 * ms); fails {
					return errors.New("no answer")
				}
				mu.Lock()
				defer mu.Unlock()
				passed = start
				return nil
			}
			var workers sync.WaitGroup
			for i, fetch := range c.fetches {
				workers.Go(func() {
					time.Sleep(time.Duration(i) * 3 * ms) // Their last batches began at different times.
					woken := b.await(t.Context(), time.Now())
					if fetch == never {
						_ = b.prepare(t.Context(), woken, nil)
						return
					}
					time.Sleep(fetch)
					fetched := time.Now()
					err := b.prepare(t.Context(), woken, hook)
					mu.Lock()
					defer mu.Unlock()
					if err == nil && passed.Before(fetched) {
						t.Errorf("%s: worker %d goes on without a check after its fetch", name, i)
					}
				})
			}
			if workers.Wait(); !slices.Equal(began, c.want) {
				t.Errorf("%s: checks began at %v, want %v", name, began, c.want)
			}
		})
	}
}
