package deadletters

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// Summary is a dead letter without its value and headers. A long key is cut short.
type Summary struct {
	deadletter.Letter
	ID, Key string
	// Device is the id that the key rule finds in the event.
	Device string
	Time   time.Time

	partition kafka.Partition
	offset    int64
}

// Summary takes the replicas' key rule.
func (l Letter) Summary(rule keyrule.Rule) Summary {
	return Summary{
		Letter: l.Letter, ID: l.ID, Key: fmt.Sprintf("%.300s", l.Record.Key), Device: fmt.Sprintf("%.1024s", rule.Find(l.Record)), Time: l.Record.Timestamp,
		partition: kafka.Partition{Topic: l.Record.Topic, Number: l.Record.Partition}, offset: l.Record.Offset,
	}
}

// Recent lists the newest dead letters. The zero value has read nothing.
type Recent struct {
	Letters []Summary // oldest first
	// More is set if the topic has older records too.
	More bool

	topicID [16]byte
	next    map[int32]int64
}

// Update gives the letters in the last so many offsets of each partition, and reads only those that r lacks.
// With an error, it gives as many as it has got.
func (r Recent) Update(ctx context.Context, cfg settings.Config, last int64) (Recent, error) {
	name := cfg.Names.DeadLetters()
	id, starts, ends, err := offsetRange(ctx, cfg.Connection, name)
	if err != nil {
		return r, records.Explain(name, err)
	}
	now := Recent{topicID: id, next: map[int32]int64{}}
	if id == r.topicID {
		now.Letters = slices.DeleteFunc(slices.Clone(r.Letters), func(l Summary) bool { return l.offset < max(starts[l.partition], ends[l.partition]-last) })
		maps.Copy(now.next, r.next)
	}
	for partition, end := range ends {
		now.More = now.More || end-starts[partition] > last
	}
	err = records.Each(ctx, cfg.Connection, name, records.Range{Last: last, From: maps.Clone(now.next)}, func(record *kafka.Record) bool {
		now.Letters = append(now.Letters, letterOf(record).Summary(cfg.KeyRule))
		now.next[record.Partition] = record.Offset + 1
		return true
	})
	return now, err
}

func offsetRange(ctx context.Context, conn kafka.Connection, name string) (id [16]byte, starts, ends map[kafka.Partition]int64, err error) {
	cluster, err := kafka.Open(conn)
	if err != nil {
		return id, nil, nil, err
	}
	defer cluster.Close()
	found, err := cluster.Describe(ctx, name)
	if err == nil {
		err = found[name].Err
	}
	partitions := kafka.PartitionsOf(name, found[name].Partitions())
	if err == nil {
		starts, err = cluster.StartOffsets(ctx, partitions...)
	}
	if err == nil {
		ends, err = cluster.EndOffsets(ctx, partitions...)
	}
	return found[name].ID, starts, ends, err
}
