package delivery

import (
	"sync"
	"sync/atomic"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// assignment is the partitions that a group's workers own on this replica.
type assignment struct {
	mu sync.Mutex
	// owners counts workers. Two may own a partition for a moment, if one doesn't know yet that it has lost it.
	owners  map[int32]int
	changes atomic.Int64
}

// change notes that a worker gained (+1) or gave up (-1) a partition.
func (a *assignment) change(partition int32, by int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.owners == nil {
		a.owners = map[int32]int{}
	}
	if a.owners[partition] += by; a.owners[partition] == 0 {
		delete(a.owners, partition)
	}
	a.changes.Add(1)
}

// Partitions lists the partitions that this replica's workers own.
func (g *Group) Partitions() []kafka.Partition {
	g.assignment.mu.Lock()
	defer g.assignment.mu.Unlock()
	var partitions []kafka.Partition
	for number := range g.assignment.owners {
		partitions = append(partitions, kafka.Partition{Topic: g.topic, Number: number})
	}
	return partitions
}

// Changes counts how often a worker has gained or lost a partition, also by starting again after a fault.
func (g *Group) Changes() int64 { return g.assignment.changes.Load() }
