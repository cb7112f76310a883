package processor

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing/forward"
)

// A record in the split topic is the source's record with one more header, at the end. Its value
// is the format (one byte), the source partition (four), offset (eight) and time in Unix milliseconds
// (eight), and the source topic.
const (
	splitHeader = "cmrelay-split"
	splitFormat = 1
	splitPrefix = 1 + 4 + 8 + 8
)

// NewSplitter spreads the source over the split topic's partitions by cm-handle id, so that many
// workers can share a source that has one partition, or keys that say nothing.
func NewSplitter(env Env, how Forwarding) (Processor, error) {
	s := splitter{topic: env.Names.Split(), rule: how.KeyRule}
	cfg := how.group(env)
	cfg.Workers = 1
	return env.build(goka.DefineGroup(goka.Group(env.Names.Group),
		goka.Input(goka.Stream(env.Names.Source), new(codec.Bytes), onRecords(s.split)),
		goka.Output(goka.Stream(s.topic), new(codec.Bytes)),
	), cfg)
}

type splitter struct {
	topic string
	rule  keyrule.Rule
}

func (s splitter) split(run run) error {
	for event := range run.Records() {
		run.Write(splitRecord(s.topic, event), forward.PartitionHash(event, s.rule.Find(event)))
	}
	return nil
}

func splitRecord(topic string, event *kafka.Record) *kafka.Record {
	origin := append(make([]byte, 0, splitPrefix+len(event.Topic)), splitFormat)
	origin = binary.BigEndian.AppendUint32(origin, uint32(event.Partition))
	origin = binary.BigEndian.AppendUint64(origin, uint64(event.Offset))
	origin = binary.BigEndian.AppendUint64(origin, uint64(event.Timestamp.UnixMilli()))
	return &kafka.Record{
		Topic: topic, Key: event.Key, Value: event.Value, Timestamp: event.Timestamp,
		Headers: append(slices.Clip(event.Headers), kafka.Header{Key: splitHeader, Value: append(origin, event.Topic...)}),
	}
}

// unsplit gives the source's record behind one from the split topic. Any other is returned as it is.
func unsplit(names topics.Names, record *kafka.Record) *kafka.Record {
	n := len(record.Headers) - 1
	if n < 0 || record.Headers[n].Key != splitHeader || record.Topic != names.Split() {
		return record
	}
	origin := record.Headers[n].Value
	if len(origin) < splitPrefix || origin[0] != splitFormat {
		return record
	}
	return &kafka.Record{
		Topic:     string(origin[splitPrefix:]),
		Partition: int32(binary.BigEndian.Uint32(origin[1:])),
		Offset:    int64(binary.BigEndian.Uint64(origin[5:])),
		Timestamp: time.UnixMilli(int64(binary.BigEndian.Uint64(origin[13:]))),
		Key:       record.Key, Value: record.Value, Headers: record.Headers[:n],
	}
}
