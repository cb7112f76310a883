// Package loss keeps lasting notes of what a deployment has lost, so that a loss is still known after
// its log line is gone and its replica has stopped.
package loss

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// Kind is what was lost.
type Kind string

const (
	// SourceExpired means that retention took events from a stage's input before the stage had read them.
	SourceExpired Kind = "source-expired"
	// HeldExpired means that events were lost while they were held for a suspended topic.
	HeldExpired Kind = "held-expired"
	// TableLost means that the topic of a table was deleted.
	TableLost Kind = "table-lost"
	// OffsetsReset means that a stage went on from another place than its last commit, and so skipped events.
	OffsetsReset Kind = "offsets-reset"
	// Truncated means that a partition has lost its last records, in a power cut or an unclean election.
	Truncated Kind = "truncated"
	// LateInventory means that events were matched against an inventory that lacked lifecycle events from before them.
	LateInventory Kind = "late-inventory"
)

// Loss is one note.
type Loss struct {
	Kind Kind `json:"kind"`
	// At is when the loss was noticed. It is zero until a replica has noted it.
	At        time.Time `json:"at,omitzero"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	// From is the first offset that was lost, and To is the offset after the last.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// HeldFor is the suspended topic. It is empty if the cursors themselves were lost, and then the offsets are unknown.
	HeldFor string `json:"heldFor,omitempty"`
	// TopicID is that of the topic which replaced a lost table or input. It is empty while there is none.
	// How much a lost input had is unknown, so To is then From.
	TopicID string `json:"topicId,omitempty"`
	// TakenBy names other consumers that have moved the group's offsets by reading in it. Which offsets is unknown.
	TakenBy string `json:"takenBy,omitempty"`
	// Since is when the first event was matched against a late inventory.
	Since time.Time `json:"since,omitzero"`
	// Ongoing is set until that has caught up, or the other consumers have gone.
	Ongoing bool `json:"ongoing,omitempty"`
	// Trees is set if one of those events may have missed its device's tree, or reached another's.
	Trees bool `json:"trees,omitempty"`
}

// Format gives the versions in which it is stored.
func (Loss) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// LostRows reports whether a table lacks rows until somebody writes them again.
func (l Loss) LostRows(names topics.Names) bool {
	return l.Kind == TableLost || l.Kind == Truncated && slices.Contains(Tables(names), l.Topic)
}

// NoteIn gives the note in a record of the ledger. Its kind is empty if the record has none.
func NoteIn(record *kafka.Record) (note Loss) {
	if !bytes.HasPrefix(record.Key, []byte(identityPrefix)) {
		note, _ = versioned.Unmarshal[Loss](record.Value)
	}
	return note
}

// key is the same for a loss that is noticed twice, so that the later note replaces the earlier one.
func (l Loss) key() string {
	switch {
	case l.Kind == TableLost:
		return fmt.Sprintf("%s/%s/%s", l.Kind, l.Topic, l.TopicID)
	case l.Kind == HeldExpired:
		return fmt.Sprintf("%s/%s/%s/%d/%d", l.Kind, l.HeldFor, l.Topic, l.Partition, l.From)
	case l.Kind == LateInventory:
		return fmt.Sprintf("%s/%d", l.Kind, l.Since.UnixNano())
	case l.TakenBy != "":
		return fmt.Sprintf("%s/%s/taken", l.Kind, l.Topic)
	case l.TopicID != "":
		return fmt.Sprintf("%s/%s/%d/%s", l.Kind, l.Topic, l.Partition, l.TopicID)
	}
	return fmt.Sprintf("%s/%s/%d/%d", l.Kind, l.Topic, l.Partition, l.From)
}

// Record is the note as it is stored, in the topic's only partition. Writing it twice does no harm.
func (l Loss) Record(names topics.Names) *kafka.Record {
	l.At = l.At.UTC()
	value, _ := versioned.Marshal(l) // Numbers, strings and a time always encode.
	return &kafka.Record{Topic: names.Losses(), Key: []byte(l.key()), Value: value}
}
