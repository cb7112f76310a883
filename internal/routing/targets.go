package routing

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// MatchesDevice reports whether a target takes any device. It needs no pass over the inventory for an id, a property or a plain region. For any other selector it
// searches, while it has looks left; after that the leading steps decide.
func (s *Subscriptions) MatchesDevice(target string, job bool, looksLeft *int) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.devices.find(target) != nil || isPropertyTarget(target) && s.devices.anyIn(target) {
		return true
	}
	return slices.ContainsFunc(fdn.ParseSelectors(target, job), func(selector fdn.Selector) bool {
		region := selector.Region().String()
		for above := range fdn.Prefixes(region) {
			if job && s.devices.byAlternateID[above] != nil {
				return true
			}
		}
		if found := s.devices.anyIn(region); !found || len(selector.Region()) == len(selector) {
			return found
		}
		for id := range s.devices.byAlternateID {
			if *looksLeft--; *looksLeft < 0 {
				return true
			}
			if steps := fdn.Parse(id); steps != nil && (selector.Covers(steps) || job && selector.Reaches(steps)) {
				return true
			}
		}
		return false
	})
}

// SchemasOf gives the schemas that the targets' devices have, with nil for none. For a target that stands for many
// devices, it gives all that any device has, since finding the very devices would take a pass over the inventory.
func (s *Subscriptions) SchemasOf(targets []string) map[*schema.Schema]bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	schemas, many := map[*schema.Schema]bool{}, false
	for _, target := range targets {
		if d := s.devices.find(target); d != nil || NamesHandle(target) {
			schemas[s.schemaOf(d)] = true
		} else {
			many = true
		}
	}
	if many {
		for k := range s.devices.kinds {
			schemas[s.schemaOfKind(k.Value())] = true
		}
		if len(s.devices.kinds) == 0 {
			schemas[s.schemaOf(nil)] = true
		}
	}
	return schemas
}

// InNetwork reports whether a filter may be a path in the network, of whose first steps no schema knows.
func (s *Subscriptions) InNetwork(filter path.Path) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(filter) > 0 && s.devices.anyIn(firstName(filter[0].Name))
}

// GrantsRegion reports whether a target is a region inside one of those in a client's grant.
func (s *Subscriptions) GrantsRegion(client, target string, job bool) bool {
	s.mu.RLock()
	g := s.grants.byClient[client]
	s.mu.RUnlock()
	selectors := fdn.ParseSelectors(target, job)
	return g != nil && len(selectors) > 0 && !slices.ContainsFunc(selectors, func(selector fdn.Selector) bool {
		for above := range fdn.Prefixes(selector.Region().String()) {
			if slices.ContainsFunc(g.terms.selections[indexKey{inRegion, above}], func(one *selection) bool { return one.selector == nil }) {
				return false
			}
		}
		return true
	})
}

// ListKeys are the replica's.
func (s *Subscriptions) ListKeys() path.ListKeys { return s.keys }
