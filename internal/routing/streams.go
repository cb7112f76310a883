package routing

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

// Streams indexes the subscriptions that have options or have asked for a resync.
type Streams struct {
	all *Subscriptions
	// These let the forwarder pass by without a lock while nobody asks for any of this.
	notified, replaying, stopping atomic.Int64
	revision                      atomic.Uint64
	// inherited is never changed once the tables are being read.
	inherited map[string]stream.Served

	// all.mu guards the rest.
	clients map[string]*clientStream
	stops   map[string]*registered // by id; stopped ones stay until the registry has ended them
	changes *Changes               // nil while nobody watches
}

type clientStream struct {
	subscriptions map[string]*registered
	notified      int64 // counts the live ones with notices
}

// Streams gives the part of the tables that snapshots, replays and notices need.
func (s *Subscriptions) Streams() *Streams { return &s.streams }

func (s *Streams) init(all *Subscriptions) {
	s.all, s.clients, s.stops = all, map[string]*clientStream{}, map[string]*registered{}
}

// Inherit takes, by subscription, the requests that an earlier release has served and left in the registry. It must come
// before the tables are read.
func (s *Streams) Inherit(served map[string]stream.Served) { s.inherited = served }

// Unserved is a subscription's Sync without what was inherited.
func (s *Streams) Unserved(id string, sync stream.Sync) stream.Sync {
	return sync.Without(s.inherited[id])
}

// streamed reports whether the subscription brings more than copies to its client's topic.
func (r *registered) streamed() bool {
	return r != nil && r.Client != "" && (r.ended != "" || r.live && (r.options.Notified() || r.sync.Pending()))
}

func (s *Streams) replace(old, next *registered) {
	if old != nil {
		delete(s.stops, old.ID)
	}
	if next != nil && !next.options.StopTime.IsZero() && next.tidyAt.IsZero() {
		s.stops[next.ID] = next
	}
	s.stopping.Store(int64(len(s.stops)))
	s.count(old, -1)
	s.count(next, +1)
}

// count adds a subscription to the indexes, or with -1 takes it out.
func (s *Streams) count(r *registered, by int64) {
	if !r.streamed() {
		return
	}
	s.revision.Add(1)
	c := s.clients[r.Client]
	if c == nil {
		c = &clientStream{subscriptions: map[string]*registered{}}
		s.clients[r.Client] = c
	}
	if r.live && r.options.Notified() {
		c.notified += by
		s.notified.Add(by)
	}
	if r.sync.Replay != nil {
		s.replaying.Add(by)
	}
	if c.subscriptions[r.ID] = r; by < 0 {
		delete(c.subscriptions, r.ID)
	}
	if len(c.subscriptions) == 0 {
		delete(s.clients, r.Client)
	}
}

// Active reports whether any client has notices.
func (s *Streams) Active() bool { return s.notified.Load() > 0 }

// Notices reports whether any live subscription of a client has them.
func (s *Streams) Notices(client string) bool {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	return s.clients[client] != nil && s.clients[client].notified > 0
}

// Revision changes with any subscription that Of lists.
func (s *Streams) Revision() uint64 { return s.revision.Load() }

// Names lists the clients that have such a subscription.
func (s *Streams) Names() []string {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	return slices.Collect(maps.Keys(s.clients))
}

// Of lists a client's subscriptions that have notices or have asked for a resync, sorted by id.
func (s *Streams) Of(client string) (list []stream.Subscription) {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	if c := s.clients[client]; c != nil {
		for _, id := range slices.Sorted(maps.Keys(c.subscriptions)) {
			r := c.subscriptions[id]
			list = append(list, stream.Subscription{ID: id, Serial: r.serial, Created: r.Created, Options: r.options, Sync: r.sync, Ended: r.ended})
		}
	}
	return list
}

// AnySynced reports whether any live subscription has syncOnStart.
func (s *Streams) AnySynced() bool {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	for _, c := range s.clients {
		for _, r := range c.subscriptions {
			if r.live && r.options.SyncOnStart {
				return true
			}
		}
	}
	return false
}

// Serial tells a live subscription from others with its id. It is empty if there is none.
func (s *Streams) Serial(id string) string {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	if r := s.all.registry[id]; r != nil && r.live {
		return r.serial
	}
	return ""
}

// EachReplay visits the replays that are not done. visit must not use the tables.
func (s *Streams) EachReplay(visit func(client, id string, replay stream.Replay)) {
	if s.replaying.Load() == 0 {
		return
	}
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	for client, c := range s.clients {
		for id, r := range c.subscriptions {
			if r.sync.Replay != nil {
				visit(client, id, *r.sync.Replay)
			}
		}
	}
}

// Stop ends, in this copy, the subscriptions whose stop time has come. Each replica does so by its own clock, so that no
// copy has to wait for the registry. It lists those that the registry is yet to end.
func (s *Streams) Stop(now time.Time) (ids []string) {
	if s.stopping.Load() == 0 {
		return nil
	}
	var due []*registered
	s.all.mu.RLock()
	for id, r := range s.stops {
		if r.options.Stopped(now) {
			if ids = append(ids, id); r.live {
				due = append(due, r)
			}
		}
	}
	s.all.mu.RUnlock()
	for _, r := range due {
		s.all.mu.Lock()
		if s.all.registry[r.ID] == r {
			s.all.replace(r.ID, r.stopped(), r.row().Terms)
		}
		s.all.mu.Unlock()
	}
	return ids
}

// stopped is a subscription as it is after its stop time.
func (r *registered) stopped() *registered {
	over := &registered{Subscription: r.Subscription, stored: r.stored, serial: r.serial, options: r.options}
	if r.options.Notified() {
		over.ended = stream.StopTime
	}
	return over
}
