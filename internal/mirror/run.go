package mirror

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// askTimeout is how long a resync waits for its reply, before it counts as failed and is sent again later.
const askTimeout = 30 * time.Second

// polled is what one poll of the topic gave.
type polled struct {
	records    []*kafka.Record
	err        error
	partitions int
	caughtUp   bool
}

// Run subscribes, and applies the topic until ctx ends or the subscriptions do. It is called once.
func (m *Mirror) Run(ctx context.Context) (err error) {
	defer func() { m.turn(true, err) }()
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	follower, fromStart, err := m.open(ctx)
	if err != nil {
		return err
	}
	m.locked(func(s *state) { s.partitions = follower.Partitions() })
	polls := make(chan polled)
	background.Go(func() { poll(ctx, follower, polls) })
	defer m.cfg.Requests.Watch(m.replied)()
	if fromStart {
		err = m.catchUp(ctx, polls)
	} else {
		err = m.subscribe(ctx)
	}
	// Requests go in the background, so that records are applied while cmrelay is slow to reply.
	asked, asking := make(chan struct{}, 1), false
	for err == nil {
		if !asking {
			var requests []subscription.Request
			var handles []string
			if requests, handles, err = m.decide(); err != nil {
				return err
			}
			if asking = requests != nil; asking {
				background.Go(func() {
					m.resync(ctx, requests, handles)
					asked <- struct{}{}
				})
			}
		}
		m.turn(asking, nil)
		select {
		case got := <-polls: // It comes every second, which also serves as the clock of the resyncs.
			m.apply(got)
		case <-asked:
			asking = false
		case <-m.wake:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// open begins at the topic's start if that is wanted and nothing has expired, and else at its end.
func (m *Mirror) open(ctx context.Context) (_ *records.Follower, fromStart bool, _ error) {
	if m.cfg.Latest != nil {
		follower, err := records.Follow(ctx, m.cfg.Connection, m.cfg.Topic, records.Range{})
		if err != nil || follower.AtZero() {
			return follower, true, err
		}
		follower.Close()
	}
	if m.cfg.ReadOnly {
		return nil, false, fmt.Errorf("%w: its oldest records have expired", ErrNeedsResync)
	}
	follower, err := records.Follow(ctx, m.cfg.Connection, m.cfg.Topic, records.Range{OnlyNew: true})
	return follower, false, err
}

func poll(ctx context.Context, follower *records.Follower, polls chan<- polled) {
	defer follower.Close()
	for got := (polled{caughtUp: follower.CaughtUp()}); ; {
		select {
		case polls <- got:
		case <-ctx.Done():
			return
		}
		got.records, got.err = follower.Poll(ctx)
		got.partitions, got.caughtUp = follower.Partitions(), follower.CaughtUp()
	}
}

// catchUp applies what the topic holds, and wants a resync unless that answers the latest requests. If it does, the topic
// may still be old, so it asks for a new "synced".
func (m *Mirror) catchUp(ctx context.Context, polls <-chan polled) error {
	m.locked(func(s *state) { s.history = true })
	for caughtUp := false; !caughtUp; {
		select {
		case got := <-polls:
			m.apply(got)
			caughtUp = got.caughtUp
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var checks []subscription.Request
	m.locked(func(s *state) {
		s.history = false
		for id, p := range s.subscriptions {
			p.await()
			p.number(m.cfg.Latest[id])
		}
		switch {
		case m.cfg.ReadOnly:
		case s.answered():
			checks = s.checks()
		default:
			s.resyncs.want(everything)
		}
	})
	for _, check := range checks {
		if reply, err := m.cfg.Requests.Ask(ctx, check); err != nil {
			return err
		} else if reply.Refusal != nil {
			return &requester.RefusedError{ID: check.ID, Refusal: *reply.Refusal}
		}
	}
	return nil
}

// subscribe gives each subscription its terms, and asks for all its snapshots. A create can't come first: its reply
// doesn't say whether the subscription is new, and only a new one gets snapshots.
func (m *Mirror) subscribe(ctx context.Context) error {
	for _, sub := range m.cfg.Subscriptions {
		var reply subscription.Reply
		var err error
		next := subscription.Request{Kind: subscription.Resync, ID: sub.ID}
		if sub.Terms != nil {
			sub.Kind, sub.Options.SyncOnStart = subscription.Modify, true
			if reply, err = m.cfg.Requests.Ask(ctx, sub); unknown(reply) {
				next, next.Kind, reply.Refusal = sub, subscription.Create, nil
			}
		}
		warning := reply.Warning
		if err == nil && reply.Refusal == nil {
			reply, err = m.cfg.Requests.Ask(ctx, next)
		}
		if err != nil {
			return err
		} else if reply.Refusal != nil {
			return &requester.RefusedError{ID: sub.ID, Refusal: *reply.Refusal}
		} else if warning += reply.Warning; warning != "" {
			m.cfg.Log.Warn("the subscription was accepted with a warning", "subscription", sub.ID, "warning", warning)
		}
	}
	return nil
}

func unknown(reply subscription.Reply) bool {
	return reply.Refusal != nil && reply.Refusal.Reason == subscription.UnknownID
}

func (m *Mirror) replied(reply subscription.Reply, own *subscription.Request) {
	m.locked(func(s *state) {
		if p := s.subscriptions[reply.ID]; p != nil {
			if p.replied(reply, own); own != nil && own.Kind == subscription.Modify && !own.Options.SyncOnStart && reply.Refusal == nil {
				s.broken = fmt.Errorf("%s was modified without SyncOnStart, which a mirror needs", reply.ID)
			}
			select {
			case m.wake <- struct{}{}:
			default:
			}
		}
	})
}

func (m *Mirror) apply(got polled) {
	if got.err != nil {
		m.cfg.Log.Warn("the client's topic was not read", "error", got.err)
	}
	if records.Interrupted(got.err) {
		m.locked(func(s *state) { s.interrupted(got.partitions) })
	}
	for _, record := range got.records {
		var change *Change
		var notice *stream.Notice
		m.locked(func(s *state) { change, notice = s.record(record) })
		if notice != nil && m.cfg.OnNotice != nil {
			m.cfg.OnNotice(*notice)
		}
		if change != nil && m.cfg.OnChange != nil {
			m.cfg.OnChange(*change)
		}
	}
}

// decide finishes a resync that is answered, and gives the requests that are due.
func (m *Mirror) decide() (requests []subscription.Request, handles []string, err error) {
	var removed []Change
	m.locked(func(s *state) {
		if m.busy, err = true, s.broken; len(s.subscriptions) == 0 {
			err = ErrEnded
		}
		if err != nil {
			return
		}
		s.start()
		removed = s.sweep()
		s.advance()
		if requests, handles = s.due(time.Now()); requests == nil && !m.cfg.ReadOnly && s.checkDue(time.Now()) {
			requests = s.checks()
		}
	})
	for _, change := range removed {
		if m.cfg.OnChange != nil {
			m.cfg.OnChange(change)
		}
	}
	if requests != nil && m.cfg.ReadOnly {
		err = fmt.Errorf("%w: it has a gap, or a subscription's end", ErrNeedsResync)
	}
	return requests, handles, err
}

func (m *Mirror) resync(ctx context.Context, requests []subscription.Request, handles []string) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for _, request := range requests {
		m.cfg.Log.Info("asking for snapshots", "subscription", request.ID, "devices", devicesOf(request))
		reply, err := m.cfg.Requests.Ask(ctx, request)
		if err == nil && reply.Refusal != nil {
			err = &requester.RefusedError{ID: request.ID, Refusal: *reply.Refusal}
		}
		m.locked(func(s *state) {
			if unknown(reply) {
				delete(s.subscriptions, request.ID)
			} else if err != nil {
				m.cfg.Log.Warn("a resync failed, and will be asked for again", "subscription", request.ID, "error", err)
				for _, handle := range handles {
					s.resyncs.want(handle)
				}
			}
		})
	}
}

func devicesOf(resync subscription.Request) string {
	if resync.Terms == nil {
		return "all"
	}
	return fmt.Sprint(len(resync.Terms[0].Targets))
}
