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
	ends        map[string]end        // by key
	next        kafka.Bookmark        // where to read on
	failure     error                 // a record of a later release
}

// NewLedger makes one that has read nothing yet.
func NewLedger(names topics.Names) *Ledger {
	return &Ledger{
		names: names, notes: map[string]Loss{}, known: map[string]string{}, checkpoints: map[string]checkpoint{}, ends: map[string]end{},
	}
}

// Read reads the ledger. A deployment that an earlier release made may have none, which is the same as an empty one.
func Read(ctx context.Context, conn kafka.Connection, names topics.Names) (*Ledger, error) {
	l := NewLedger(names)
	read := latest{}
	err := records.Each(ctx, conn, names.Losses(), records.Range{}, func(record *kafka.Record) bool {
		read.add(record)
		l.next = kafka.After(record)
		return true
	})
	l.take(read)
	if errors.Is(err, records.ErrNoTopic) {
		return l, nil
	}
	return l, errors.Join(err, l.failure)
}

// Update reads what was written since the last call. It is for a replica, which has made the topic.
func (l *Ledger) Update(ctx context.Context, cluster *kafka.Cluster) error {
	read := latest{}
	_, err := cluster.ReadOn(ctx, kafka.Partition{Topic: l.names.Losses()}, &l.next, read.add)
	l.take(read)
	return errors.Join(err, l.failure)
}

// latest has each key's last record. Most others are checkpoints that compaction has yet to remove, and need no decoding.
type latest map[string]*kafka.Record

func (l latest) add(record *kafka.Record) { l[string(record.Key)] = record }

func (l *Ledger) take(read latest) {
	for _, record := range read {
		// Junk tells of no loss, and must not keep a replica from starting.
		if err := l.apply(record); errors.Is(err, versioned.ErrLaterFormat) {
			l.failure = fmt.Errorf("%s at offset %d: %w", record.Topic, record.Offset, err)
		}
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
	if strings.HasPrefix(key, endPrefix) {
		stored, err := versioned.Unmarshal[end](record.Value)
		stored.saved = record.Timestamp
		l.ends[key] = stored // One that is deleted or is junk is of no topic.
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
	return append(l.unnoted(append(lost, inputs...)), l.Noted()...), err
}

// unnoted leaves out the losses that have their notes. Those who find one truncation may have read to different offsets.
func (l *Ledger) unnoted(lost []Loss) []Loss {
	return slices.DeleteFunc(lost, func(found Loss) bool {
		note, noted := l.notes[found.key()]
		return noted && (note.To >= found.To || found.Kind == Truncated)
	})
}
