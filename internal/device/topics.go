package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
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
	// readRetention is far longer than anybody waits for an answer.
	readRetention = 10 * time.Minute
)

// DefaultPartitions is what a new deployment's cache gets unless it chooses.
const DefaultPartitions = 16

// Partitions is the number that the cache's topics have, or else the one to make them with. It never changes while
// either topic exists, as moving a cm-handle to another partition would break its order.
func Partitions(ctx context.Context, cluster *kafka.Cluster, names topics.Names, chosen int) (int32, error) {
	found, err := cluster.Describe(ctx, names.CacheTable(), names.CacheInput())
	return int32(cmp.Or(found[names.CacheTable()].Partitions(), found[names.CacheInput()].Partitions(), chosen, DefaultPartitions)), err
}

// OtherPartitions explains why a chosen number of partitions has no effect, and what would give it one.
func OtherPartitions(names topics.Names, has int32, chosen int) (detail, remedy string) {
	return fmt.Sprintf("the cache keeps its %d partitions: --cache-partitions=%d counts only when its topics are made", has, chosen),
		fmt.Sprintf("unset it; or stop all replicas, delete %s and %s, and load the devices again", names.CacheInput(), names.CacheTable())
}

// Topics are the cache's own.
func Topics(names topics.Names, partitions int32) []kafka.OwnTopic {
	return []kafka.OwnTopic{
		{Name: names.CacheInput(), Partitions: partitions, Exact: true, Retention: inputRetention, PurgeWithin: purgeWithin, MaxBytes: MaxLoadBytes + 1<<20},
		{Name: names.CacheTable(), Partitions: partitions, Exact: true, Compacted: true, PurgeWithin: purgeWithin},
		{Name: names.CacheReads(), Partitions: 1, Retention: readRetention, PurgeWithin: readRetention},
		{Name: names.CacheAnswers(), Partitions: 1, Retention: readRetention, PurgeWithin: readRetention},
	}
}

// inputHeader is the last header of a record for the cache, and holds an Input.
const inputHeader = "cmrelay-cache"

// PartitionOf is a cm-handle's, in the cache's input and table.
func PartitionOf(handle string, partitions int32) int32 {
	return stream.PartitionOf([]byte(handle), int(partitions))
}

// Header is the input as its record's last header.
func (i Input) Header() kafka.Header {
	value, _ := versioned.Marshal(i) // of numbers and strings
	return kafka.Header{Key: inputHeader, Value: value}
}

// Encode makes a record for the cache's input, which has so many partitions.
func Encode(topic string, partitions int32, input Input, value []byte) *kafka.Record {
	return &kafka.Record{
		Topic: topic, Partition: PartitionOf(input.Handle, partitions),
		Key: []byte(input.Handle), Headers: []kafka.Header{input.Header()}, Value: value,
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
		record = &kafka.Record{Topic: at.Topic, Partition: at.Partition, Offset: at.Offset, Timestamp: time.UnixMilli(at.Time), Key: record.Key, Headers: record.Headers[:n], Value: record.Value}
	}
	return input, record, err
}
