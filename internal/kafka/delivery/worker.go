package delivery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// commitInterval is how long one commit may gather batches.
	commitInterval    = 100 * time.Millisecond
	idleInterval      = 200 * time.Millisecond
	heartbeatInterval = 500 * time.Millisecond
)

var (
	errRecovering = errors.New("recovering its table")
	errStopped    = errors.New("stopped")
	// errRedo says that the open transaction must be aborted, and that the same batch will pass the next time.
	errRedo = errors.New("the transaction must be done again")
)

// worker is one member of a group, from joining to its first fault. Only its history survives a
// fault, so recovery from any of them is the same as from a crash.
type worker struct {
	ctx      context.Context
	group    *Group
	number   int
	started  time.Time
	consumer *kgo.Client
	// disconnect cuts the consumer's requests short, so that closing it never waits for a broker.
	disconnect   context.CancelFunc
	paused       bool // its fetches, until the next poll
	woken        bool // on a tick, since the last batch
	decompressor *kafka.Decompressor
	throttle     throttle
	connections  connections
	// truncated is set once the input is known to have lost records. Nothing more is fetched then.
	truncated       bool
	verifyIdleAfter time.Time

	mu          sync.Mutex
	err         error // once set, nothing more is committed
	joined      bool
	progressed  bool // it has committed
	partitions  map[int32]*partition
	producer    *producer
	outbox      outbox
	wroteRows   bool                   // in the last round
	tableEnd    int64                  // where the next row belongs in the group's table
	faulty      map[string]fault       // as known when the batch began
	described   map[string]kafka.Topic // likewise
	opened      time.Time              // of the first uncommitted batch
	commitTook  time.Duration          // the last time
	summary     Summary
	afterCommit []func()
	prepared    time.Time // when the BeforeBatch hook last began
	reviewed    time.Time
	// catchUpAfter keeps held events from taking more than half of the time while live ones wait.
	catchUpAfter time.Time
	fetchLimit   int32
	past         *history
}

func runWorker(ctx context.Context, g *Group, number int, past *history) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &worker{
		ctx: ctx, group: g, number: number, partitions: map[int32]*partition{},
		started: time.Now(), decompressor: kafka.NewDecompressor(), fetchLimit: fetchBytes, past: past,
	}
	w.outbox.init(g.cfg.Sequence)
	// The producer comes first. Opening it aborts a transaction that this worker left open, and shows
	// whether the cluster has transactions before any partition is taken from another member.
	if err := w.openProducer(ctx); err != nil {
		return err
	}
	defer w.close()
	if g.faults != nil {
		if err := g.faults.probe(ctx); err != nil {
			return err
		}
	}
	if g.cfg.Checkpoints != nil {
		if err := g.cfg.Checkpoints.Check(ctx, g.name, g.topic); err != nil {
			return err
		}
	}
	w.mu.Lock()
	consumer, err := w.join()
	w.consumer = consumer
	w.mu.Unlock()
	if err != nil {
		return err
	}

	for err == nil && ctx.Err() == nil {
		err = w.turn()
	}
	_ = g.ticker.prepare(ctx, w.woken, nil) // The others must not wait for this worker.
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil && w.err == nil {
		if err = w.commit(); err != nil {
			g.log.Warn("the last batch is not committed, and will be read again", "worker", number, "error", err)
		}
	}
	if !errors.Is(w.err, errLost) { // Otherwise the new owner's are later.
		g.saveLastCheckpoints(slices.Collect(maps.Keys(w.partitions)), ctx.Err() != nil)
	}
	w.err, past.refusal = errStopped, nil
	if errors.Is(err, errRefused) {
		past.refusal = err
	}
	w.abandon()
	if err != nil && w.progressed {
		return kafka.AfterProgress(err)
	}
	return err
}

func (w *worker) close() {
	if w.consumer != nil {
		ctx, cancel := context.WithTimeout(context.Background(), w.group.cfg.SessionTimeout/2)
		defer cancel()
		w.consumer.AllowRebalance()
		_ = w.consumer.LeaveGroupContext(ctx) // if the broker is away, the session times out
		w.disconnect()
		w.consumer.Close()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release(slices.Collect(maps.Keys(w.partitions)))
	w.producer.close()
}

// turn polls, works through one batch, and commits when that is due.
func (w *worker) turn() error {
	start := time.Now()
	if err := w.poll(); err != nil {
		return err
	}
	if !w.group.handler.Prepared() {
		w.group.progress.setProblem(w.number, errRecovering)
		if err := w.findTableEnd(); err != nil {
			return err
		}
		if err := w.group.handler.Prepare(w.ctx); err != nil {
			return err
		}
	}
	busy, err := w.prepare()

	w.mu.Lock()
	problem := err
	if !w.joined {
		problem = errJoining
	} else if w.restoring() {
		problem = errRecovering
	} else if w.unsettled() {
		problem = errUnsettled
	}
	// The refused record is about to be tried again, unless another replica has been given its partition.
	if w.past.refusal != nil && time.Since(w.started) < kafka.RequestTimeout {
		problem = w.past.refusal
	}
	w.group.progress.setProblem(w.number, problem)
	if w.err == nil {
		w.err = w.work(busy && err == nil)
	}
	failure, backlog, committed := w.err, w.backlog(), w.opened.IsZero()
	w.mu.Unlock()

	switch {
	case failure != nil:
		return failure
	case err != nil && w.ctx.Err() == nil:
		w.group.log.Warn("waiting", "worker", w.number, "error", err)
		kafka.Sleep(w.ctx, time.Second-time.Since(start))
	case w.throttle.left() > 0 && committed:
		// Waiting here, with nothing open, keeps the throttle out of the next batch's time.
		kafka.Sleep(w.ctx, w.throttle.left())
	case busy && !backlog:
		w.woken = w.group.ticker.await(w.ctx, start)
	}
	return nil
}

// prepare reports whether there is work, and runs the BeforeBatch hook if so. It holds no lock
// meanwhile: the hook may wait for long, and rebalances must go on.
func (w *worker) prepare() (bool, error) {
	w.mu.Lock()
	w.prepared = time.Now()
	state := w.group.cfg.State
	busy, limit := w.replaysDue() || state != nil && state.Due(), kafka.RequestTimeout
	var fetched []kafka.Fetched
	for _, p := range w.partitions {
		if waiting := p.waiting(); len(waiting) > 0 && w.group.cfg.Admit != nil { // A copy, because a commit clears them.
			fetched = append(fetched, kafka.Fetched{Partition: p.number, Records: slices.Clone(waiting[:min(len(waiting), w.group.cfg.MaxPollRecords)]), End: p.end})
		}
		busy = busy || len(p.waiting()) > 0 || len(w.resumable(p)) > 0 || (len(p.cursors) > 0 && w.reviewDue())
	}
	if !w.opened.IsZero() {
		limit = w.group.cfg.SessionTimeout / 5 // there is a transaction to commit
	}
	w.mu.Unlock()
	woken := w.woken
	if w.woken = false; !busy || w.group.cfg.BeforeBatch == nil {
		return busy, w.group.ticker.prepare(w.ctx, woken, nil)
	}
	ctx, cancel := context.WithTimeout(w.ctx, limit)
	defer cancel()
	err := w.group.ticker.prepare(ctx, woken, w.group.cfg.BeforeBatch)
	if err == nil && len(fetched) > 0 {
		err = w.group.cfg.Admit(ctx, fetched)
	}
	if err == nil && state != nil {
		err = w.group.describeNewTopics(ctx)
	}
	return true, err
}

// backlog reports whether a full batch, or held events, could be read at once.
func (w *worker) backlog() bool {
	for _, p := range w.partitions {
		if len(w.resumable(p)) > 0 {
			return true
		}
	}
	return w.liveBacklog()
}

func (w *worker) liveBacklog() bool {
	var lag int64
	for _, p := range w.partitions {
		if len(p.waiting()) > 0 {
			return true
		}
		lag += max(0, p.end-p.next)
	}
	return lag >= int64(w.group.cfg.MaxPollRecords)
}

func (w *worker) work(batch bool) error {
	if batch && w.group.handler.Prepared() {
		if err := w.batch(); errors.Is(err, errRedo) {
			return w.rewind()
		} else if err != nil {
			return err
		}
	}
	if !w.commitDue() {
		return nil
	}
	return w.commit()
}

// batch hands over up to MaxPollRecords, and some held events, and writes what comes of them.
func (w *worker) batch() error {
	start := time.Now()
	if w.group.cfg.State != nil {
		if err := w.followTopics(); err != nil {
			return err
		}
	}
	if w.opened.IsZero() {
		if err := w.producer.begin(); err != nil {
			return err
		}
		w.opened = start
	}
	w.faulty, w.outbox.limit = w.group.faults.current(), w.past.batchLimit
	if err := w.startReplays(); err != nil {
		return err
	}
	room := w.group.cfg.MaxPollRecords
	for _, p := range w.partitions {
		for len(p.waiting()) > 0 && room > 0 && !w.full() {
			records := p.waiting()[:min(room, len(p.waiting()))]
			taken, err := w.hand(p, records, nil)
			if err != nil {
				return err
			}
			if at := records[0].Timestamp; w.summary.Oldest.IsZero() || at.Before(w.summary.Oldest) {
				w.summary.Oldest = at
			}
			since := p.next
			p.advance(taken)
			w.reportGaps(p, since)
			room -= taken
		}
	}
	if err := w.finish(); err != nil {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	if room < w.group.cfg.MaxPollRecords {
		w.summary.Batches = append(w.summary.Batches, time.Since(start))
	}
	return w.serveCursors()
}

// full reports whether the batch must take no more records. A state's rows reach the outbox only at the batch's end,
// so its batches go by time too. They take longer on slow brokers, or the commits would have most of that time.
func (w *worker) full() bool {
	return w.outbox.full() || w.group.cfg.State != nil && time.Since(w.opened) > min(max(commitInterval, 4*w.commitTook), w.group.cfg.SessionTimeout/10)
}

// hand gives the handler some records as one run, and returns how many it took.
func (w *worker) hand(p *partition, records []*kafka.Record, resumed cursors) (int, error) {
	if records[0].Attrs.IsControl() {
		return 1, nil
	}
	run := &Run{worker: w, partition: p, records: records, taken: 1, resumed: resumed}
	err := w.group.handler.Handle(run)
	return run.taken, cmp.Or(run.err, err)
}

// rewind goes back to the last commit. The new producer aborts the old one's transaction.
func (w *worker) rewind() error {
	w.abandon()
	for _, p := range w.partitions {
		p.rewind()
	}
	w.outbox.discard()
	w.opened, w.summary, w.afterCommit = time.Time{}, Summary{}, nil
	return w.openProducer(w.ctx)
}

// abandon gives up what is not committed, and learns from how long that took.
func (w *worker) abandon() {
	if w.overdue() {
		w.adjustBatchLimit(false)
	}
	if state := w.group.cfg.State; state != nil {
		w.allowLongerTransaction()
		state.Abort()
	}
}
