package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
)

// runner has what only Run's goroutine uses.
type runner struct {
	*Mirror
	cluster *kafka.Cluster
	store   *store  // nil without a StateDir
	reader  *reader // nil until the partitions have their places
	share   share

	background sync.WaitGroup
	shares     chan share
	// asked has the end of an order, and left that of the membership. An error there ends the mirror.
	asked, left chan error
	// subscribed is set once the first order is sent, and asking until an order's replies have come.
	subscribed, asking bool
}

// Run subscribes, and applies the topic until ctx ends or the subscriptions do. It is called once.
func (m *Mirror) Run(ctx context.Context) (err error) {
	defer func() { m.turn(true, err) }()
	r := &runner{
		Mirror: m, share: share{known: m.cfg.Group == ""}, subscribed: m.cfg.ReadOnly,
		shares: make(chan share), asked: make(chan error, 1), left: make(chan error, 1),
	}
	if r.cluster, err = kafka.Open(m.cfg.Connection); err != nil {
		return err
	}
	defer r.cluster.Close()
	var instance string
	if m.cfg.StateDir != "" {
		if r.store, err = openStore(m.cfg.StateDir); err != nil {
			return err
		}
		defer r.store.close()
		instance = r.store.identity.Instance
	}
	defer r.background.Wait()
	defer r.unplace()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer m.cfg.Requests.Watch(m.replied)()

	if err := r.place(ctx); err != nil {
		return err
	}
	if m.cfg.Group != "" {
		r.background.Go(func() { r.left <- beMember(ctx, m.cfg, instance, r.shares) })
	}
	for err == nil {
		if err = r.decide(ctx); err == nil {
			m.turn(r.asking, nil)
			err = r.save()
		}
		if err == nil {
			err = r.await(ctx)
		}
	}
	return err
}

// await takes the next thing that happens. That is at least a poll a second, which serves as the clock of the resyncs.
func (r *runner) await(ctx context.Context) (err error) {
	var polls <-chan polled
	var again <-chan time.Time
	if r.reader != nil {
		polls = r.reader.polls
	} else if err := r.place(ctx); err == nil || ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(err, errStore) || errors.Is(err, ErrNeedsResync) {
		return err
	} else {
		r.cfg.Log.Warn("the client's topic was not read", "error", err)
		again = time.After(time.Second)
	}
	select {
	case got := <-polls:
		r.apply(got)
	case next := <-r.shares:
		r.takeShare(next)
	case err = <-r.asked:
		r.asking = false
	case err = <-r.left:
	case <-r.wake:
	case <-again:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return err
}

// unplace stops reading, so that the partitions get their places again.
func (r *runner) unplace() {
	r.locked(func(s *state) { s.placed = false })
	if r.reader != nil {
		r.reader.stop()
		r.reader = nil
	}
}

func (r *runner) takeShare(next share) {
	defer close(next.taken)
	if next.known == r.share.known && slices.Equal(next.numbers, r.share.numbers) {
		return
	}
	r.cfg.Log.Info("the mirror has a new share of its topic", "group", r.cfg.Group, "partitions", next.numbers)
	r.share = next
	r.unplace()
	var released []Change
	r.locked(func(s *state) { released = s.keepOnly(next.numbers, time.Now()) })
	r.tell(released...)
}

func (r *runner) apply(got polled) {
	if got.err != nil {
		r.cfg.Log.Warn("the client's topic was not read", "error", got.err)
	}
	for _, record := range got.records {
		var change *Change
		var notice *stream.Notice
		r.locked(func(s *state) { change, notice = s.record(record) })
		if notice != nil && r.cfg.OnNotice != nil {
			r.cfg.OnNotice(*notice)
		}
		if change != nil {
			r.tell(*change)
		}
	}
	r.locked(func(s *state) {
		for number, p := range s.held {
			if got.err == nil {
				p.next = got.next[number] // A transaction's marker takes an offset too.
			} else if errors.Is(got.err, records.ErrMissed) && got.next[number] < p.next {
				p.skipTo(nowhere)
			}
		}
	})
	if records.Interrupted(got.err) {
		r.unplace()
	}
}

// decide ends the reloads that are answered, and sends the requests that are due. Those go in the background, so that
// records are applied while cmrelay is slow to reply.
func (r *runner) decide(ctx context.Context) (err error) {
	var removed []Change
	var due *order
	r.locked(func(s *state) {
		if r.busy, err = true, s.broken; len(s.subscriptions) == 0 {
			err = ErrEnded
		}
		if err != nil {
			return
		}
		now := time.Now()
		if r.subscribed && !r.asking {
			s.start(!r.cfg.ReadOnly || r.cfg.Latest != nil)
		}
		removed = s.sweep(now)
		// The first order waits for all the history, and is sent even if it is empty.
		if s.checkIfUnsure(now); !r.asking && s.all(func(p *partition) bool { return r.subscribed || !p.behind() }) {
			if o := s.due(now); len(o.taken) > 0 || !r.subscribed {
				due = &o
			}
		}
	})
	r.tell(removed...)
	switch {
	case due == nil:
	case r.cfg.ReadOnly && due.snapshots():
		return fmt.Errorf("%w: it has a gap, or a subscription's end", ErrNeedsResync)
	case r.cfg.ReadOnly:
		r.locked(func(*state) { due.done(false) })
	case r.subscribed:
		r.asking = true
		r.background.Go(func() {
			r.resync(ctx, *due)
			r.asked <- nil
		})
	default:
		r.asking, r.subscribed = true, true
		r.background.Go(func() { r.asked <- r.subscribe(ctx, *due) })
	}
	return err
}

// save comes after the callbacks, so that a crash may repeat a change but can't hide one.
func (r *runner) save() (err error) {
	if r.store == nil {
		return nil
	}
	var unsaved []*partitionRows
	r.locked(func(s *state) {
		for _, p := range s.held {
			rows, fault := p.takeUnsaved()
			if err = errors.Join(err, fault); rows != nil {
				unsaved = append(unsaved, rows)
			}
		}
	})
	if err != nil {
		return r.store.failed(err)
	}
	return r.store.save(unsaved)
}
