package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

const (
	// maxResyncTargets keeps a request small. A partition that wants more than its share of them is asked for whole.
	maxResyncTargets = 5000
	// askTimeout is how long a resync waits for its reply, before it counts as failed and is sent again later.
	askTimeout = 30 * time.Second
	// patience is how long a notice may take from one partition to the last, or may be ahead of its reply.
	patience = 5 * time.Second
)

// order is what to ask of each subscription, since only cmrelay knows which takes a device.
type order struct {
	subscriptions []string
	// all is set in place of partitions if those are the whole topic.
	all        bool
	partitions []int32
	handles    []string
	// taken has what each partition wants again if a request fails.
	taken map[*partition][]string
}

// snapshots reports whether it asks for more than a "synced".
func (o order) snapshots() bool { return o.all || o.partitions != nil || o.handles != nil }

// requests gives one subscription's resyncs. That of no device brings only a "synced".
func (o order) requests(id string) (requests []subscription.Request) {
	if o.all || o.partitions != nil {
		requests = append(requests, subscription.Request{Kind: subscription.Resync, ID: id, Partitions: o.partitions})
	}
	if o.handles != nil || requests == nil {
		requests = append(requests, subscription.Request{Kind: subscription.Resync, ID: id, Terms: subscription.Terms{{Targets: o.handles}}})
	}
	return requests
}

// due takes what is to be asked for now. A partition that is behind wants nothing yet, since its history may have it.
func (s *state) due(now time.Time) order {
	o := order{subscriptions: slices.Sorted(maps.Keys(s.subscriptions)), taken: map[*partition][]string{}}
	if s.awaitsNotice(now) {
		return o
	}
	for _, p := range s.partitions() {
		if p.behind() {
			continue
		}
		p.prove()
		p.chase(now)
		taken := p.resyncs.take(now)
		if len(taken) > 1+maxResyncTargets/len(s.held) && taken[0] != everything {
			p.reload()
			p.resyncs.cancel(everything)
			taken = slices.Insert(taken, 0, everything)
		}
		if taken == nil {
			continue
		}
		o.taken[p], p.asking, p.askingAll = taken, true, taken[0] == everything
		if p.askingAll {
			o.partitions = append(o.partitions, p.number)
		} else {
			o.handles = append(o.handles, slices.DeleteFunc(slices.Clone(taken), func(handle string) bool { return handle == check })...)
		}
	}
	if o.all = len(o.partitions) == s.topic.Partitions; o.all {
		o.partitions = nil
	}
	return o
}

// awaitsNotice reports whether a gap or an end has come on only some partitions. Waiting for the rest makes one request
// of several, and has the mirror read all that came before an end.
func (s *state) awaitsNotice(now time.Time) bool {
	switch {
	case s.all(func(p *partition) bool { return !p.reloading }) || !s.broadcasts.reloadUnderWay():
	case s.patientUntil.IsZero():
		s.patientUntil = now.Add(patience)
		return true
	case now.Before(s.patientUntil):
		return true
	default: // The others had it before the mirror took them.
		maps.DeleteFunc(s.broadcasts, func(notice broadcast, _ map[int32]bool) bool { return notice.reloads() })
	}
	s.patientUntil = time.Time{}
	return false
}

// done notes that an order's replies have come, or that it has failed.
func (o order) done(failed bool) {
	for p, taken := range o.taken {
		if p.asking, p.askingAll = false, false; failed {
			for _, handle := range taken {
				p.resyncs.want(handle)
			}
		}
	}
}

// distrust reloads the partitions that were to be read on. Their trees are of a subscription that is gone, maybe without a word.
func (o order) distrust() {
	for p := range o.taken {
		if !p.askingAll {
			p.reload()
		}
	}
}

// subscribe gives each subscription its terms, and sends the mirror's first order. A create can't come first: its reply
// doesn't say whether the subscription is new, and only a new one gets snapshots.
func (m *Mirror) subscribe(ctx context.Context, first order) error {
	for _, sub := range m.cfg.Subscriptions {
		requests := first.requests(sub.ID)
		if sub.Terms != nil {
			sub.Kind, sub.Options.SyncOnStart = subscription.Modify, true
			if reply, err := m.ask(ctx, sub); unknown(reply) {
				m.locked(func(*state) { first.distrust() })
				sub.Kind = subscription.Create
				requests = []subscription.Request{sub}
			} else if err != nil {
				return err
			} else if !first.snapshots() { // A modify brings a "synced" too.
				requests = nil
			}
		}
		for _, request := range requests {
			if reply, err := m.ask(ctx, request); err != nil {
				return err
			} else if sub.Terms == nil && !reply.SyncOnStart {
				return fmt.Errorf("%w, and %s lacks it", ErrPlain, sub.ID)
			}
		}
	}
	m.locked(func(*state) { first.done(false) })
	return nil
}

// resync sends a later order. What fails is wanted again.
func (m *Mirror) resync(ctx context.Context, o order) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	failed := false
	for _, id := range o.subscriptions {
		for _, request := range o.requests(id) {
			m.cfg.Log.Info("asking for a resync", "subscription", id, "devices", devicesOf(request))
			if reply, err := m.ask(ctx, request); unknown(reply) {
				m.locked(func(s *state) { delete(s.subscriptions, id) })
			} else if err != nil {
				m.cfg.Log.Warn("a resync failed, and will be asked for again", "subscription", id, "error", err)
				failed = true
			}
		}
	}
	m.locked(func(*state) { o.done(failed) })
}

// ask gives a refusal as an error too.
func (m *Mirror) ask(ctx context.Context, request subscription.Request) (subscription.Reply, error) {
	reply, err := m.cfg.Requests.Ask(ctx, request)
	if err == nil && reply.Refusal != nil {
		err = &requester.RefusedError{ID: request.ID, Refusal: *reply.Refusal}
	} else if reply.Warning != "" {
		m.cfg.Log.Warn("the request was accepted with a warning", "subscription", request.ID, "warning", reply.Warning)
	}
	return reply, err
}

func unknown(reply subscription.Reply) bool {
	return reply.Refusal != nil && reply.Refusal.Reason == subscription.UnknownID
}

func devicesOf(resync subscription.Request) string {
	switch {
	case resync.Partitions != nil:
		return fmt.Sprint("those of the partitions ", resync.Partitions)
	case resync.Terms == nil:
		return "all"
	}
	return fmt.Sprint(len(resync.Terms.Targets()))
}

// replied is told of each reply, whoever has asked.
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
