package workload

import (
	"fmt"
	"iter"
)

// The network has ten countries of ten areas each. A cm-handle's area is its number modulo 100.
const (
	countries = 10
	areas     = 100
	network   = "/SubNetwork=Europe"
)

func countryOf(handle int) string {
	return fmt.Sprintf("%s/SubNetwork=Country%d", network, handle%countries)
}

func areaOf(handle int) string {
	return fmt.Sprintf("%s/SubNetwork=Area%02d", countryOf(handle), handle%areas)
}

// NewRegions builds a workload of 100 clients with a region each: the whole network, nine countries and ninety areas.
// An event has 2.8 copies.
func NewRegions(handles int, seed uint64) (*Workload, error) {
	w, err := newEmpty(handles, seed)
	if err != nil {
		return nil, err
	}
	add := func(region string, first, stride int) {
		client := w.addClient(allBranches)
		w.clients[client].region = region
		for handle := first; handle < handles; handle += stride {
			w.subscribers[handle].add(client)
		}
	}
	add(network, 0, 1)
	for country := range countries - 1 {
		add(countryOf(country), country, countries)
	}
	for area := range areas - countries {
		add(areaOf(area), area, areas)
	}
	return w, nil
}

// RegionSubscriptions takes the same cm-handles as Subscriptions, with one region for each client of NewRegions.
// The inventory must have the workload's Devices.
func (w *Workload) RegionSubscriptions() []Subscription {
	var all []Subscription
	for _, c := range w.clients {
		all = append(all, Subscription{ID: c.name + "-1", Client: c.name, Targets: []string{c.region}, Filters: c.filters()})
	}
	return all
}

// Device is what NCMP knows of a cm-handle.
type Device struct {
	Handle, AlternateID string
	Properties          []string // names and values in turn
}

// Devices yields a device for each cm-handle.
func (w *Workload) Devices() iter.Seq[Device] {
	return func(yield func(Device) bool) {
		for handle := range w.subscribers {
			if !yield(Device{
				Handle:      string(appendHandle(nil, handle)),
				AlternateID: fmt.Sprintf("%s/MeContext=gnb%06[2]d/ManagedElement=gnb%06[2]d", areaOf(handle), handle),
				Properties:  []string{"site", fmt.Sprint("site-", handle/10), "vendor", fmt.Sprint("vendor-", handle%3)},
			}) {
				return
			}
		}
	}
}
