package main

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// stallPatience is how long a fault is put off while events don't flow.
const stallPatience = 15 * time.Second

// dice make the choices of one actor. Each has its own, so that the seed fixes them whatever the timing.
type dice struct{ *rand.Rand }

func newDice(seed uint64, actor string) dice {
	h := fnv.New64a()
	h.Write([]byte(actor))
	return dice{rand.New(rand.NewPCG(seed, h.Sum64()))}
}

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// some picks one to most of the numbers below n.
func (d dice) some(most, n int) set { return setOf(d.Perm(n)[:1+d.IntN(most)]...) }

// pause waits, and reports whether ctx is still running.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// insist repeats a step until it works. Mending a fault must go on after the load has ended.
func insist(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), harness.Patience)
	defer cancel()
	return harness.Until(ctx, func() error { return step(ctx) })
}

// fault breaks something, waits, and mends it.
type fault struct {
	name   string
	inject func(context.Context, dice) error
}

// journal records the faults that were injected.
type journal struct {
	mu     sync.Mutex
	lines  strings.Builder
	counts map[string]int
}

func (j *journal) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(&j.lines, "%s %s\n", clock(time.Now()), fmt.Sprintf(format, args...))
}

func (j *journal) count(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.counts == nil {
		j.counts = map[string]int{}
	}
	j.counts[name]++
}

// afflict injects faults one after another until ctx ends, about one rest apart. It deals them
// like cards, so that a short run meets every kind before any comes twice.
// A fault that strikes a stalled deployment finds no work to spoil, so each waits a while for flow.
func (j *journal) afflict(ctx context.Context, d dice, rest time.Duration, flowing func() bool, faults ...fault) error {
	for wait := d.between(rest/5, rest/2); ; {
		for _, i := range d.Perm(len(faults)) {
			running := pause(ctx, wait)
			for deadline := time.Now().Add(stallPatience); running && !flowing() && time.Now().Before(deadline); {
				running = pause(ctx, 250*time.Millisecond)
			}
			if !running {
				return nil
			}
			f := faults[i]
			j.count(f.name)
			j.note("begin: %s", f.name)
			if err := f.inject(ctx, d); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			j.note("end: %s", f.name)
			wait = d.between(rest/2, rest*3/2)
		}
	}
}
