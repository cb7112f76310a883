package stream

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// ChangeHeaders gives the headers of the record that tells what an event has changed: a binary CloudEvent with the
// event's attributes and other headers, and OriginHeader. attributes has those that a structured event has in its value.
func ChangeHeaders(event *kafka.Record, handle string, attributes iter.Seq2[string, string]) []kafka.Header {
	headers := slices.DeleteFunc(slices.Clone(event.Headers), func(h kafka.Header) bool {
		switch strings.ToLower(h.Key) {
		case OriginHeader, SnapshotHeader, StaleHeader, RepairHeader, AlternateIDHeader: // No event may speak for cmrelay.
			return true
		case "content-type", "ce_datacontenttype": // The value is written anew.
			return true
		}
		return false
	})
	add := func(name, value string) {
		if !slices.ContainsFunc(headers, func(h kafka.Header) bool { return strings.EqualFold(h.Key, name) }) {
			headers = append(headers, kafka.Header{Key: name, Value: []byte(value)})
		}
	}
	for name, value := range attributes {
		if name != "datacontenttype" {
			add("ce_"+name, value)
		}
	}
	// An event that is no CloudEvent gets the attributes that one must have.
	add("ce_specversion", "1.0")
	add("ce_id", fmt.Sprintf("%d-%d-%d", event.Partition, event.Offset, event.Timestamp.UnixMilli()))
	add("ce_source", "cmrelay")
	add("ce_type", EventType)
	return append(headers, kafka.Header{Key: "content-type", Value: []byte("application/json")}, originHeader(event, []byte(handle)))
}
