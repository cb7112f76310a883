package client

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

const eventType = "org.onap.cps.ncmp.events.avc1_0_0.AvcEvent"

// Edit is one change in an event.
type Edit struct {
	ID        string          `json:"edit-id"`
	Operation string          `json:"operation"`
	Target    string          `json:"target"`
	Value     json.RawMessage `json:"value,omitempty"`
}

// EventBody is the value of an event with these edits, in the form of ONAP's DMI plugin. It numbers the edits.
func EventBody(edits ...Edit) ([]byte, error) {
	for i := range edits {
		edits[i].ID = strconv.Itoa(i + 1)
	}
	list, err := json.Marshal(edits)
	if err != nil {
		return nil, fmt.Errorf("an edit's value is not JSON: %w", err)
	}
	const form = `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":%q,"edit":%s}}}}}`
	return fmt.Appendf(nil, form, uuid.NewString(), list), nil
}

// Publish writes an event to the source topic, and returns the record. A body that is a structured CloudEvent
// goes as one; any other gets the headers of a binary one.
func (c *Client) Publish(ctx context.Context, handle string, body []byte, extra ...kgo.RecordHeader) (*kgo.Record, error) {
	headers := [][2]string{
		{"ce_specversion", "1.0"},
		{"ce_id", uuid.NewString()},
		{"ce_source", "cmrelay-cli"},
		{"ce_type", eventType},
		{"ce_dataschema", "urn:cps:" + eventType + ":1.0.0"},
		{"ce_time", time.Now().UTC().Format(time.RFC3339Nano)},
		{"content-type", "application/json"},
	}
	var envelope struct{ SpecVersion string }
	if json.Unmarshal(body, &envelope) == nil && envelope.SpecVersion != "" {
		headers = [][2]string{{"content-type", "application/cloudevents+json"}}
	}
	record := &kgo.Record{Topic: c.names.Source, Key: []byte(handle), Value: body}
	replaced := map[string]bool{}
	for _, h := range extra {
		replaced[h.Key] = true
	}
	for _, h := range headers {
		if !replaced[h[0]] {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
		}
	}
	record.Headers = append(record.Headers, extra...)
	return record, c.produce(ctx, record)
}
