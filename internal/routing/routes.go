package routing

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// routed is a target's row in the routes table. It is decoded and compiled when an event first needs it, not once for
// each version that a cold start reads.
type routed struct {
	stored []byte
	// own has the entries that are not in the shared record, sorted by their source.
	own    []ownEntries
	joined *joined
}

type ownEntries struct {
	source  string
	entries tables.Routes
}

func (r routed) entries() tables.Routes {
	var entries tables.Routes
	if r.stored != nil {
		entries, _ = versioned.Unmarshal[tables.Routes](r.stored) // Junk routes nothing.
	}
	for _, own := range r.own {
		entries = append(entries, own.entries...)
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

func (s *Subscriptions) setRoutes(key string, stored []byte) error {
	if err := versioned.CheckAs[tables.Routes](stored); errors.Is(err, versioned.ErrLaterFormat) {
		return err
	} else if err != nil {
		stored = nil
	}
	handle, id := tables.ParseRouteKey(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	everywhere := func() []use {
		if handle != subscription.AnyTarget {
			return nil
		}
		return s.named(handle, nil)
	}
	before := everywhere()
	switch {
	case id == "":
		s.setShared(handle, stored)
	case handle != "":
		s.setOwn(handle, id, routed{stored: stored}.entries())
	default:
		s.setRevisions(id, routed{stored: stored}.entries())
		return nil
	}
	s.streams.routesChanged(handle, before, everywhere())
	return nil
}

// The methods below are called with s.mu held.

func (s *Subscriptions) setShared(handle string, stored []byte) {
	s.routes[handle] = routed{stored: stored, own: s.routes[handle].own}
	s.invalidate(handle)
	if epoch := tables.StoredEpoch(stored); epoch != 0 {
		s.synced[handle] = epoch
	} else {
		s.streams.deviceChanged(handle) // While it still counts as synced, so that its owner drops its tree.
		delete(s.synced, handle)
	}
}

func (s *Subscriptions) setOwn(handle, source string, entries tables.Routes) {
	row := s.routes[handle]
	i, found := slices.BinarySearchFunc(row.own, source, func(own ownEntries, source string) int { return strings.Compare(own.source, source) })
	if found {
		row.own = slices.Delete(row.own, i, i+1)
	}
	if len(entries) > 0 {
		row.own = slices.Insert(row.own, i, ownEntries{source, entries})
	}
	s.routes[handle] = row
	s.invalidate(handle)
}

// named adds each scope in a target's row that the registry agrees with.
func (s *Subscriptions) named(target string, uses []use) []use {
	for _, entry := range s.routes[target].entries() {
		id, revision, scopes := tables.ParseRoute(entry)
		r := s.registry[id]
		if number, err := strconv.ParseInt(revision, 10, 64); err != nil || r == nil || !r.live || r.revision != number {
			continue
		}
		for digits := range strings.SplitSeq(scopes, ",") {
			if scope, err := strconv.Atoi(digits); err == nil && scope >= 0 && scope < len(r.filters) {
				uses = append(uses, use{r, target, scope})
			}
		}
	}
	return uses
}

// invalidate voids what was compiled for a target's row, and forgets a row without entries.
func (s *Subscriptions) invalidate(target string) {
	if row := s.routes[target]; row.stored == nil && len(row.own) == 0 {
		delete(s.routes, target)
	} else if row.joined != nil {
		s.routes[target] = routed{stored: row.stored, own: row.own}
	}
	for _, d := range [...]*device{s.devices.byHandle[target], s.devices.byAlternateID[target]} {
		if d != nil {
			d.joined = nil
		}
	}
}
