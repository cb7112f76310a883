package ncmp

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// calm is how long a tree must stay unwanted after its wait, before its next load is a first try again.
	calm = 30 * time.Second
	// lookInterval is how often the wanted trees are listed.
	lookInterval = 500 * time.Millisecond
	// restAfterFailure keeps thousands of waiting devices from hammering an NCMP that fails at once.
	restAfterFailure = 200 * time.Millisecond
	// queuedBytes is how much data may wait for the cache while other reads go on. Small devices then share a transaction,
	// and a large one keeps its turn, so that live events never have much before them.
	queuedBytes = 256 << 10
)

// Loader loads every tree that is wanted. It stores nothing, because after a crash the same trees are still wanted.
type Loader[Tree comparable] struct {
	// AtOnce bounds what one replica asks of NCMP and the devices, and the data that it holds.
	AtOnce int
	// Wanted lists the trees that need a load, with the most urgent first.
	Wanted func() []Tree
	// Routine reports whether a tree may wait behind all others.
	Routine func(Tree) bool
	// Load calls sent with the size of the data, once only the cache has work left.
	Load func(ctx context.Context, tree Tree, sent func(bytes int)) error
	Log  *slog.Logger
}

// Run works until ctx ends. A tree that has failed, or is wanted again soon after its load, waits longer each time,
// and behind those that have not been tried.
func (l Loader[Tree]) Run(ctx context.Context) {
	type outcome struct {
		tree Tree
		err  error
	}
	done, running, tried := make(chan outcome), map[Tree]bool{}, retries[Tree]{}
	turns, queued := make(chan struct{}, l.AtOnce), semaphore.NewWeighted(queuedBytes)
	warn := rate.NewLimiter(rate.Every(6*time.Second), 10)
	look := time.NewTicker(lookInterval)
	defer look.Stop()
	var queue []Tree
	for {
		next := turns
		if len(queue) == 0 {
			next = nil
		}
		select {
		case next <- struct{}{}:
			tree := queue[0]
			queue, running[tree] = queue[1:], true
			go func() { done <- outcome{tree, l.loadInTurn(ctx, tree, turns, queued)} }()
		case <-ctx.Done():
			for range running {
				<-done
			}
			return
		case <-look.C:
			queue = l.inTurn(running, tried)
		case o := <-done:
			delete(running, o.tree)
			if wait := tried.failed(o.tree); o.err != nil && ctx.Err() == nil && warn.Allow() {
				l.Log.Warn("a device's data was not loaded", "error", o.err, "retry_in", wait.String())
			}
		}
	}
}

// loadInTurn ends the turn that it was started in, and does so early if its data fits what may be queued.
func (l Loader[Tree]) loadInTurn(ctx context.Context, tree Tree, turns <-chan struct{}, queued *semaphore.Weighted) error {
	end := func() { <-turns }
	defer func() { end() }()
	err := l.Load(ctx, tree, func(bytes int) {
		if size := int64(max(bytes, kafka.SmallRecordBytes)); queued.TryAcquire(size) {
			end()
			end = func() { queued.Release(size) }
		}
	})
	if err != nil {
		kafka.Sleep(ctx, restAfterFailure)
	}
	return err
}

// inTurn puts the trees in the order in which to try them now, and forgets those that are no longer wanted.
func (l Loader[Tree]) inTurn(running map[Tree]bool, tried retries[Tree]) []Tree {
	var fresh, again, routine []Tree
	stillWanted := map[Tree]bool{}
	for _, tree := range l.Wanted() {
		if tried[tree] != nil {
			stillWanted[tree] = true
		}
		switch {
		case running[tree] || !tried.due(tree):
		case l.Routine(tree):
			routine = append(routine, tree)
		case tried[tree] == nil:
			fresh = append(fresh, tree)
		default:
			again = append(again, tree)
		}
	}
	maps.DeleteFunc(tried, func(tree Tree, last *retry) bool { return !stillWanted[tree] && time.Since(last.at) > calm })
	return slices.Concat(fresh, again, routine)
}
