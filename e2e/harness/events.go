package harness

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// EventType is the ce_type of a notification.
const EventType = "org.onap.cps.ncmp.events.avc1_0_0.AvcEvent"

// Edit is one edit as JSON. Its value is JSON too, or empty for none.
func Edit(operation, target, value string) string {
	if value != "" {
		value = `,"value":` + value
	}
	return fmt.Sprintf(`{"edit-id":"e","operation":%q,"target":%q%s}`, operation, target, value)
}

// Change is an edit that merges a leaf into the target.
func Change(target string) string { return Edit("merge", target, `{"leaf":1}`) }

// Body is a notification's value, as ONAP's DMI plugin wraps it.
func Body(edits ...string) string {
	return `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":"p","edit":[` +
		strings.Join(edits, ",") + `]}}}}}`
}

// Event is a binary CloudEvent whose key is the cm-handle and whose ce_id is id.
func Event(handle string, id int, edits ...string) *kgo.Record {
	return &kgo.Record{
		Key:     []byte(handle),
		Value:   []byte(Body(edits...)),
		Headers: Headers("ce_specversion", "1.0", "ce_id", strconv.Itoa(id), "ce_source", "DMI", "ce_type", EventType),
	}
}

// Headers makes headers from names and values in turn.
func Headers(pairs ...string) []kgo.RecordHeader {
	var headers []kgo.RecordHeader
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

// Header is the value of a record's first header of that name, or empty.
func Header(record *kgo.Record, name string) string {
	for _, header := range record.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// ID is the id that Event gave to a record, or -1.
func ID(record *kgo.Record) int {
	id, err := strconv.Atoi(Header(record, "ce_id"))
	if err != nil {
		return -1
	}
	return id
}

// IDs lists the records' ids in ascending order, repeats included.
func IDs(records []*kgo.Record) []int {
	var ids []int
	for _, record := range records {
		ids = append(ids, ID(record))
	}
	slices.Sort(ids)
	return ids
}

// Device is a device's data, with 1 kB in each of its cells.
func Device(cells int) string {
	entries := make([]string, cells)
	for i := range entries {
		var leaves string
		for n := range 12 {
			leaves += fmt.Sprintf(`,"setting-%d":"%x"`, n, sha256.Sum256(fmt.Append(nil, i, n)))
		}
		entries[i] = fmt.Sprintf(`{"id":"%d","pci":%d%s,"radio":{"band":78,"on":true}}`, i, i%504, leaves)
	}
	return `{"lab:site":{"cell":[` + strings.Join(entries, ",") + `]}}`
}

// JavaZstd compresses with the window of Java's producer, which is longer than that of franz-go.
type JavaZstd struct{}

// Compress implements kgo.Compressor.
func (JavaZstd) Compress(_ *bytes.Buffer, records []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(2<<20), zstd.WithEncoderConcurrency(1)) // Only a bad option fails.
	return encoder.EncodeAll(records, nil), kgo.CodecZstd
}
