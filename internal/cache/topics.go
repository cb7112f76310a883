package cache

import (
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// MaxLoadBytes is the most data that one load takes.
const MaxLoadBytes = jsontree.MaxBytes

const (
	// inputRetention is how long the cache may be down without missing an edit, and also how long dropped data stays in its input.
	inputRetention = 24 * time.Hour
	// purgeWithin is hours and not minutes, because the brokers rewrite the whole table that often.
	purgeWithin = 6 * time.Hour
)

// Topics are the cache's own.
func Topics(names topics.Names) []kafka.OwnTopic {
	return []kafka.OwnTopic{
		{Name: names.CacheInput(), Partitions: Partitions, Exact: true, Retention: inputRetention, PurgeWithin: purgeWithin, MaxBytes: MaxLoadBytes + 1<<20},
		{Name: names.CacheTable(), Partitions: Partitions, Exact: true, Compacted: true, PurgeWithin: purgeWithin},
	}
}

// inputHeader is the last header of a record for the cache, and holds an Input.
const inputHeader = "cmrelay-cache"

// PartitionOf is a cm-handle's, in the cache's input and table.
func PartitionOf(handle string) int32 { return kafka.Hash([]byte(handle)) % Partitions }

// Encode makes a record for the cache's input, and names its partition.
func Encode(topic string, input Input, value []byte) *kafka.Record {
	header, _ := versioned.Marshal(input) // of numbers and strings
	return &kafka.Record{
		Topic: topic, Partition: PartitionOf(input.Handle),
		Key: []byte(input.Handle), Headers: []kafka.Header{{Key: inputHeader, Value: header}}, Value: value,
	}
}

// Decode reads what Encode wrote. It also gives the source's record behind an event, or else the record itself.
func Decode(record *kafka.Record) (Input, *kafka.Record, error) {
	n := len(record.Headers) - 1
	if n < 0 || record.Headers[n].Key != inputHeader {
		return Input{}, nil, errors.New("the record lacks the header " + inputHeader)
	}
	input, err := versioned.Unmarshal[Input](record.Headers[n].Value)
	if at := input.Event; at != nil {
		record = &kafka.Record{Topic: at.Topic, Partition: at.Partition, Offset: at.Offset, Key: record.Key, Headers: record.Headers[:n], Value: record.Value}
	}
	return input, record, err
}
