package ncmp

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoadsAreBoundedAndFailuresWaitLongerAndLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const failing = 0
		var mu sync.Mutex
		var running, most int
		wanted, tries := map[int]bool{}, map[int]int{}
		for tree := range 50 {
			wanted[tree] = true
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		Loader[int]{
			AtOnce: 4, Routine: func(int) bool { return false }, Log: slog.New(slog.DiscardHandler),
			Wanted: func() []int {
				mu.Lock()
				defer mu.Unlock()
				return slices.Sorted(maps.Keys(wanted))
			},
			Load: func(_ context.Context, tree int, _ func(int)) error {
				mu.Lock()
				running++
				most = max(most, running)
				tries[tree]++
				mu.Unlock()
				time.Sleep(time.Duration(tree) * 30 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				if running--; tree == failing {
					return errors.New("the device is down")
				}
				delete(wanted, tree)
				return nil
			},
		}.Run(ctx)
		// Waits that double from 1 s leave room for ten tries.
		if most != 4 || len(wanted) != 1 || tries[failing] != 10 {
			t.Errorf("%d ran at once, %v are left, and the failing one was tried %d times", most, wanted, tries[failing])
		}
		for tree, n := range tries {
			if n != 1 && tree != failing {
				t.Errorf("tree %d was loaded %d times", tree, n)
			}
		}
	})
}

func TestSmallLoadsWaitForTheCacheTogetherAndLargeOnesKeepTheirTurns(t *testing.T) {
	for size, want := range map[int]int64{queuedBytes / 10: 10 + 4, queuedBytes + 1: 4} {
		synctest.Test(t, func(t *testing.T) {
			var waiting atomic.Int64
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			Loader[int]{
				AtOnce: 4, Routine: func(int) bool { return false }, Log: slog.New(slog.DiscardHandler),
				Wanted: func() []int { return rand.New(rand.NewPCG(1, 1)).Perm(50) },
				Load: func(ctx context.Context, _ int, sent func(int)) error {
					if sent(size); ctx.Err() == nil {
						waiting.Add(1)
					}
					<-ctx.Done() // The cache is stuck.
					return nil
				},
			}.Run(ctx)
			if waiting.Load() != want {
				t.Errorf("%d loads of %d bytes waited for the cache, want %d", waiting.Load(), size, want)
			}
		})
	}
}
