// Package workload makes seeded traffic for load tests, and checks what was delivered of it.
//
// Everything follows from the seed and an event's number. So the verifier can rebuild any copy that it is shown,
// and needs neither a store of what was sent nor the product's matcher.
package workload

import (
	"fmt"
	"iter"
	"math/bits"
)

// Kind names a pattern of subscriptions.
type Kind string

const (
	// Overlap has ten clients. Every event goes whole to one, and one event in three to a second.
	Overlap Kind = "overlap"
	// Profile has 100 clients and 18.5 copies of each event, a third of them with edits cut out.
	Profile Kind = "profile"
	// Synced has the clients of Overlap, all synced, and devices of 20 kB with a schema. An event changes three leaves.
	Synced Kind = "synced"
)

// maxHandles is the most cm-handles that a workload can have: their ids have six digits.
const maxHandles = 1_000_000

const overlapClients = 10

// tiers are the profile's clients. The first `narrow` of each tier take only some of an event's edits;
// together they get 6.15 of the 18.5 copies.
var tiers = [...]struct{ clients, percent, narrow int }{
	{40, 5, 15}, {30, 10, 10}, {15, 30, 5}, {9, 50, 3}, {5, 70, 2}, {1, 100, 0},
}

// Workload is a set of subscriptions and an endless sequence of events. It is immutable.
type Workload struct {
	seed        uint64
	clients     []client
	subscribers []clientSet // by cm-handle
	layout      *layout     // nil unless it is Synced
}

type client struct {
	name     string
	branches branchSet
	region   string // only in NewRegions
}

// clientSet is a set of clients, by their indexes.
type clientSet [2]uint64

func (s *clientSet) add(client int)      { s[client/64] |= 1 << (client % 64) }
func (s *clientSet) has(client int) bool { return s[client/64]&(1<<(client%64)) != 0 }

func (s *clientSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for word, set := range s {
			for ; set != 0; set &= set - 1 {
				if !yield(word*64 + bits.TrailingZeros64(set)) {
					return
				}
			}
		}
	}
}

func newEmpty(handles int, seed uint64) (*Workload, error) {
	if handles < 1 || handles > maxHandles {
		return nil, fmt.Errorf("a workload has 1 to %d cm-handles, not %d", maxHandles, handles)
	}
	return &Workload{seed: mix(seed), subscribers: make([]clientSet, handles)}, nil
}

// New builds a workload over a number of cm-handles.
func New(kind Kind, handles int, seed uint64) (*Workload, error) {
	w, err := newEmpty(handles, seed)
	if err != nil {
		return nil, err
	}
	switch kind {
	case Overlap:
		w.subscribeOverlap()
	case Profile:
		w.subscribeProfile()
	case Synced:
		w.subscribeOverlap()
		w.layout = newLayout()
	default:
		return nil, fmt.Errorf("unknown workload %q: use %s, %s or %s", kind, Overlap, Profile, Synced)
	}
	return w, nil
}

func (w *Workload) subscribeOverlap() {
	for range overlapClients {
		w.addClient(allBranches)
	}
	for handle := range w.subscribers {
		first, second := OverlapClients(handle)
		w.subscribers[handle].add(first)
		w.subscribers[handle].add(second)
	}
}

// OverlapClients gives the indexes of a cm-handle's clients in the overlap workload. They are equal when it has one.
func OverlapClients(handle int) (first, second int) {
	first = handle % overlapClients
	if handle%3 != 0 {
		return first, first
	}
	return first, (first + 1 + handle/30%(overlapClients-1)) % overlapClients
}

// subscribeProfile draws each client's cm-handles independently, so that hardly any two cm-handles have the same clients.
func (w *Workload) subscribeProfile() {
	for _, tier := range tiers {
		for i := range tier.clients {
			branches := allBranches
			if i < tier.narrow {
				branches = branchSet(1 + len(w.clients)%int(allBranches-1))
			}
			client := w.addClient(branches)
			rng := splitMix(mix(^w.seed + uint64(client)))
			for handle := range w.subscribers {
				if rng.intN(100) < tier.percent {
					w.subscribers[handle].add(client)
				}
			}
		}
	}
}

func (w *Workload) addClient(branches branchSet) int {
	index := len(w.clients)
	w.clients = append(w.clients, client{name: fmt.Sprintf("app%02d", index), branches: branches})
	return index
}

// Clients lists the clients' names. A client's place in the list is its index.
func (w *Workload) Clients() []string {
	names := make([]string, len(w.clients))
	for i, c := range w.clients {
		names[i] = c.name
	}
	return names
}

// Handles lists the cm-handles' ids. A cm-handle's place in the list is its index.
func (w *Workload) Handles() []string {
	ids := make([]string, len(w.subscribers))
	for handle := range ids {
		ids[handle] = string(appendHandle(nil, handle))
	}
	return ids
}

// IsSynced reports whether the clients are synced, and so the devices must be loaded before the events flow.
func (w *Workload) IsSynced() bool { return w.layout != nil }

// splitMix is the SplitMix64 generator, which can start anywhere at no cost.
type splitMix uint64

func (r *splitMix) next() uint64 {
	*r += 0x9e3779b97f4a7c15
	return mix(uint64(*r))
}

func (r *splitMix) intN(n int) int {
	high, _ := bits.Mul64(r.next(), uint64(n))
	return int(high)
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
