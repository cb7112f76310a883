package deadletters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// entry is a row of the ledger, whose key is an event and a topic. It is written before the copy and
// again after it, so a replay that dies in between is on record as unfinished, and is not repeated silently.
type entry struct {
	At   time.Time `json:"at"`
	Done bool      `json:"done"`
}

// Format gives the versions in which it is stored.
func (entry) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Ledger remembers, in a compacted topic, which copies were replayed.
type Ledger struct {
	topic   string
	entries map[string]map[string]entry // by event, then by the copy's topic
}

// ReadLedger reads the ledger. Before the first replay there is none, which is the same as an empty one.
func ReadLedger(ctx context.Context, cfg settings.Config) (*Ledger, error) {
	l := &Ledger{topic: cfg.Names.Replayed(), entries: map[string]map[string]entry{}}
	var failure error
	err := records.Each(ctx, cfg.Connection, l.topic, records.Range{}, func(record *kafka.Record) bool {
		failure = l.apply(record)
		return failure == nil
	})
	if errors.Is(err, records.ErrNoTopic) {
		return l, nil
	}
	return l, errors.Join(err, failure)
}

// Replayed lists the topics that a letter's event is known to have been replayed to.
func (l *Ledger) Replayed(letter Letter) []string {
	copies := l.entries[letter.event()]
	return slices.DeleteFunc(slices.Sorted(maps.Keys(copies)), func(topic string) bool { return !copies[topic].Done })
}

func (l *Ledger) apply(record *kafka.Record) error {
	event, topic, _ := strings.Cut(string(record.Key), " ")
	if record.Value == nil {
		delete(l.entries[event], topic)
		return nil
	}
	e, err := versioned.Unmarshal[entry](record.Value)
	if err != nil {
		return fmt.Errorf("%s at offset %d: %w", l.topic, record.Offset, err)
	}
	if l.entries[event] == nil {
		l.entries[event] = map[string]entry{}
	}
	l.entries[event][topic] = e
	return nil
}

// record makes a row. The zero entry deletes it.
func (l *Ledger) record(event, topic string, e entry) (row *kafka.Record, err error) {
	row = &kafka.Record{Topic: l.topic, Key: []byte(event + " " + topic)}
	if e != (entry{}) {
		row.Value, err = versioned.Marshal(e)
	}
	return row, err
}
