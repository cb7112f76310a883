package topics

import (
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	week = 7 * 24 * time.Hour
	// heldRetention is long after the day within which cursors are written again.
	heldRetention = 30 * 24 * time.Hour
)

// Own lists the topics that every deployment has. Those for subscriptions have one partition,
// so that changes and replies have one order.
func (n Names) Own() []kafka.OwnTopic {
	return []kafka.OwnTopic{
		{Name: n.RegistryInput(), Partitions: 1, Exact: true, Retention: week},
		{Name: n.RegistryTable(), Partitions: 1, Compacted: true},
		{Name: n.RoutesInput(), Partitions: 1, Exact: true, Retention: week},
		{Name: n.RoutesTable(), Partitions: 1, Compacted: true},
		{Name: n.DeadLetters(), Partitions: 1, Retention: 4 * week},
		{Name: n.Held(), Partitions: 1, Retention: heldRetention},
		{Name: n.Losses(), Partitions: 1, Compacted: true},
	}
}
