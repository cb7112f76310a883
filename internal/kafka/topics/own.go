package topics

import (
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	week = 7 * 24 * time.Hour
	// heldRetention is long after the hour within which cursors are written again.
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
		n.OwnSchemas(), n.OwnClients(), n.OwnAudit(),
		{Name: n.RepliesInput(), Partitions: 1, Retention: week},
		{Name: n.DevicesInput(), Partitions: 1, Exact: true, Retention: week},
		{Name: n.DevicesTable(), Partitions: 1, Compacted: true},
		{Name: n.DeadLetters(), Partitions: 1, Retention: 4 * week},
		{Name: n.Held(), Partitions: 1, Retention: heldRetention},
		// Checkpoints come every few seconds, and each start reads all that compaction has left.
		{Name: n.Losses(), Partitions: 1, Compacted: true, PurgeWithin: time.Hour},
	}
}

// OwnSchemas is the schemas table, which a command may have to make before any replica has.
func (n Names) OwnSchemas() kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.SchemasTable(), Partitions: 1, Compacted: true}
}

// OwnClients is the clients table, which a command may have to make too.
func (n Names) OwnClients() kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.ClientsTable(), Partitions: 1, Compacted: true}
}

// OwnAudit is the audit trail, which a command may have to make too.
func (n Names) OwnAudit() kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.Audit(), Partitions: 1, Retention: 53 * week}
}

// OwnNCMPReads is made only by a replica that reads NCMP.
func (n Names) OwnNCMPReads() kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.NCMPReads(), Partitions: 1, Retention: week}
}

// OwnReplayed is made only by a replay of dead letters. It has one partition, so that of two replays one sees the other.
func (n Names) OwnReplayed() kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.Replayed(), Partitions: 1, Exact: true, Compacted: true}
}

// OwnSplit is the split topic. It takes any event that a worker can write, since an event that
// fitted the source when compressed may be far larger here.
func (n Names) OwnSplit(partitions int) kafka.OwnTopic {
	return kafka.OwnTopic{Name: n.Split(), Partitions: int32(partitions), Exact: true, MaxBytes: kafka.LargestRecordBytes}
}

// Internal reports whether cmrelay reads a topic's records itself, so that none of them can be set aside.
func (n Names) Internal(topic string) bool {
	return topic != n.DeadLetters() && slices.Contains(n.OwnNames(), topic)
}
