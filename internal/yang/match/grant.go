package match

import (
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
)

// A client with a grant gets its subscriptions' cut of what the grant leaves of an event. In that order, a filter's
// predicate can't tell the client anything about a leaf that it may not see.
//
// A grant's filters are one more scope in the route. For nearly every edit, one of the two cuts takes all or nothing, and
// the other decides alone. Only if both cut one value is the event really cut twice.

// Role says what a scope is to its client.
type Role uint8

// The roles.
const (
	// Subscribed is a subscription of a client that may see every path.
	Subscribed Role = iota
	// Limited is a subscription that takes only what the client's Granted scopes take too.
	Limited
	Granted
)

// granting is the reusable memory in which a grant is applied.
type granting struct {
	limited             bool // whether the client at hand has a grant
	subscribed, granted []clientHits
	grantedIDs          []int32 // the grant's hits, in the order of their edits
	narrowedIDs         []int32
	second              *secondCut
}

type secondCut struct {
	Matcher
	event   notification.Event
	allowed []byte
	entries []Entry
}

// applyGrant picks a client's subscriptions out of its hits. It reports whether its grant may take something away from them.
func (m *Matcher) applyGrant(byClient []clientHits) (subscribed []clientHits, narrowed bool) {
	if m.limited = byClient[0].role != Subscribed; !m.limited {
		return byClient, false
	}
	m.subscribed, m.granted = m.subscribed[:0], m.granted[:0]
	for _, c := range byClient {
		if c.role == Granted {
			m.granted = append(m.granted, c)
		} else {
			m.subscribed = append(m.subscribed, c)
		}
	}
	m.grantedIDs = m.hitIDsOf(m.grantedIDs, m.granted)
	if m.walker.event.HasPoints() { // The grant may hide one, even of an edit that it takes whole.
		return m.subscribed, true
	}
	for _, c := range m.subscribed {
		rest := m.grantedIDs
		for _, id := range m.byScope[c.scopeHits].hitIDs {
			edit := m.walker.hits[id].edit
			rest = m.skipTo(rest, edit)
			if granted, _ := m.splitHitIDs(rest, edit); !m.takesWhole(granted) {
				return m.subscribed, true
			}
		}
	}
	return m.subscribed, false
}

// skipTo drops the hits of the edits before one.
func (m *Matcher) skipTo(hitIDs []int32, edit int32) []int32 {
	for len(hitIDs) > 0 && m.walker.hits[hitIDs[0]].edit < edit {
		hitIDs = hitIDs[1:]
	}
	return hitIDs
}

// takesWhole reports whether an edit's target is at or below a filter.
func (m *Matcher) takesWhole(hitIDs []int32) bool {
	return slices.ContainsFunc(hitIDs, func(id int32) bool { return m.walker.hits[id].relation == atOrBelow })
}

// narrow keeps, for each edit, the hits of the cut that decides alone. It fails if an edit needs both.
func (m *Matcher) narrow(subscribed *scopeHits) bool {
	m.narrowedIDs = m.narrowedIDs[:0]
	for ids, grantedIDs := subscribed.hitIDs, m.grantedIDs; len(ids) > 0; {
		var own, granted []int32
		edit := m.walker.hits[ids[0]].edit
		own, ids = m.splitHitIDs(ids, edit)
		granted, grantedIDs = m.splitHitIDs(m.skipTo(grantedIDs, edit), edit)
		if len(granted) == 0 || m.takesWhole(own) {
			own = granted
		} else if m.decide(edit, granted) != Whole {
			return false
		}
		m.narrowedIDs = append(m.narrowedIDs, own...)
	}
	subscribed.hitIDs = m.narrowedIDs
	return true
}

// cutTwice matches the subscriptions against the grant's copy of the event. It returns nil if nothing is left.
func (m *Matcher) cutTwice(subscribed []clientHits) []byte {
	if !m.selectFor(m.grantedIDs) {
		return nil
	}
	if m.second == nil {
		m.second = &secondCut{}
	}
	second := m.second
	second.AllOperations, second.entries = m.AllOperations, second.entries[:0]
	for _, c := range subscribed {
		second.entries = append(second.entries, Entry{Scope: m.byScope[c.scopeHits].scope})
	}
	second.Release()
	if cap(second.allowed) > maxArena {
		second.allowed = nil
	}
	second.allowed = m.walker.event.AppendWithout(second.allowed[:0], m.spans)
	// A cut of a readable event is readable.
	copies, _ := second.Copies(Device{Named: m.walker.compiler.Route(second.entries), Schema: m.walker.schema, AlternateID: m.alternateID}, &second.event, second.allowed)
	if len(copies) == 0 {
		return nil
	}
	return slices.Clone(copies[0].Value)
}
