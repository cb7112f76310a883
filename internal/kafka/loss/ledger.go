package loss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// Ledger is what the topic of losses held when it was read.
type Ledger struct {
	names       topics.Names
	notes       map[string]Loss       // by key
	known       map[string]string     // the id that each table had, by topic
	checkpoints map[string]checkpoint // by key
	next        int64                 // the offset to read
	failure     error                 // a record of a later release
}

// NewLedger makes one that has read nothing yet.
func NewLedger(names topics.Names) *Ledger {
	return &Ledger{names: names, notes: map[string]Loss{}, known: map[string]string{}, checkpoints: map[string]checkpoint{}}
}

// Read reads the ledger. A deployment that an earlier release made may have none, which is the same as an empty one.
func Read(ctx context.Context, conn kafka.Connection, names topics.Names) (*Ledger, error) {
	l := NewLedger(names)
	err := records.Each(ctx, conn, names.Losses(), records.Range{}, func(record *kafka.Record) bool {
		l.take(record)
		return l.failure == nil
	})
	if errors.Is(err, records.ErrNoTopic) {
		return l, nil
	}
	return l, errors.Join(err, l.failure)
}

// Update reads what was written since the last call. It is for a replica, which has made the topic.
func (l *Ledger) Update(ctx context.Context, cluster *kafka.Cluster) error {
	end, err := cluster.ReadToEnd(ctx, kafka.Partition{Topic: l.names.Losses()}, l.next, l.take)
	if err == nil {
		l.next = end
	}
	return errors.Join(err, l.failure)
}

func (l *Ledger) take(record *kafka.Record) {
	// Junk tells of no loss, and must not keep a replica from starting.
	if err := l.apply(record); errors.Is(err, versioned.ErrLaterFormat) {
		l.failure = fmt.Errorf("%s at offset %d: %w", record.Topic, record.Offset, err)
	}
}

func (l *Ledger) apply(record *kafka.Record) error {
	key := string(record.Key)
	if strings.HasPrefix(key, checkpointPrefix) {
		delete(l.checkpoints, key)
		stored, err := versioned.Unmarshal[checkpoint](record.Value)
		if err == nil {
			l.checkpoints[key] = stored
		}
		return err
	}
	if topic, isIdentity := strings.CutPrefix(key, identityPrefix); isIdentity {
		stored, err := versioned.Unmarshal[identity](record.Value)
		l.known[topic] = stored.TopicID
		return err
	}
	delete(l.notes, key)
	note, err := versioned.Unmarshal[Loss](record.Value)
	if err == nil {
		l.notes[key] = note
	}
	return err
}

// Noted lists the losses that are noted and not cleared, the newest first.
func (l *Ledger) Noted() []Loss {
	return slices.SortedFunc(maps.Values(l.notes), func(a, b Loss) int {
		return cmp.Or(b.At.Compare(a.At), strings.Compare(a.key(), b.key()))
	})
}

// Clear removes the notes that were read, and no later one. An ongoing one stays, so that a replica can still end it.
func (l *Ledger) Clear(ctx context.Context, cluster *kafka.Cluster) error {
	var tombstones []*kafka.Record
	for key, note := range l.notes {
		if !note.Ongoing {
			tombstones = append(tombstones, &kafka.Record{Topic: l.names.Losses(), Key: []byte(key)})
		}
	}
	return cluster.Write(ctx, tombstones...)
}

// All lists first what the brokers show to be lost and no replica has noted yet, and then the noted losses.
func (l *Ledger) All(ctx context.Context, cluster *kafka.Cluster) ([]Loss, error) {
	tables, err := cluster.Describe(ctx, Tables(l.names)...)
	if err != nil {
		return nil, err
	}
	lost, err := l.lostTables(ctx, cluster, tables, tables)
	if err != nil {
		return nil, err
	}
	inputs, err := l.lostInputs(ctx, cluster)
	unnoted := slices.DeleteFunc(append(lost, inputs...), func(found Loss) bool {
		note, noted := l.notes[found.key()]
		return noted && note.To >= found.To
	})
	return append(unnoted, l.Noted()...), err
}
