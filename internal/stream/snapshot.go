package stream

import (
	"bytes"
	"fmt"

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
	const form = `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":%q,"edit":%s}}}}}`
	return fmt.Appendf(nil, form, patchID, edits)
}

// RootEdit is the value of an event with one edit of the root.
func RootEdit(operation string, value []byte) []byte {
	return EventBody("snapshot", fmt.Appendf(nil, `[{"edit-id":"1","operation":%q,"target":"/","value":%s}]`, operation, value))
}

// RootValue is the value in a RootEdit that replaces, or in a copy of one. A cut changes nothing around it.
func RootValue(body []byte) []byte {
	before, after, _ := bytes.Cut(RootEdit("replace", []byte{0}), []byte{0})
	return bytes.TrimSuffix(bytes.TrimPrefix(body, before), after)
}

// SnapshotRecord makes record number n, from 1, of a snapshot whose tree is in so many parts.
func SnapshotRecord(handle string, part []byte, n, parts int) *kafka.Record {
	operation := "merge"
	if n == 1 {
		operation = "replace"
	}
	headers := Headers("cmrelay", EventType, "ce_dataschema", EventSchema, SnapshotHeader, fmt.Sprintf("%d/%d", n, parts))
	return &kafka.Record{Key: []byte(handle), Headers: headers, Value: RootEdit(operation, part)}
}

// ReadSnapshot tells which record of a snapshot this is, and how many there are. Both are 0 for any other record.
func ReadSnapshot(record *kafka.Record) (n, parts int) {
	if _, err := fmt.Sscanf(Header(record, SnapshotHeader), "%d/%d", &n, &parts); err != nil || Header(record, OriginHeader) != "" {
		return 0, 0
	}
	return n, parts
}
