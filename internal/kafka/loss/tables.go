package loss

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// A table that was deleted and made again looks like one that nobody has written to. So the ledger
// keeps the id of each table's topic, and another id means that the rows are lost.

const identityPrefix = "identity/"

type identity struct {
	TopicID string `json:"topicId"`
}

// Format gives the versions in which it is stored.
func (identity) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Tables lists the topics whose loss is noted.
func Tables(names topics.Names) []string {
	return []string{names.RegistryTable(), names.RoutesTable(), names.DevicesTable(), names.ClientsTable(), names.SchemasTable()}
}

// NoteTables notes the tables that were lost, and remembers the present ones. It is called once they
// exist, and before is how they were last seen, ahead of making the missing ones.
func (l *Ledger) NoteTables(ctx context.Context, cluster *kafka.Cluster, before map[string]kafka.Topic) ([]Loss, error) {
	now, err := cluster.Describe(ctx, Tables(l.names)...)
	if err != nil {
		return nil, err
	}
	for name, topic := range now {
		if topic.Err != nil {
			return nil, records.Explain(name, topic.Err)
		}
	}
	lost, err := l.lostTables(ctx, cluster, before, now)
	if err != nil {
		return nil, err
	}
	var notes, identities []*kafka.Record
	for i := range lost {
		lost[i].At = time.Now()
		notes = append(notes, lost[i].Record(l.names))
	}
	for name, topic := range now {
		if l.known[name] != topic.HexID() {
			value, _ := versioned.Marshal(identity{topic.HexID()}) // A string always encodes.
			identities = append(identities, &kafka.Record{Topic: l.names.Losses(), Key: []byte(identityPrefix + name), Value: value})
		}
	}
	// The notes are durable first, so that after a crash in between the loss is found again.
	if err := cluster.Write(ctx, notes...); err != nil {
		return nil, err
	}
	return lost, cluster.Write(ctx, identities...)
}

func (l *Ledger) lostTables(ctx context.Context, cluster *kafka.Cluster, before, now map[string]kafka.Topic) (lost []Loss, err error) {
	for _, name := range Tables(l.names) {
		missing, known := now[name].Fault() == kafka.ReasonMissing, cmp.Or(l.known[name], before[name].HexID())
		gone := known != "" && (missing || now[name].Err == nil && known != now[name].HexID())
		// Only these two tables are older than the ledger. Any other may be missing because it was never made.
		if known == "" && before[name].Fault() == kafka.ReasonMissing && (name == l.names.RegistryTable() || name == l.names.RoutesTable()) {
			if gone, err = l.missedBySibling(ctx, cluster, name, now); err != nil {
				return nil, err
			}
		}
		if gone {
			lost = append(lost, Loss{Kind: TableLost, Topic: name, TopicID: now[name].HexID()})
		}
	}
	return lost, nil
}

// missedBySibling judges a table that was missing and of which the ledger knows nothing, as after an upgrade.
// The tables are made together, so this one has existed if the other has rows.
func (l *Ledger) missedBySibling(ctx context.Context, cluster *kafka.Cluster, name string, now map[string]kafka.Topic) (bool, error) {
	var partitions []kafka.Partition
	for table, topic := range now {
		// A command may fill the schemas or the clients before the first replica has run, so their rows prove nothing.
		if topic.Err == nil && table != l.names.SchemasTable() && table != l.names.ClientsTable() {
			partitions = append(partitions, kafka.Partition{Topic: table})
		}
	}
	var ends map[kafka.Partition]int64
	// A new topic takes a moment to get its leader.
	err := kafka.Until(ctx, kafka.RequestTimeout, func() (err error) {
		ends, err = cluster.EndOffsets(ctx, partitions...)
		return err
	})
	written := slices.ContainsFunc(partitions, func(p kafka.Partition) bool { return ends[p] > 0 })
	return written && ends[kafka.Partition{Topic: name}] == 0, err
}
