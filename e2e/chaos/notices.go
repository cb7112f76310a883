package main

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// expiry is cmrelay's report that offsets of a source partition expired.
type expiry struct {
	Topic     string // the source; for held events, the client's topic
	Partition int32
	From, To  int64 // To is exclusive
}

func (x expiry) covers(e event) bool {
	return e.partition == x.Partition && x.From <= e.offset && e.offset < x.To
}

// takeLoss reads a record of <group>-losses. One that can't be read gives an empty range, which the checker reports.
func (h *history) takeLoss(value []byte) {
	var note struct {
		Data struct {
			expiry
			HeldFor string
		}
	}
	_ = json.Unmarshal(value, &note)
	if x := note.Data.expiry; note.Data.HeldFor == "" {
		h.expiries = append(h.expiries, x)
	} else {
		x.Topic = note.Data.HeldFor
		h.heldExpiries = append(h.heldExpiries, x)
	}
}

// deadLetter is one committed record of <group>-dead-letters.
type deadLetter struct {
	event                int
	cause, topic, source string
	valueOmitted         bool
	digest               uint64 // without the headers that cmrelay adds
	seen                 time.Time
}

func deadLetterOf(record *kgo.Record, seen time.Time) deadLetter {
	original := &kgo.Record{Key: record.Key, Value: record.Value, Headers: record.Headers}
	if i := slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "cmrelay-format" }); i >= 0 {
		original.Headers = record.Headers[:i]
	}
	return deadLetter{
		event: harness.ID(original), digest: digest(original), seen: seen,
		cause: harness.Header(record, "cmrelay-cause"), topic: harness.Header(record, "cmrelay-topic"),
		source: harness.Header(record, "cmrelay-source"), valueOmitted: harness.Header(record, "cmrelay-omitted") == "value",
	}
}

// followNotices reads what cmrelay says of the copies that it did not deliver. It reads as they come, because
// compaction could hide a repeated note.
func (d *deployment) followNotices() (err error) {
	d.losses, err = d.brokers.consume(d.group()+"-losses", func(record *kgo.Record) {
		// Ids of topics and checkpoints are no notes, and a late inventory has no offsets.
		if !bytes.HasPrefix(record.Key, []byte("identity/")) && !bytes.HasPrefix(record.Key, []byte("late-inventory/")) {
			d.recorder.locked(func() { d.recorder.takeLoss(record.Value) })
		}
	}, largeFetches()...)
	if err != nil {
		return err
	}
	d.deadLetters, err = d.brokers.consume(d.group()+"-dead-letters", func(record *kgo.Record) {
		d.recorder.locked(func() { d.recorder.letters = append(d.recorder.letters, deadLetterOf(record, time.Now())) })
	}, largeFetches()...)
	return err
}

// lateInventory is a time in which a replica said that it forwards without waiting for lifecycle events.
type lateInventory struct{ from, to time.Time }

// lateInventories finds those in the log of a replica that has ended.
func lateInventories(log string, ended time.Time) (found []lateInventory) {
	for line := range strings.Lines(log) {
		var entry struct {
			Time time.Time
			Msg  string
		}
		_ = json.Unmarshal([]byte(line), &entry)
		if strings.HasPrefix(entry.Msg, "lifecycle events are not in the inventory yet") {
			found = append(found, lateInventory{entry.Time, ended})
		} else if strings.HasPrefix(entry.Msg, "the inventory has caught up") && len(found) > 0 {
			found[len(found)-1].to = entry.Time
		}
	}
	return found
}
