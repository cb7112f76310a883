package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// batchInterval lets records gather when there is no backlog: each batch costs round trips.
	batchInterval = 5 * time.Millisecond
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

// worker is one member of a group, from joining to its first fault. Nothing in it survives a
// fault, so recovery from any of them is the same as from a crash.
type worker struct {
	ctx      context.Context
	group    *Group
	number   int
	consumer *kgo.Client
	// disconnect cuts the consumer's requests short, so that closing it never waits for a broker.
	disconnect context.CancelFunc
	paused     bool // for the batch interval, since the last poll

	mu          sync.Mutex
	err         error // once set, nothing more is committed
	joined      bool
	progressed  bool // it has committed
	partitions  map[int32]*partition
	producer    *producer
	outbox      outbox
	faulty      map[string]fault // as known when the batch began
	opened      time.Time        // of the first uncommitted batch
	summary     Summary
	afterCommit []func()
	prepared    time.Time // when the BeforeBatch hook last began
	reviewed    time.Time
}

func runWorker(ctx context.Context, g *Group, number int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &worker{ctx: ctx, group: g, number: number, partitions: map[int32]*partition{}}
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
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil && w.err == nil {
		if err = w.commit(); err != nil {
			g.log.Warn("the last batch is not committed, and will be read again", "worker", number, "error", err)
		}
	}
	w.err = errStopped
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
		if err := w.group.handler.Prepare(w.ctx); err != nil {
			return err
		}
	}
	busy, err := w.prepare()

	w.mu.Lock()
	problem := err
	if !w.joined {
		problem = errJoining
	}
	w.group.progress.setProblem(w.number, problem)
	if w.err == nil {
		w.err = w.work(busy && err == nil)
	}
	failure, backlog := w.err, w.backlog()
	w.mu.Unlock()

	switch {
	case failure != nil:
		return failure
	case err != nil && w.ctx.Err() == nil:
		w.group.log.Warn("waiting", "worker", w.number, "error", err)
		kafka.Sleep(w.ctx, time.Second-time.Since(start))
	case busy && !backlog:
		w.paused = time.Since(start) < batchInterval
		time.Sleep(batchInterval - time.Since(start))
	}
	return nil
}

// poll fetches more records, unless a batch of them is still waiting.
func (w *worker) poll() error {
	w.mu.Lock()
	waiting, wait := Volume{}, idleInterval
	if !w.opened.IsZero() {
		wait = commitInterval - time.Since(w.opened)
	}
	for _, p := range w.partitions {
		for _, record := range p.waiting()[:min(len(p.waiting()), w.group.cfg.MaxPollRecords)] {
			waiting.Records, waiting.Bytes = waiting.Records+1, waiting.Bytes+int64(len(record.Value))
		}
		if waiting.Records > 0 || len(w.resumable(p)) > 0 {
			wait = 0
		}
	}
	w.mu.Unlock()
	if waiting.Records >= int64(w.group.cfg.MaxPollRecords) || waiting.Bytes >= batchBytes {
		return nil
	}
	// The consumer fetched ahead before the worker paused, so that fetch lacks the records that came during
	// the pause. Taking it now starts the next one, and both go into this batch.
	if w.paused {
		w.paused, wait = false, time.Millisecond
		if err := w.fetch(0); err != nil {
			return err
		}
	}
	return w.fetch(wait)
}

func (w *worker) fetch(wait time.Duration) error {
	ctx, cancel := context.WithTimeout(w.ctx, max(wait, 100*time.Microsecond))
	defer cancel()
	fetches := w.consumer.PollFetches(ctx)
	defer w.consumer.AllowRebalance()
	w.mu.Lock()
	defer w.mu.Unlock()
	var failure error
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, fetched := range topic.Partitions {
			p := w.partitions[fetched.Partition]
			var truncated *kgo.ErrDataLoss
			switch {
			case errors.As(fetched.Err, &truncated):
				w.group.log.Error("a broker lost records that were already read", "error", truncated)
			case fetched.Err != nil && (ctx.Err() == nil || !errors.Is(fetched.Err, ctx.Err())):
				failure = fmt.Errorf("read %s: %w", w.group.topic, fetched.Err)
			}
			if len(fetched.Records) == 0 {
				continue
			}
			if p == nil || !p.loaded() {
				failure = errLost
				continue
			}
			p.records, p.end, p.topicID = append(p.records, fetched.Records...), fetched.HighWatermark, topic.TopicID
		}
	})
	return failure
}

// prepare reports whether there is work, and runs the BeforeBatch hook if so. It holds no lock
// meanwhile: the hook may wait for long, and rebalances must go on.
func (w *worker) prepare() (bool, error) {
	w.mu.Lock()
	w.prepared = time.Now()
	busy, limit := false, kafka.RequestTimeout
	for _, p := range w.partitions {
		busy = busy || len(p.waiting()) > 0 || len(w.resumable(p)) > 0 || (len(p.cursors) > 0 && w.reviewDue())
	}
	if !w.opened.IsZero() {
		limit = w.group.cfg.SessionTimeout / 5 // there is a transaction to commit
	}
	w.mu.Unlock()
	if !busy || w.group.cfg.BeforeBatch == nil {
		return busy, nil
	}
	ctx, cancel := context.WithTimeout(w.ctx, limit)
	defer cancel()
	return true, w.group.cfg.BeforeBatch(ctx)
}

// backlog reports whether a full batch, or held events, could be read at once.
func (w *worker) backlog() bool {
	var lag int64
	for _, p := range w.partitions {
		if len(p.waiting()) > 0 || len(w.resumable(p)) > 0 {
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
	// Clients see a transaction's copies only after its commit, so it is put off only while there is a backlog.
	due := time.Since(w.opened) >= commitInterval || (w.group.cfg.Transactional && !w.backlog())
	if !due {
		return nil
	}
	return w.commit()
}

// batch hands over up to MaxPollRecords, and some held events, and writes what comes of them.
func (w *worker) batch() error {
	start := time.Now()
	if w.opened.IsZero() {
		if err := w.producer.begin(); err != nil {
			return err
		}
		w.opened = start
	}
	w.faulty = w.group.faults.current()
	room := w.group.cfg.MaxPollRecords
	for _, p := range w.partitions {
		for len(p.waiting()) > 0 && room > 0 && !w.outbox.full() {
			records := p.waiting()[:min(room, len(p.waiting()))]
			taken, err := w.hand(p, records, nil)
			if err != nil {
				return err
			}
			if at := records[0].Timestamp; w.summary.Oldest.IsZero() || at.Before(w.summary.Oldest) {
				w.summary.Oldest = at
			}
			p.advance(taken)
			room -= taken
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	if room < w.group.cfg.MaxPollRecords {
		w.summary.Batches = append(w.summary.Batches, time.Since(start))
	}
	return w.serveCursors()
}

// hand gives the handler the first of some records, or all as one run, and returns how many it took.
func (w *worker) hand(p *partition, records []*kafka.Record, resumed cursors) (int, error) {
	if records[0].Attrs.IsControl() {
		return 1, nil
	}
	if !w.group.cfg.WholeRuns {
		records = records[:1]
	}
	run := &Run{worker: w, partition: p, records: records, taken: 1, resumed: resumed}
	err := w.group.handler.Handle(run)
	return run.taken, err
}

// rewind goes back to the last commit. The new producer aborts the old one's transaction.
func (w *worker) rewind() error {
	for _, p := range w.partitions {
		p.rewind()
	}
	w.outbox.discard()
	w.opened, w.summary, w.afterCommit = time.Time{}, Summary{}, nil
	return w.openProducer(w.ctx)
}
