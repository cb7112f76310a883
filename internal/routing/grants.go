package routing

import (
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// grant is a registered client, compiled.
type grant struct {
	tenant.Client
	// terms has its targets and filters as a subscription has them, so that both are filed and compiled in one way.
	terms *registered
	// limited is set if it lacks some devices, and cuts if it lacks some paths.
	limited, cuts bool
}

// noGrant is that of a client whose row is revoked, unreadable or lost.
func noGrant() *grant {
	return &grant{Client: tenant.Client{Revoked: true}, terms: &registered{}, limited: true}
}

// grants is a replica's copy of the clients table.
type grants struct {
	byClient map[string]*grant
	none     *grant
	// selections has the targets of the limited grants, and the paths in the network of the others.
	selections selections
	// changes counts what may change any route: a grant, or a subscription to "*" of a client with one.
	changes uint64
}

// of is the grant that a subscription is under, or nil. One that had a grant never becomes free by losing it.
func (g *grants) of(r *registered) *grant {
	if found := g.byClient[r.Client]; found != nil || !r.granted {
		return found
	}
	return g.none
}

// setClient takes a row of junk for one that grants nothing.
func (s *Subscriptions) setClient(name string, row *tenant.Client, stored []byte) error {
	var next *grant
	if row != nil && !row.Revoked {
		next = s.compileGrant(name, *row)
	} else if len(stored) > 0 {
		next = noGrant()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.grants.byClient[name]; old != nil {
		s.grants.selections.remove(old.terms)
	}
	if delete(s.grants.byClient, name); next != nil {
		s.grants.byClient[name] = next
		s.grants.selections.add(next.terms.selections)
	}
	s.grants.changes++
	clear(s.shared)
	s.streams.grantChanged(name)
	return nil
}

func (s *Subscriptions) compileGrant(name string, row tenant.Client) *grant {
	filters, targets := row.Terms().Scopes()
	_, everywhere := targets[subscription.AnyTarget]
	g := &grant{Client: row, limited: !everywhere, cuts: len(filters[0]) > 0}
	g.terms = &registered{Subscription: Subscription{Client: name}, number: int(s.compiled.Add(1)), filters: filters, isGrant: true}
	if g.terms.compile(s.compiler) != nil {
		return noGrant()
	}
	if everywhere {
		targets = map[string][]int{subscription.AnyTarget: {0}}
	}
	if g.terms.selections = selectionsOf(g.terms, targets); g.limited {
		for target, scopes := range targets {
			g.terms.selections[indexKey{byTarget, target}] = []*selection{{g.terms, target, scopes, nil}}
		}
	}
	return g
}

// withinGrants leaves out the uses that a grant doesn't allow on a cm-handle, whose device may be nil. For a client that
// may see only some devices, "*" stands for the targets of its grant.
func (s *Subscriptions) withinGrants(uses []use, handle string, d *device, steps fdn.FDN) []use {
	var grantees []*selection
	var allowed map[string]bool
	if handle != subscription.AnyTarget {
		s.grants.selections.eachOf(handle, d, steps, func(one *selection) {
			if !allowed[one.Client] && s.grants.byClient[one.Client].limited {
				if allowed == nil {
					allowed = map[string]bool{}
				}
				grantees, allowed[one.Client] = append(grantees, one), true
			}
		})
	}
	uses = slices.DeleteFunc(uses, func(u use) bool {
		g := s.grants.of(u.registered)
		return g != nil && g.limited && (u.target == subscription.AnyTarget || !allowed[u.Client])
	})
	for _, one := range grantees {
		for _, r := range s.everywhere[one.Client] {
			for _, scope := range r.everywhereScopes {
				uses = append(uses, use{r, one.target, scope})
			}
		}
	}
	return uses
}

// withGrants adds the filters of each grant that cuts what some uses take.
func (s *Subscriptions) withGrants(uses []use, steps fdn.FDN) []use {
	if len(s.grants.byClient) == 0 {
		return uses
	}
	added := map[string]bool{}
	add := func(client string) {
		if g := s.grants.byClient[client]; g != nil && g.cuts && !added[client] {
			uses, added[client] = append(uses, use{registered: g.terms}), true
		}
	}
	for _, u := range uses {
		add(u.Client)
	}
	if steps != nil { // The route of "*" can't have a grant's paths in the network.
		for _, one := range s.grants.selections[indexKey{inNetwork, steps[0].Name}] {
			if len(s.everywhere[one.Client]) > 0 {
				add(one.Client)
			}
		}
	}
	return uses
}

func (s *Subscriptions) roleOf(u use) match.Role {
	if u.isGrant {
		return match.Granted
	} else if g := s.grants.byClient[u.Client]; g != nil && g.cuts {
		return match.Limited
	}
	return match.Subscribed
}

// takes reports whether a grant, which may be nil, has a cm-handle.
func (g *grant) takes(handle string, d *device) (takes bool) {
	if g == nil || !g.limited {
		return true
	}
	var steps fdn.FDN
	if d != nil {
		handle, steps = d.handle, fdn.Parse(d.AlternateID)
	}
	g.terms.selections.eachOf(handle, d, steps, func(*selection) { takes = true })
	return takes
}

// Allows reports whether a client may see the device with a cm-handle id or an alternate id.
func (s *Subscriptions) Allows(client, id string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.grants.byClient[client].takes(id, s.devices.find(id))
}

// Registered gives a client's row in the clients table.
func (s *Subscriptions) Registered(client string) (row tenant.Client, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if g := s.grants.byClient[client]; g != nil {
		return g.Client, true
	}
	return row, false
}

// RegisteredClients lists the names in the clients table, sorted.
func (s *Subscriptions) RegisteredClients() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.grants.byClient))
}

// Ungranted lists the subscriptions from before their clients were registered, whose rows don't say yet that they need a grant.
func (s *Subscriptions) Ungranted() (ids []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for client := range s.grants.byClient {
		for id, r := range s.byClient[client] {
			if !r.granted {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
