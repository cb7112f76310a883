package routing

import (
	"maps"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

// maxKeys is how many regions and properties are worth comparing each device with. More stand for all devices.
const maxKeys = 64

// Changes says which devices the rows that were read since some moment may concern.
type Changes struct {
	// Devices has those whose own rows have changed. All is set if any device's schema may have.
	Devices Reach
	All     bool
	// Clients has the reach of each client's subscriptions that have changed, if that client gets notices or snapshots.
	Clients map[string]*Reach
}

// Reach is some devices, and maybe others beside them.
type Reach struct {
	all     bool
	targets map[string]bool
	keys    map[indexKey]bool
}

// Everywhere is the reach that has all devices.
func Everywhere() Reach { return Reach{all: true} }

func (r *Reach) addTarget(target string) {
	if r.targets == nil {
		r.targets = map[string]bool{}
	}
	r.targets[target], r.all = true, r.all || target == subscription.AnyTarget
}

func (r *Reach) addKeys(filed selections) {
	for at := range filed {
		if at.kind == inNetwork { // Its target says it all.
			continue
		}
		if r.keys == nil {
			r.keys = map[indexKey]bool{}
		}
		r.keys[at] = true
	}
}

func (r *Reach) add(subscribed *registered, terms subscription.Terms) {
	if subscribed != nil && subscribed.live {
		r.addKeys(subscribed.selections)
		for _, target := range terms.Targets() {
			r.addTarget(target)
		}
	}
}

// TakeChanges gives what has changed since the last call. Changes are noted only from the first call on.
func (s *Streams) TakeChanges() (taken Changes) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.changes != nil {
		taken = *s.changes
	}
	s.changes = &Changes{}
	return taken
}

// Changed reports whether TakeChanges would give anything.
func (s *Streams) Changed() bool {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	return s.changes != nil && (s.changes.All || s.changes.Devices.targets != nil || s.changes.Clients != nil)
}

// ReachOf has the devices of all of a client's subscriptions.
func (s *Streams) ReachOf(client string) (reach Reach) {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	for _, r := range s.all.byClient[client] {
		reach.add(r, r.row().Terms)
	}
	return reach
}

// The methods that note a change are called with s.all.mu held.

func (s *Streams) reachOf(client string) *Reach {
	if s.changes.Clients == nil {
		s.changes.Clients = map[string]*Reach{}
	}
	if s.changes.Clients[client] == nil {
		s.changes.Clients[client] = &Reach{}
	}
	return s.changes.Clients[client]
}

// deviceChanged passes over what can't matter, so that a deployment which only forwards pays nothing.
func (s *Streams) deviceChanged(id string) {
	if s.changes != nil && (len(s.clients) > 0 || s.all.synced[id] != 0) {
		s.changes.Devices.addTarget(id)
	}
}

func (s *Streams) schemasChanged() {
	if s.changes != nil {
		s.changes.All = true
	}
}

// subscriptionChanged comes after the change. A resync concerns only the devices that it asks for.
func (s *Streams) subscriptionChanged(old, next *registered) {
	if s.changes == nil {
		return
	}
	if old != nil && next != nil && old.live && next.live && old.serial == next.serial && old.modified == next.modified && old.granted == next.granted {
		s.requestsChanged(old, next)
		return
	}
	for _, r := range [...]*registered{old, next} {
		if r != nil && r.live && (r.streamed() || s.clients[r.Client] != nil) {
			s.reachOf(r.Client).add(r, r.row().Terms)
		}
	}
}

func (s *Streams) requestsChanged(old, next *registered) {
	var targets []string
	for target, number := range next.asked {
		if number != old.asked[target] {
			targets = append(targets, target)
		}
	}
	// Only a device's owner knows on which partition of the client's topic it lands.
	partitions := slices.ContainsFunc(slices.Collect(maps.Values(next.sync.Snapshots.ByPartition())), func(number int64) bool { return number > old.sync.Number })
	if partitions || slices.Contains(targets, subscription.AnyTarget) || next.sync.Replay != nil && next.sync.Replay.Number > old.sync.Number {
		s.reachOf(next.Client).add(next, next.row().Terms)
	} else if targets != nil {
		reach := s.reachOf(next.Client)
		reach.addKeys(indexOf(targets))
		for _, target := range targets {
			reach.addTarget(target)
		}
	}
}

func (s *Streams) grantChanged(client string) {
	if s.changes != nil && s.clients[client] != nil {
		for _, r := range s.all.byClient[client] {
			s.reachOf(client).add(r, r.row().Terms)
		}
	}
}

// routesChanged takes, for the row of "*", the subscriptions that it had and those that it has. Most concern no owner.
func (s *Streams) routesChanged(target string, before, after []use) {
	if s.changes == nil {
		return
	}
	if target != subscription.AnyTarget {
		s.deviceChanged(target)
	}
	for _, u := range after {
		if s.clients[u.Client] != nil && !slices.Contains(before, u) {
			s.reachOf(u.Client).addTarget(target)
		}
	}
}

// Handles lists the cm-handles within a reach, sorted.
func (s *Streams) Handles(reach Reach) []string {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	var handles []string
	if reach.all || len(reach.keys) > maxKeys {
		handles = s.all.handles()
	} else if keys := slices.Collect(maps.Keys(reach.keys)); len(keys) > 0 {
		for _, d := range s.all.devices.listed {
			if slices.ContainsFunc(keys, d.mayLieIn) {
				handles = append(handles, d.handle)
			}
		}
	}
	for target := range reach.targets {
		if d := s.all.devices.find(target); d != nil {
			handles = append(handles, d.handle)
		} else if NamesHandle(target) || s.all.synced[target] != 0 || s.all.devices.deleted[target] != nil {
			handles = append(handles, target)
		}
	}
	slices.Sort(handles)
	return slices.Compact(handles)
}

// mayLieIn takes nanoseconds, so that a pass over the whole inventory is cheap.
func (d located) mayLieIn(at indexKey) bool {
	if at.kind != withProperty {
		rest, below := strings.CutPrefix(d.spelled, at.text)
		return below && (rest == "" || rest[0] == '/')
	}
	for name, value := range d.Properties.All() {
		if len(at.text) == len(name)+len(value)+len("@=") && strings.HasSuffix(at.text, value) && strings.HasPrefix(at.text[1:], name) {
			return true
		}
	}
	return false
}
