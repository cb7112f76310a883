package snapshots

import (
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/stream"
)

// told is one client's rows in the snapshots table. They are written with the records that they stand for, and exactly
// once in the same transaction.
type told struct {
	client  clientRow
	devices map[string]deviceRow
}

type clientRow struct {
	Subscriptions map[string]subscriptionRow `json:"subscriptions"`
	// TopicID and SourceID are those of the client's topic and of the source, to tell when one is made again.
	TopicID  string `json:"topicId"`
	SourceID string `json:"sourceId"`
	// Losses is how far the client has been told of the losses topic.
	Losses int64 `json:"losses,omitempty"`
}

// Format gives the versions in which it is stored.
func (clientRow) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// subscriptionRow is a subscription with notices.
type subscriptionRow struct {
	Serial string `json:"serial"`
	// Synced is the number of the last request that "synced" has answered.
	Synced int64 `json:"synced,omitempty"`
	Ended  bool  `json:"ended,omitempty"`
}

type deviceRow struct {
	// Notified lists the subscriptions that are to be told when the device leaves.
	Notified []string `json:"notified,omitempty"`
	Cut      uint64   `json:"cut,omitempty"`
	// Epoch and Load are those of the last snapshot's tree. Both are 0 without one.
	Epoch int64 `json:"epoch,omitempty"`
	Load  int64 `json:"load,omitempty"`
	// LoadSeen is when the first snapshot of that load was made, in Unix milliseconds.
	LoadSeen int64 `json:"loadSeen,omitempty"`
	// Request is the number of the last request that a snapshot has served.
	Request int64 `json:"request,omitempty"`
	// TooLarge is set if the client got a gap notice in the snapshot's place.
	TooLarge bool `json:"tooLarge,omitempty"`
}

// Format gives the versions in which it is stored.
func (deviceRow) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// read takes a row. Junk is no row.
func (t *told) read(handle string, value []byte) (err error) {
	if handle == "" {
		t.client, err = versioned.Unmarshal[clientRow](value)
	} else if t.devices[handle], err = versioned.Unmarshal[deviceRow](value); err != nil {
		delete(t.devices, handle)
	}
	return err
}

// row makes a record of a table. A nil value deletes the row.
func row[T any](topic, client, handle string, value *T) *kafka.Record {
	record := &kafka.Record{Topic: topic, Key: []byte(stream.Key(client, handle))}
	if value != nil {
		record.Value, _ = versioned.Marshal(*value) // Strings and numbers always encode.
	}
	return record
}
