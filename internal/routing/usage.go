package routing

import (
	"hash/fnv"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// Size is what a subscription counts towards its client's limits.
type Size struct {
	tenant.Usage
	// Hashes stand for its targets in far less memory. Two that collide only count together.
	Hashes []uint64
}

// SizeOf measures some terms.
func SizeOf(terms subscription.Terms) Size { return sizeOf(terms.Scopes()) }

func sizeOf(filters [][]string, targets map[string][]int) Size {
	size := Size{tenant.Usage{Subscriptions: 1, Targets: len(targets)}, make([]uint64, 0, len(targets))}
	for target := range targets {
		size.Hashes = append(size.Hashes, HashTarget(target))
	}
	for _, list := range filters {
		size.Filters += len(list)
	}
	return size
}

// HashTarget is as Size.Hashes has it.
func HashTarget(target string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(target))
	return sum.Sum64()
}

// Usage gives what a client's subscriptions count towards its quotas, without those that have some ids.
func (s *Subscriptions) Usage(client string, without ...string) tenant.Usage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	usage := s.usage[client]
	for _, id := range without {
		if r := s.byClient[client][id]; r != nil {
			usage = usage.Add(r.size.Usage, -1)
		}
	}
	return usage
}

// Sizes gives those of a client's live subscriptions, by id.
func (s *Subscriptions) Sizes(client string) map[string]Size {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sizes := make(map[string]Size, len(s.byClient[client]))
	for id, r := range s.byClient[client] {
		sizes[id] = r.size
	}
	return sizes
}

// RoutesRow is the record that a target's subscriptions share in the routes table, as it is stored.
func (s *Subscriptions) RoutesRow(target string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.routes[target].stored
}
