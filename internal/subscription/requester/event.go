package requester

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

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
	return stream.EventBody(uuid.NewString(), list), nil
}

// Publish writes an event to the source topic, and returns the record. A body that is a structured CloudEvent
// goes as one; any other gets the headers of a binary one.
func (c *Client) Publish(ctx context.Context, handle string, body []byte, extra ...kgo.RecordHeader) (*kgo.Record, error) {
	headers := stream.Headers("cmrelay-cli", stream.EventType, "ce_dataschema", stream.EventSchema)
	var envelope struct{ SpecVersion string }
	if json.Unmarshal(body, &envelope) == nil && envelope.SpecVersion != "" {
		headers = []kgo.RecordHeader{{Key: "content-type", Value: []byte("application/cloudevents+json")}}
	}
	record := &kgo.Record{Topic: c.names.Source, Key: []byte(handle), Value: body}
	replaced := map[string]bool{}
	for _, h := range extra {
		replaced[h.Key] = true
	}
	for _, h := range headers {
		if !replaced[h.Key] {
			record.Headers = append(record.Headers, h)
		}
	}
	record.Headers = append(record.Headers, extra...)
	return record, c.produce(ctx, record)
}
