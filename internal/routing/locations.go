package routing

import (
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

// Location is where a device is in the network.
type Location struct {
	Handle string
	// Spelled is the alternate id. If that is an FDN, it has the one spelling in which regions are prefixes.
	Spelled    string
	Properties inventory.Properties
}

type located struct {
	*device
	spelled string
}

// unlist gives a device's place to the last one.
func (d *devices) unlist(old *device) {
	last := len(d.listed) - 1
	d.listed[old.index] = d.listed[last]
	d.listed[old.index].index = old.index
	d.listed = slices.Delete(d.listed, last, last+1)
}

// Locations yields the inventory in no order, for showing it. It makes no copy and holds the lock only for moments, so
// each change that comes meanwhile may have it miss or repeat a device.
func (s *Subscriptions) Locations() iter.Seq[Location] {
	return func(yield func(Location) bool) {
		some := make([]located, 8192) // Each turn at the lock may have to wait for a route to be compiled.
		for from, n := 0, len(some); n == len(some); from += n {
			s.mu.RLock()
			n = copy(some, s.devices.listed[min(from, len(s.devices.listed)):])
			s.mu.RUnlock()
			for _, d := range some[:n] {
				if !yield(Location{d.handle, d.spelled, d.Properties}) {
					return
				}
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
	spelled := Spelling(text)
	for location := range s.Locations() {
		if like(location.Handle, text) || like(location.Spelled, spelled) {
			ids = append(ids, location.Handle)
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
