package routing

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/tables"
)

// Subscription sums up a live subscription.
type Subscription struct {
	ID, Client               string
	Created                  time.Time
	TargetCount, FilterCount int
	// Everywhere is set when one of its targets is every cm-handle, and EveryPath when a predicate has no filter.
	Everywhere, EveryPath bool
	// Job is set for a data job. Client is empty if the job has none.
	Job *subscription.Job
}

// Options gives what a live subscription asks for beside its terms.
func (s *Subscriptions) Options(id string) subscription.Options {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.registry[id]; r != nil && r.live {
		return r.options
	}
	return subscription.Options{}
}

// Subscriber is one subscription's interest in one cm-handle. No filters means every path.
type Subscriber struct {
	Subscription string   `json:"subscription"`
	Client       string   `json:"client"`
	Filters      []string `json:"filters"`
	// Target is the region, property or selector. It is empty if the cm-handle is named.
	Target string `json:"target,omitempty"`
}

// List gives the live subscriptions, sorted by id.
func (s *Subscriptions) List() []Subscription {
	s.mu.RLock()
	list := make([]Subscription, 0, len(s.registry))
	for _, r := range s.registry {
		if r.live {
			list = append(list, r.Subscription)
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(list, func(a, b Subscription) int { return strings.Compare(a.ID, b.ID) })
	return list
}

// Count is the number of live subscriptions.
func (s *Subscriptions) Count() (live int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.registry {
		if r.live {
			live++
		}
	}
	return live
}

// Terms gives a live subscription's terms.
func (s *Subscriptions) Terms(id string) (subscription.Terms, bool) {
	if row := s.Registration(id); row.Live {
		return row.Terms, true
	}
	return nil, false
}

// Registration gives an id's row in the registry, or an empty one.
func (s *Subscriptions) Registration(id string) tables.Registration {
	s.mu.RLock()
	r := s.registry[id]
	s.mu.RUnlock()
	if r == nil {
		return tables.Registration{}
	}
	return r.row()
}

// Routed reports whether the routes table has all of a subscription's entries, as it does unless it was lost.
func (s *Subscriptions) Routed(id string) bool {
	row := s.Registration(id)
	if row.HasRevisionRecord() {
		return !s.LacksRevision(id)
	}
	for target, route := range row.Routes(id) {
		if !tables.StoredHas(s.RoutesRow(target), route) {
			return false
		}
	}
	return true
}

// Filters gives a live subscription's filters, of all its predicates.
func (s *Subscriptions) Filters(id string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.registry[id]; r != nil {
		return slices.Concat(r.filters...)
	}
	return nil
}

// Candidates lists what match.Explain needs for an event of a cm-handle: every client, and then its subscribers.
func (s *Subscriptions) Candidates(handle string) []match.Subscriber {
	var subscribers []match.Subscriber
	for _, client := range s.Clients() {
		subscribers = append(subscribers, match.Subscriber{Client: client, Elsewhere: true, Denied: !s.Allows(client, handle)})
	}
	for _, row := range slices.Concat(s.Subscribers(handle), s.Subscribers(subscription.AnyTarget)) {
		if row.Client != "" {
			subscribers = append(subscribers, match.Subscriber{Subscription: row.Subscription, Client: row.Client, Filters: row.Filters, Synced: s.isSynced(row.Subscription)})
		}
	}
	return subscribers
}

func (s *Subscriptions) isSynced(id string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.registry[id] != nil && s.registry[id].options.SyncOnStart
}

// Clients lists the clients that have a live subscription, in no order.
func (s *Subscriptions) Clients() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.byClient))
}

// Handles counts the targets in the routes table.
func (s *Subscriptions) Handles() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.routes)
}

// Subscribers lists the subscribers of a cm-handle id or an alternate id, or those that have some text as a target.
// Those to every cm-handle are under subscription.AnyTarget.
func (s *Subscriptions) Subscribers(id string) []Subscriber {
	s.mu.RLock()
	defer s.mu.RUnlock()
	d := s.devices.find(id)
	if d != nil {
		id = d.handle
	}
	var subscribers []Subscriber
	for _, u := range s.uses(id, d) {
		one := Subscriber{Subscription: u.ID, Client: u.Client, Filters: u.filters[u.scope]}
		if u.target != id {
			one.Target = u.target
		}
		if one.Target != subscription.AnyTarget {
			subscribers = append(subscribers, one)
		}
	}
	return subscribers
}

// DeviceCounts says how many devices each live subscription takes now, by its id. A cm-handle that a subscription names
// counts even if the inventory lacks it, and "*" is the inventory. The cost grows with the inventory.
func (s *Subscriptions) DeviceCounts() map[string]int {
	counts := map[string]int{}
	for handle, uses := range s.taken() {
		if _, _, known := s.Facts(handle); !known {
			uses = slices.DeleteFunc(uses, func(u use) bool { return u.target == subscription.AnyTarget })
		}
		ids := make([]string, len(uses))
		for i, u := range uses {
			ids[i] = u.ID
		}
		slices.Sort(ids)
		for _, id := range slices.Compact(ids) {
			counts[id]++
		}
	}
	return counts
}

// taken yields each device of the inventory and each other cm-handle that is named, with all that takes it.
// No lock is held between two of them.
func (s *Subscriptions) taken() iter.Seq2[string, []use] {
	return func(yield func(string, []use) bool) {
		s.mu.RLock()
		handles := s.handles()
		everywhere := s.uses(subscription.AnyTarget, nil)
		s.mu.RUnlock()
		for _, handle := range handles {
			s.mu.RLock()
			uses := s.uses(handle, s.devices.byHandle[handle])
			s.mu.RUnlock()
			uses = slices.DeleteFunc(uses, func(u use) bool { return u.target == subscription.AnyTarget })
			if !yield(handle, append(uses, everywhere...)) {
				return
			}
		}
	}
}

// handles lists the devices of the inventory, and each other cm-handle that is named.
func (s *Subscriptions) handles() []string {
	handles := slices.Collect(maps.Keys(s.devices.byHandle))
	named := slices.Collect(maps.Keys(s.routes))
	for at := range s.grants.selections {
		if _, routed := s.routes[at.text]; at.kind == byTarget && !routed {
			named = append(named, at.text)
		}
	}
	for _, target := range named {
		if NamesHandle(target) && s.devices.find(target) == nil {
			handles = append(handles, target)
		}
	}
	return handles
}

// NamesHandle tells a plain id from the targets that stand for many devices.
func NamesHandle(target string) bool {
	return target != subscription.AnyTarget && !isPropertyTarget(target) && !fdn.IsPath(target)
}

// FollowsInventory reports whether any subscription's devices depend on the inventory.
func (s *Subscriptions) FollowsInventory() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, filed := range [...]selections{s.selections, s.grants.selections} {
		for at := range filed {
			if at.kind != byTarget && at.kind != inNetwork || at.kind == inNetwork && s.devices.anyIn(firstName(at.text)) {
				return true
			}
		}
	}
	return false
}

// Compiler compiles filters with the replica's list keys.
func (s *Subscriptions) Compiler() *match.Compiler { return s.compiler }

// DataSync is a cm-handle's epoch, or 0 while its data sync is off or its device is deleted.
func (s *Subscriptions) DataSync(handle []byte) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.epochs(jsontree.View(handle), s.devices.byHandle[jsontree.View(handle)], false).Epoch
}

// SyncedHandles lists the cm-handles whose data sync is on, sorted.
func (s *Subscriptions) SyncedHandles() []string {
	s.mu.RLock()
	handles := slices.AppendSeq(make([]string, 0, len(s.synced)), maps.Keys(s.synced))
	s.mu.RUnlock()
	slices.Sort(handles) // This takes long in a large network, so it must not hold up the forwarder.
	return handles
}

// Synced counts the cm-handles whose data sync is on.
func (s *Subscriptions) Synced() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.synced)
}

// NeedsCache reports whether any device has data sync on, or any client is to get snapshots or notices.
func (s *Subscriptions) NeedsCache() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.synced)+len(s.streams.clients) > 0
}

// Untidy lists the ids whose rows hold something that is no longer needed.
func (s *Subscriptions) Untidy(now time.Time) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var ids []string
	for id, r := range s.registry {
		if !r.tidyAt.IsZero() && now.After(r.tidyAt) {
			ids = append(ids, id)
		}
	}
	return ids
}
