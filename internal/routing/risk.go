package routing

import (
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// Risk is what may go wrong for an event that doesn't wait for the inventory.
type Risk int

const (
	// NoRisk means that no lifecycle event on its way is about the event's device.
	NoRisk Risk = iota
	// OldFacts means that the device is known, but may have another region, other properties or another schema.
	OldFacts
	// WrongDevice means that the key may be an alternate id which is new, or is passing to another device.
	WrongDevice
)

// RiskOf looks at an event's key. pending is nil if any device may be about to change.
func (s *Subscriptions) RiskOf(key []byte, pending *follow.Pending) Risk {
	if pending != nil && pending.HasKey(key) {
		return OldFacts
	}
	id := jsontree.View(key)
	s.mu.RLock()
	defer s.mu.RUnlock()
	d := s.devices.find(id)
	isHandle := d != nil && d.handle == id
	switch {
	case id == "", pending != nil && isHandle:
		return NoRisk
	case pending == nil && (isHandle || s.synced[id] != 0):
		return OldFacts
	case pending == nil, pending.HasAlias(Spelling(id)), d != nil && pending.HasKey([]byte(d.handle)):
		return WrongDevice
	}
	return NoRisk
}
