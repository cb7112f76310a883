package tables

import (
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/inventory"
)

// Place is where a device is in the network.
type Place struct {
	Handle string
	// Spelled is the alternate id. If that is an FDN, it has the one spelling in which regions are prefixes.
	Spelled    string
	Properties inventory.Properties
}

// Places yields the inventory as it was at the call, in no order, and parses nothing. No lock is held meanwhile.
func (s *Subscriptions) Places() iter.Seq[Place] {
	type placed struct {
		*device
		spelled string
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([]placed, 0, len(s.devices.byHandle))
	for spelled, d := range s.devices.byAlternateID {
		all = append(all, placed{d, spelled})
	}
	for spelled, displaced := range s.devices.displaced {
		for d := range displaced {
			all = append(all, placed{d, spelled})
		}
	}
	if len(all) < len(s.devices.byHandle) {
		for _, d := range s.devices.byHandle {
			if d.AlternateID == "" {
				all = append(all, placed{device: d})
			}
		}
	}
	return func(yield func(Place) bool) {
		for _, d := range all {
			if !yield(Place{d.handle, d.spelled, d.Properties}) {
				return
			}
		}
	}
}

// IDsLike lists the cm-handles that a text names, in any case: by their id or alternate id in the inventory, or as a
// subscription's target. A device that has this very id is the only one.
func (s *Subscriptions) IDsLike(text string) (ids []string) {
	if handle, _, known := s.Facts(text); known {
		return []string{handle}
	}
	like := func(id, text string) bool { return len(id) == len(text) && strings.EqualFold(id, text) }
	spelled := spelling(text)
	for place := range s.Places() {
		if like(place.Handle, text) || like(place.Spelled, spelled) {
			ids = append(ids, place.Handle)
		}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for target := range s.routes {
		if like(target, text) {
			ids = append(ids, target)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
