package device

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

// barrierRest is the least time between two barriers, so that one serves many devices.
const barrierRest = 20 * time.Millisecond

// barrier says where the cache's input had all that the source had when the barrier began.
type barrier struct {
	number uint64
	began  time.Time
	// losses is where the losses topic had been read to by then.
	losses       follow.Position
	starts, ends map[kafka.Partition]int64
	forwarder    *delivery.Passed
}

// barriers are raised one at a time, and only while one is wanted.
type barriers struct {
	begun, wanted atomic.Uint64
	wake          chan struct{}
	latest        atomic.Pointer[barrier]
}

// next is the number of a barrier that has not begun.
func (b *barriers) next() uint64 { return b.begun.Load() + 1 }

func (b *barriers) want(number uint64) {
	b.wanted.Store(max(b.wanted.Load(), number)) // Only the worker stores it.
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (o *Owner) raiseBarriers(ctx context.Context) {
	b := &o.barriers
	for kafka.Sleep(ctx, barrierRest) {
		for b.wanted.Load() <= b.begun.Load() {
			select {
			case <-ctx.Done():
				return
			case <-b.wake:
			}
		}
		next := &barrier{number: b.begun.Add(1), began: time.Now()}
		if known := o.losses.latest.Load(); known != nil {
			next.losses = known.end
		}
		if kafka.Retry(ctx, func() error { return o.raise(ctx, next) }, kafka.WarnOfRetry(o.Log, "snapshots and notices wait")) == nil {
			b.latest.Store(next)
		}
	}
}

func (o *Owner) raise(ctx context.Context, b *barrier) (err error) {
	names := o.Names
	// A subscription's row comes before its routes, and without those it would seem to have no devices.
	if err := o.Cluster.AwaitEnd(ctx, names.RoutesGroup(), names.RoutesInput()); err != nil {
		return err
	}
	if err := o.Subscriptions.Tables(names).CatchUp(ctx, o.Cluster); err != nil {
		return err
	}
	if o.Split {
		if _, err := o.awaitStage(ctx, names.Group, names.Source, ""); err != nil { // The splitter holds nothing.
			return err
		}
	}
	group, input := names.Forwarder(o.Split)
	if b.forwarder, err = o.awaitStage(ctx, group, input, names.Held()); err != nil {
		return err
	}
	if err := o.readLosses(ctx); err != nil {
		return err
	}
	partitions := kafka.PartitionsOf(names.CacheInput(), int(o.Partitions))
	if b.ends, err = o.Cluster.EndOffsets(ctx, partitions...); err == nil {
		b.starts, err = o.Cluster.StartOffsets(ctx, partitions...)
	}
	return err
}

// awaitStage returns when a group has passed on all that its input has now, and has noted what it has skipped.
func (o *Owner) awaitStage(ctx context.Context, group, input, heldTopic string) (*delivery.Passed, error) {
	passed, err := delivery.AwaitDelivery(ctx, o.Cluster, group, input, heldTopic, o.Names.CacheInput())
	if err == nil && passed.Foreign { // After a reset of its offsets, no worker may have started yet.
		err = o.Checkpoints.Check(ctx, group, input)
	}
	return passed, err
}

// passBarrier keeps to one barrier until it has passed that, so that a backlog can't put all of them off.
func (p *partition) passBarrier(latest *barrier) {
	at := kafka.Partition{Topic: p.Names.CacheInput(), Number: p.number}
	for _, b := range [...]*barrier{p.ahead, latest} {
		if p.ahead = nil; b == nil || b == p.passed || b.number < p.firstBarrier || p.skipped {
			continue
		}
		position := p.run.Position()
		if position < 0 { // A group that has never committed starts at the oldest record.
			position = b.starts[at]
		}
		if position < b.ends[at] {
			p.ahead = b
			return
		}
		p.passed = b
	}
}

// passedFor is the number of the last barrier that was passed, or 0 if copies from before it are held for the client.
func (p *partition) passedFor(client string, replays ...delivery.Replay) uint64 {
	if p.passed == nil || !p.passed.forwarder.Delivered(p.Names.ClientTopic(client), replays) {
		return 0
	}
	return p.passed.number
}

func replaysOf(subscriptions []stream.Subscription) (replays []delivery.Replay) {
	for _, s := range subscriptions {
		if r := s.Sync.Replay; r != nil {
			replays = append(replays, delivery.Replay{Name: s.ID, Number: r.Number, From: r.From})
		}
	}
	return replays
}

// askForBarrier asks for one if a client whose topic works waits for it.
func (p *partition) askForBarrier(tick bool) {
	if p.ahead != nil {
		return
	}
	var last uint64
	if p.passed != nil {
		last = p.passed.number
	}
	if p.awaitsOlderEvents() && p.losses.latest.Load() != nil {
		p.barriers.want(max(last+1, p.firstBarrier))
	}
	for client, work := range p.clients {
		var needed uint64
		if len(work.waiting) > 0 && work.lastBarrier > p.passedFor(client) {
			needed = work.lastBarrier
		}
		for _, q := range work.questions {
			if q.passed == nil {
				needed = max(needed, q.barrier)
			}
		}
		// A client that was behind at the last one may stay so for long, and gets another only now and then.
		if needed > last || needed > 0 && tick {
			if _, works := p.output(client); works {
				p.barriers.want(max(needed, last+1, p.firstBarrier))
			}
		}
	}
}
