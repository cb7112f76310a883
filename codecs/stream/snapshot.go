package stream

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// EventType is the ce_type of a device's changes, and so of a snapshot.
	EventType = "org.onap.cps.ncmp.events.avc1_0_0.AvcEvent"
	// EventSchema is their ce_dataschema.
	EventSchema = "urn:cps:" + EventType + ":1.0.0"
	// SnapshotHeader numbers the records of a snapshot, as "1/3".
	SnapshotHeader = "cmrelay-snapshot"
	// StaleHeader says why a snapshot may differ from its device.
	StaleHeader = "cmrelay-stale"
	// RepairHeader marks the difference that a load has made to a device's tree.
	RepairHeader = "cmrelay-repair"
	// AlternateIDHeader is on each of cmrelay's own records about a device that has an alternate id.
	AlternateIDHeader = "cmrelay-alternate-id"
)

// EventBody is the value of an event with a JSON array of edits, in the form of ONAP's DMI plugin.
func EventBody(patchID string, edits []byte) []byte {
	const start = `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":`
	return slices.Concat([]byte(start), strconv.AppendQuote(nil, patchID), []byte(`,"edit":`), edits, []byte("}}}}}"))
}

// Unloaded is the StaleHeader of a device whose data was never loaded.
const Unloaded = "unloaded"

// PartitionOf is the partition of a client's topic that has cmrelay's own records about a device.
func PartitionOf(handle []byte, partitions int) int32 { return kafka.Hash(handle) % int32(partitions) }

// Device names a device in cmrelay's own records about it.
type Device struct{ Handle, AlternateID string }

// Snapshot makes record number n, from 1, of a snapshot in so many parts. stale is empty if the tree can be trusted.
func (d Device) Snapshot(edits []byte, n, parts int, stale string) *kafka.Record {
	headers := []string{"ce_dataschema", EventSchema, SnapshotHeader, fmt.Sprintf("%d/%d", n, parts)}
	if stale != "" {
		headers = append(headers, StaleHeader, stale)
	}
	return d.record(Headers("cmrelay", EventType, headers...), "snapshot", edits)
}

// Repair makes the record of the difference that a load has made.
func (d Device) Repair(edits []byte) *kafka.Record {
	return d.record(Headers("cmrelay", EventType, "ce_dataschema", EventSchema, RepairHeader, "load"), "repair", edits)
}

// Change makes the record of the difference that an event has made, with the headers that ChangeHeaders gives.
func (d Device) Change(headers []kafka.Header, edits []byte) *kafka.Record {
	return d.record(slices.Clip(headers), "change", edits)
}

func (d Device) record(headers []kafka.Header, patchID string, edits []byte) *kafka.Record {
	return &kafka.Record{Key: []byte(d.Handle), Headers: withAlternateID(headers, d.AlternateID), Value: EventBody(patchID, edits)}
}

// Notice makes a notice about the device for each of some subscriptions.
func (d Device) Notice(kind Kind, reason Reason, subscriptions []string) []*kafka.Record {
	return Notice{Notice: kind, Handle: d.Handle, AlternateID: d.AlternateID, Reason: reason}.Records(subscriptions)
}

// Gap makes a notice of that kind about the device, which names no subscription yet.
func (d Device) Gap(reason Reason, stale bool) Notice {
	return Notice{Notice: Gap, Handle: d.Handle, AlternateID: d.AlternateID, Reason: reason, StaleGap: stale}
}

func withAlternateID(headers []kafka.Header, alternateID string) []kafka.Header {
	if alternateID == "" {
		return headers
	}
	return append(headers, kafka.Header{Key: AlternateIDHeader, Value: []byte(alternateID)})
}

// ReadSnapshot tells which record of a snapshot this is, and how many there are. Both are 0 for any other record.
func ReadSnapshot(record *kafka.Record) (n, parts int) {
	if _, err := fmt.Sscanf(Header(record, SnapshotHeader), "%d/%d", &n, &parts); err != nil || Header(record, OriginHeader) != "" {
		return 0, 0
	}
	return n, parts
}
