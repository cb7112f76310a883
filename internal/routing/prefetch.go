package routing

import "github.com/cmrelay/cmrelay/internal/yang/jsontree"

// Prefetch brings what Resolve will need for some keys into the processor's cache, and changes nothing. In a large
// network most of a look-up is waiting for memory, and look-ups that follow each other closely wait together.
// It gives the number of keys whose routes are compiled.
func (s *Subscriptions) Prefetch(keys [][]byte) (compiled int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, key := range keys {
		id := jsontree.View(key)
		if d := s.devices.byHandle[id]; d != nil && d.joined != nil || d == nil && s.routes[id].joined != nil {
			compiled++
		}
	}
	return compiled
}
