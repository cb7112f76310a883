package ncmp

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// loadsAtOnce bounds what one replica asks of NCMP and the devices, and the data that it holds.
	loadsAtOnce = 4
	// lookInterval is how often the wanted trees are listed.
	lookInterval = 500 * time.Millisecond
	// restAfterFailure keeps thousands of waiting devices from hammering an NCMP that fails at once.
	restAfterFailure = 200 * time.Millisecond
)

// Loader loads every tree that is wanted. It stores nothing, because after a crash the same trees are still wanted.
type Loader[Tree comparable] struct {
	// Wanted lists the trees with data sync on and no load. A tree leaves the list before its Load returns nil.
	Wanted func() []Tree
	Load   func(context.Context, Tree) error
	Log    *slog.Logger
}

// Run works until ctx ends. A tree that has failed waits behind those that have not been tried.
func (l Loader[Tree]) Run(ctx context.Context) {
	type outcome struct {
		tree Tree
		err  error
	}
	done, running, failures := make(chan outcome), map[Tree]bool{}, retries[Tree]{}
	warn := rate.NewLimiter(rate.Every(6*time.Second), 10)
	look := time.NewTicker(lookInterval)
	defer look.Stop()
	var queue []Tree
	for {
		for ; len(queue) > 0 && len(running) < loadsAtOnce; queue = queue[1:] {
			tree := queue[0]
			running[tree] = true
			go func() { done <- outcome{tree, l.loadAndRest(ctx, tree)} }()
		}
		select {
		case <-ctx.Done():
			for range running {
				<-done
			}
			return
		case <-look.C:
			queue = inTurn(l.Wanted(), running, failures)
		case o := <-done:
			if delete(running, o.tree); o.err == nil || ctx.Err() != nil {
				continue
			}
			if wait := failures.failed(o.tree); warn.Allow() {
				l.Log.Warn("a device's data was not loaded", "error", o.err, "retry_in", wait.String())
			}
		}
	}
}

func (l Loader[Tree]) loadAndRest(ctx context.Context, tree Tree) error {
	err := l.Load(ctx, tree)
	if err != nil {
		kafka.Sleep(ctx, restAfterFailure)
	}
	return err
}

// inTurn puts the trees in the order in which to try them now, and forgets the failures of those no longer wanted.
func inTurn[Tree comparable](wanted []Tree, running map[Tree]bool, failures retries[Tree]) []Tree {
	var fresh, again []Tree
	stillWanted := map[Tree]bool{}
	for _, tree := range wanted {
		if failures[tree] != nil {
			stillWanted[tree] = true
		}
		switch {
		case running[tree]:
		case failures[tree] == nil:
			fresh = append(fresh, tree)
		case failures.due(tree):
			again = append(again, tree)
		}
	}
	maps.DeleteFunc(failures, func(tree Tree, _ *retry) bool { return !stillWanted[tree] })
	return append(fresh, again...)
}
