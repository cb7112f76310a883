package device

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// tickInterval is how often an owner looks at what no row tells it of: topics, losses, stop times and lost messages.
const tickInterval = time.Second

// Config is what an owner needs.
type Config struct {
	Cluster       *kafka.Cluster
	Names         topics.Names
	Subscriptions *routing.Subscriptions
	Store         *store.Store
	Checkpoints   *loss.Checkpoints
	Partitions    int32
	// Split is set if the forwarder reads the split topic.
	Split bool
	// Loads is set if somebody calls Load for the trees that are wanted. VerifyInterval is how often each is, or 0.
	Loads          bool
	VerifyInterval time.Duration
	// Working reports whether the owner's worker is in its group.
	Working func() bool
	// Committed is told what each batch has done.
	Committed func(Counts)
	Log       *slog.Logger
}

// Counts is what a batch has done.
type Counts struct{ Applied, SetAside, Snapshots, SnapshotBytes int }

// Owner is a replica's part of the cache. One worker calls the methods that make up a batch. Any goroutine may call
// the others.
type Owner struct {
	Config
	streams  *routing.Streams
	barriers barriers
	inputs   inputWriter
	restorer restorer
	losses   lossReader
	reads    reads
	// watched lists the clients whose topics matter beside those that the tables name.
	watched atomic.Pointer[[]string]

	// mu guards the partitions, which only the worker changes. A commit holds it until the store has its rows, so a
	// read never lacks what a client has seen.
	mu         sync.RWMutex
	partitions map[int32]*partition

	// Only the worker has the rest.
	editor    editor
	parts     parts
	limits    limits
	announcer *announcer // nil without partition 0
	// topics has each client's topicFingerprint as it was last seen.
	topics   map[string]uint32
	counts   Counts
	outgoing []*kafka.Record // for the inputWriter, once the batch is committed
	// round numbers the batches. A queued device has the round in which its reason was noticed.
	round uint64
	// busy is set if the last batch has left work.
	busy               bool
	revision           uint64
	barrier            *barrier
	nextTick, lastLive time.Time
}

// NewOwner makes an owner of no partition.
func NewOwner(cfg Config) *Owner {
	o := &Owner{Config: cfg, streams: cfg.Subscriptions.Streams(), partitions: map[int32]*partition{}, topics: map[string]uint32{}, limits: limits{}}
	o.barriers.wake = make(chan struct{}, 1)
	o.reads = newReads()
	o.inputs.init()
	o.restorer.init()
	o.parts.init(cfg.Subscriptions.Compiler())
	o.watched.Store(new([]string))
	o.streams.TakeChanges() // A new partition is swept whole.
	return o
}

// Serve does the work between batches until ctx ends, or the store fails.
func (o *Owner) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return o.Store.AwaitFault(ctx) })
	group.Go(func() error { return o.keepStore(ctx) })
	group.Go(func() error { return o.followStandby(ctx) })
	group.Go(func() error { return o.serveReads(ctx) })
	group.Go(func() error { o.raiseBarriers(ctx); return nil })
	group.Go(func() error { o.writeInputs(ctx); return nil })
	group.Go(func() error { o.watchLosses(ctx); return nil })
	return group.Wait()
}

// Assign starts the work on a partition that was restored.
func (o *Owner) Assign(number int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.restorer.take(number)
	if o.partitions[number], o.busy = p, true; number == 0 {
		o.announcer = newAnnouncer(p)
	}
}

// Revoke ends it.
func (o *Owner) Revoke(number int32) {
	o.restorer.take(number)
	o.mu.Lock()
	defer o.mu.Unlock()
	if p := o.partitions[number]; p != nil {
		p.endBatch()
	}
	if delete(o.partitions, number); number == 0 {
		o.announcer = nil
	}
}

func (o *Owner) owned() []int32 {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return slices.Collect(maps.Keys(o.partitions))
}

// Topics lists the clients' topics that the owner may write to.
func (o *Owner) Topics() []string {
	clients := append(o.streams.Names(), *o.watched.Load()...)
	for i, client := range clients {
		clients[i] = o.Names.ClientTopic(client)
	}
	return clients
}

// Due reports whether there is work that no record brings.
func (o *Owner) Due() bool {
	if len(o.partitions) == 0 {
		return false
	}
	for _, p := range o.partitions {
		if p.newLoss() != nil || p.hasFailures() || p.awaitsOlderEvents() && time.Now().After(o.nextTick) || p.number == 0 && o.announcer.heartbeats.isDue() {
			return true
		}
	}
	return o.busy || len(o.reads.looks) > 0 || o.streams.Changed() || o.streams.Revision() != o.revision || o.barriers.latest.Load() != o.barrier ||
		time.Now().After(o.nextTick) && len(o.Topics()) > 0
}

// Finish ends a batch: it sweeps for a moment, and writes the rows. It gets a run for each partition.
func (o *Owner) Finish(runs []*delivery.Run) error {
	for _, run := range runs {
		o.partitions[run.Record().Partition].run = run
	}
	tick := time.Now().After(o.nextTick)
	if tick {
		o.nextTick = time.Now().Add(tickInterval)
		o.streams.Stop(time.Now())
	}
	revision := o.streams.Revision()
	o.barrier = o.barriers.latest.Load() // The changes and losses must include those that came before it.
	for _, p := range o.partitions {
		p.takeLoss()
		p.storeFailures()
	}
	o.queueChanges(tick)
	for _, p := range o.partitions {
		p.passBarrier(o.barrier)
	}
	o.busy = slices.ContainsFunc(runs, func(run *delivery.Run) bool { return o.partitions[run.Record().Partition].skipped }) // It needs a new barrier.
	if err := o.sweep(); err != nil {
		return err
	}
	for _, p := range o.partitions {
		p.answerQuestions()
		p.askForBarrier(tick)
	}
	if o.announcer != nil {
		o.announcer.announce(tick || o.announcer.marked != nil || revision != o.revision || o.announcer.heartbeats.isDue())
	}
	o.revision = revision
	o.round++
	o.publishWatched()
	for _, p := range o.partitions {
		if err := p.writeRows(); err != nil {
			return err
		}
	}
	return nil
}

func (o *Owner) publishWatched() {
	var clients []string
	for _, p := range o.partitions {
		for client, work := range p.clients {
			if len(work.waiting) > 0 || len(work.questions) > 0 {
				clients = append(clients, client)
			}
		}
	}
	if o.announcer != nil {
		clients = slices.AppendSeq(clients, maps.Keys(o.announcer.rows))
	}
	slices.Sort(clients)
	o.watched.Store(new(slices.Compact(clients)))
}

// Commit calls commit, and keeps the batch's changes if that succeeds.
func (o *Owner) Commit(commit func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	// Differences from rows that the topic has lost would never mend it. The next worker restores the partition.
	for _, p := range o.partitions {
		if p.firstRow != nil {
			if err := o.Store.CheckNext(p.number, p.firstRow); err != nil {
				return err
			}
		}
	}
	if err := commit(); err != nil {
		return err
	}
	for _, p := range o.partitions {
		p.commit()
	}
	if o.announcer != nil {
		o.announcer.commit()
	}
	o.answerLooks()
	o.Committed(o.counts)
	o.inputs.add(o.outgoing)
	o.counts, o.outgoing = Counts{}, nil
	return nil
}

// Abort forgets the batch.
func (o *Owner) Abort() {
	for _, p := range o.partitions {
		p.abort()
	}
	if o.announcer != nil {
		o.announcer.abort()
	}
	o.counts, o.outgoing, o.busy = Counts{}, nil, true
}
