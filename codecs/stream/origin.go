package stream

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// OriginHeader is on each copy for a client with notices, as "partition/offset/time/cm-handle".
// It lets that client drop a repeat, and know the device whatever the event's key is.
const OriginHeader = "cmrelay-origin"

// Origin is an event's place in the source.
type Origin struct {
	// Topic is empty in what ReadOrigin gives.
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Time, in Unix milliseconds, keeps the offsets of a source that was made again from looking old.
	Time int64 `json:"time"`
}

// OriginOf is that of a record of the source.
func OriginOf(event *kafka.Record) Origin {
	return Origin{event.Topic, event.Partition, event.Offset, event.Timestamp.UnixMilli()}
}

func (o Origin) samePartition(other Origin) bool {
	return o.Topic == other.Topic && o.Partition == other.Partition
}

// WithOrigin gives an event's key and headers, with OriginHeader added.
func WithOrigin(event *kafka.Record, handle []byte) *kafka.Record {
	return &kafka.Record{Key: event.Key, Headers: append(slices.Clip(event.Headers), originHeader(event, handle))}
}

func originHeader(event *kafka.Record, handle []byte) kafka.Header {
	at := OriginOf(event)
	return kafka.Header{Key: OriginHeader, Value: fmt.Appendf(nil, "%d/%d/%d/%s", at.Partition, at.Offset, at.Time, handle)}
}

// ReadOrigin reads a copy's OriginHeader.
func ReadOrigin(record *kafka.Record) (at Origin, handle string, ok bool) {
	parts := strings.SplitN(Header(record, OriginHeader), "/", 4)
	if len(parts) != 4 {
		return at, "", false
	}
	partition, partitionErr := strconv.ParseInt(parts[0], 10, 32)
	offset, offsetErr := strconv.ParseInt(parts[1], 10, 64)
	millis, timeErr := strconv.ParseInt(parts[2], 10, 64)
	return Origin{Partition: int32(partition), Offset: offset, Time: millis}, parts[3], partitionErr == nil && offsetErr == nil && timeErr == nil
}

// Origins has one device's latest event from each partition of the source.
type Origins []Origin

// Has reports whether an event is no later than the latest of its partition.
func (o Origins) Has(event Origin) bool {
	return slices.ContainsFunc(o, func(last Origin) bool {
		return event.samePartition(last) && event.Offset <= last.Offset && event.Time <= last.Time
	})
}

// With notes an event as the latest of its partition. It may change o.
func (o Origins) With(event Origin) Origins {
	i := slices.IndexFunc(o, event.samePartition)
	if i < 0 {
		return append(o, event)
	}
	event.Time = max(event.Time, o[i].Time)
	o[i] = event
	return o
}
