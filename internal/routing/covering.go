package routing

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Covering lists the ids of the subscriptions that name a target which stands for many devices, whatever their grants.
// For a region it adds those that name a wider one. Those to "*" count if the target is in use, and their grants have it.
func (s *Subscriptions) Covering(target string) (ids []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	uses := s.named(target, nil)
	// A device at the region's own place is in all that cover the region.
	group, place, steps := target, new(device), fdn.FDN(nil)
	if selectors := fdn.ParseSelectors(target, false); len(selectors) == 1 && len(selectors[0].Region()) == len(selectors[0]) {
		steps = selectors[0].Region()
		group = steps.String()
		s.selections.each(place, steps, func(one *selection) {
			if one.target != subscription.AnyTarget {
				uses = append(uses, use{registered: one.registered})
			}
		})
	}
	if len(uses) > 0 || s.devices.anyIn(group) {
		uses = append(uses, s.withinGrants(s.named(subscription.AnyTarget, nil), target, place, steps)...)
	}
	for _, u := range uses {
		ids = append(ids, u.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// TakenBy gives a test of whether a client takes a cm-handle id or an alternate id, and whether with syncOnStart. It is for
// many ids, since its cost doesn't grow with the other clients' subscriptions.
func (s *Subscriptions) TakenBy(client string) func(id string) (taken, synced bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	filed := selections{}
	for _, r := range s.byClient[client] {
		filed.add(r.selections)
		_, targets := r.row().Terms.Scopes()
		for target := range targets {
			at := indexKey{byTarget, target}
			filed[at] = append(filed[at], &selection{registered: r})
		}
	}
	var parser path.Parser
	return func(id string) (taken, synced bool) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		d, steps := s.devices.find(id), fdn.FDN(nil)
		if d != nil {
			parser.Reset()
			id, steps = d.handle, fdn.ParseWith(&parser, d.AlternateID)
		}
		note := func(one *selection) {
			if (!taken || !synced && one.options.SyncOnStart) && s.grants.of(one.registered).takes(id, d) {
				taken, synced = true, one.options.SyncOnStart
			}
		}
		filed.eachOf(id, d, steps, note)
		filed.eachOf(subscription.AnyTarget, nil, nil, note)
		return taken, synced
	}
}
