package match

import (
	"cmp"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// scopeHits holds the hits of one scope.
type scopeHits struct {
	// hitIDs are indexes into walker.hits, in the order of their edits.
	hitIDs []int32
	scope  *Scope
	// value is the copy for the clients that have hits in this scope only. It is written once for all of them.
	value   []byte
	written bool
}

// clientHits links a client to the hits of one of its scopes.
type clientHits struct {
	client string
	// scopeHits is an index into grouping.byScope.
	scopeHits int32
	role      Role
}

// grouping is the reusable memory in which hits are grouped by scope, and then by client.
type grouping struct {
	byScope               []scopeHits
	hitIDs                []int32
	byClient, ordered     []clientHits
	pairs, matchedClients []pair
	walked                []scopeOrGroup
}

// pair is two small numbers that sort by the first, then the second.
type pair uint64

func pairOf(first, second int32) pair { return pair(first)<<32 | pair(second) }
func (p pair) first() int32           { return int32(p >> 32) }
func (p pair) second() int32          { return int32(p) }

// noHits takes the place of an index into grouping.byScope for a scope that has no hits.
const noHits = -1

// open starts on a scanned event.
func (m *Matcher) open(e *notification.Event, device Device) {
	w := &m.walker
	w.compiler, w.schema = cmp.Or(device.Named, device.Any).compiler, device.Schema
	w.use(schema.Model{Schema: device.Schema, ListKeys: w.compiler.keys}, w.compiler.freed.Load())
	w.reset(e, device.AlternateID)
	m.alternateID = device.AlternateID
}

// hitsByClient runs the event through both routes, and returns the hits sorted by client.
func (m *Matcher) hitsByClient(device Device) []clientHits {
	w := &m.walker
	w.hits, w.branches = w.hits[:0], w.branches[:0]
	m.byScope, m.hitIDs, m.byClient = m.byScope[:0], m.hitIDs[:0], m.byClient[:0]

	m.matchRoute(device.Named)
	split := len(m.byClient)
	m.matchRoute(device.Any)
	a, b := m.byClient[:split], m.byClient[split:]
	if len(a) == 0 || len(b) == 0 {
		return m.byClient
	}
	m.ordered = m.ordered[:0]
	for len(a) > 0 && len(b) > 0 {
		if b[0].client < a[0].client {
			a, b = b, a
		}
		m.ordered, a = append(m.ordered, a[0]), a[1:]
	}
	m.ordered = append(append(m.ordered, a...), b...)
	return m.ordered
}

// matchRoute adds one route's hits to m.byClient, sorted by client.
func (m *Matcher) matchRoute(r *Route) {
	if r == nil {
		return
	}
	if r.large != nil {
		m.matchLargeRoute(r.large)
		return
	}
	// Clients with the same scope or group share one walk. Its results are m.byClient[ends[i]:ends[i+1]].
	var ends [maxSmallRoute + 1]int
	ends[0], m.walked = len(m.byClient), m.walked[:0]
	for n, handle := range r.clientScopes {
		cs := handle.Value()
		if i := slices.Index(m.walked, cs.scopeOrGroup); i >= 0 {
			m.byClient = append(m.byClient, m.byClient[ends[i]:ends[i+1]]...)
		} else if cs.group != nil {
			m.matchLargeRoute(cs.group)
		} else if hits := m.walkScope(cs.scope); hits != noHits {
			m.byClient = append(m.byClient, clientHits{scopeHits: hits, role: cs.role})
		}
		ends[n+1], m.walked = len(m.byClient), append(m.walked, cs.scopeOrGroup)
		for i := ends[n]; i < len(m.byClient); i++ {
			m.byClient[i].client = cs.client
		}
	}
	clear(m.walked)
}

func (m *Matcher) walkScope(scope *Scope) int32 {
	firstHit, firstID := len(m.walker.hits), len(m.hitIDs)
	m.walker.walk(&scope.trie)
	for id := firstHit; id < len(m.walker.hits); id++ {
		m.hitIDs = append(m.hitIDs, int32(id))
	}
	return m.addScopeHits(firstID, scope)
}

// addScopeHits records m.hitIDs[firstID:] as the hits of one scope, and returns their index in m.byScope, or noHits.
func (m *Matcher) addScopeHits(firstID int, scope *Scope) int32 {
	if scope.excluded != 0 && !m.AllOperations {
		m.dropExcluded(firstID, scope.excluded)
	}
	if firstID == len(m.hitIDs) {
		return noHits
	}
	m.byScope = append(m.byScope, scopeHits{hitIDs: m.hitIDs[firstID:], scope: scope})
	return int32(len(m.byScope) - 1)
}

// dropExcluded takes out of m.hitIDs[firstID:] the hits of edits that a scope excludes.
func (m *Matcher) dropExcluded(firstID int, excluded edit.Operations) {
	edits := m.walker.event.Edits()
	kept := slices.DeleteFunc(m.hitIDs[firstID:], func(id int32) bool {
		i := m.walker.hits[id].edit
		return !m.walker.isPoint(i) && edit.OperationsOf(edits[i].Operation)&excluded != 0
	})
	m.hitIDs = m.hitIDs[:firstID+len(kept)]
}

func (m *Matcher) matchLargeRoute(c *largeRoute) {
	m.matchedClients = m.matchedClients[:0]
	if merged := c.trie(m.walker.compiler); merged != nil {
		m.walkMerged(c, merged)
	} else {
		for i := range c.scopeCount() {
			m.addClients(c, i, m.walkScope(c.scope(i)))
		}
	}
	slices.Sort(m.matchedClients)
	for _, h := range m.matchedClients {
		cs := c.clientScopes[h.first()].Value()
		m.byClient = append(m.byClient, clientHits{cs.client, h.second(), cs.role})
	}
}

// walkMerged runs a merged trie once, and then hands each hit to the scopes that it belongs to.
func (m *Matcher) walkMerged(c *largeRoute, merged *trie) {
	w := &m.walker
	first := len(w.hits)
	w.walk(merged)
	m.pairs = m.pairs[:0]
	for id := first; id < len(w.hits); id++ {
		for _, scopeNum := range w.hits[id].scopeNums {
			m.pairs = append(m.pairs, pairOf(scopeNum, int32(id)))
		}
	}
	slices.Sort(m.pairs)
	for pairs := m.pairs; len(pairs) > 0; {
		scopeNum, firstID := pairs[0].first(), len(m.hitIDs)
		for ; len(pairs) > 0 && pairs[0].first() == scopeNum; pairs = pairs[1:] {
			m.hitIDs = append(m.hitIDs, pairs[0].second())
		}
		m.addClients(c, scopeNum, m.addScopeHits(firstID, c.scope(scopeNum)))
	}
}

func (m *Matcher) addClients(c *largeRoute, scope, hits int32) {
	if hits == noHits {
		return
	}
	for _, i := range c.withScope(scope) {
		m.matchedClients = append(m.matchedClients, pairOf(i, hits))
	}
}
