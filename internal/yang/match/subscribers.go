package match

import (
	"cmp"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
)

// interest is the findings of one scope.
type interest struct {
	refs []int32 // positions in walker.findings, in the order of their edits
	// value is the copy for a client with no other interest.
	value   []byte
	written bool
}

// claim says that a client has a scope with findings.
type claim struct {
	client   string
	interest int32
}

// subscribers is the memory in which findings are sorted out by client.
type subscribers struct {
	interests       []interest
	refs            []int32
	claims, ordered []claim
	pairs, holders  []pair
}

// pair is two small numbers that sort by the first, then the second.
type pair uint64

func pairOf(first, second int32) pair { return pair(first)<<32 | pair(second) }
func (p pair) first() int32           { return int32(p >> 32) }
func (p pair) second() int32          { return int32(p) }

// noInterest is the interest of a scope without findings.
const noInterest = -1

// findClaims runs the event through both routes, and returns the claims sorted by client.
func (m *Matcher) findClaims(e *notification.Event, handle, anyHandle *Route) []claim {
	w := &m.walker
	w.reset(e, cmp.Or(handle, anyHandle).compiler.keys)
	w.findings, w.branches = w.findings[:0], w.branches[:0]
	m.interests, m.refs, m.claims = m.interests[:0], m.refs[:0], m.claims[:0]

	m.claimRoute(handle)
	split := len(m.claims)
	m.claimRoute(anyHandle)
	a, b := m.claims[:split], m.claims[split:]
	if len(a) == 0 || len(b) == 0 {
		return m.claims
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

// claimRoute adds one route's claims, sorted by client.
func (m *Matcher) claimRoute(r *Route) {
	if r == nil {
		return
	}
	if r.crowd != nil {
		m.claimCrowd(r.crowd, r.crowd.index(r.compiler))
		return
	}
	var (
		scopes    [fewMembers]*Scope
		interests [fewMembers]int32
		walked    int
	)
	for _, handle := range r.members {
		member := handle.Value()
		i := slices.Index(scopes[:walked], member.scope)
		if i < 0 {
			i, walked = walked, walked+1
			scopes[i], interests[i] = member.scope, m.walkScope(member.scope)
		}
		if interests[i] != noInterest {
			m.claims = append(m.claims, claim{member.client, interests[i]})
		}
	}
}

func (m *Matcher) walkScope(scope *Scope) int32 {
	firstFinding, firstRef := len(m.walker.findings), len(m.refs)
	m.walker.walk(&scope.index)
	for ref := firstFinding; ref < len(m.walker.findings); ref++ {
		m.refs = append(m.refs, int32(ref))
	}
	return m.addInterest(firstRef)
}

// addInterest makes an interest of m.refs[firstRef:].
func (m *Matcher) addInterest(firstRef int) int32 {
	if firstRef == len(m.refs) {
		return noInterest
	}
	m.interests = append(m.interests, interest{refs: m.refs[firstRef:]})
	return int32(len(m.interests) - 1)
}

func (m *Matcher) claimCrowd(c *crowd, merged *index) {
	m.holders = m.holders[:0]
	if merged != nil {
		m.walkMerged(c, merged)
	} else {
		for i := range c.scopeCount() {
			m.addHolders(c, i, m.walkScope(c.scope(i)))
		}
	}
	slices.Sort(m.holders)
	for _, h := range m.holders {
		m.claims = append(m.claims, claim{c.members[h.first()].Value().client, h.second()})
	}
}

func (m *Matcher) walkMerged(c *crowd, merged *index) {
	w := &m.walker
	first := len(w.findings)
	w.walk(merged)
	m.pairs = m.pairs[:0]
	for ref := first; ref < len(w.findings); ref++ {
		for _, owner := range w.findings[ref].owners {
			m.pairs = append(m.pairs, pairOf(owner, int32(ref)))
		}
	}
	slices.Sort(m.pairs)
	for pairs := m.pairs; len(pairs) > 0; {
		owner, firstRef := pairs[0].first(), len(m.refs)
		for ; len(pairs) > 0 && pairs[0].first() == owner; pairs = pairs[1:] {
			m.refs = append(m.refs, pairs[0].second())
		}
		m.addHolders(c, owner, m.addInterest(firstRef))
	}
}

func (m *Matcher) addHolders(c *crowd, scope, interest int32) {
	if interest == noInterest {
		return
	}
	for _, position := range c.holders(scope) {
		m.holders = append(m.holders, pairOf(position, interest))
	}
}
