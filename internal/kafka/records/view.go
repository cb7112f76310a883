package records

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// View is a record as commands print it in JSON. It tells null from empty, and loses no byte of the value.
type View struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Time      time.Time    `json:"time"`
	Key       *string      `json:"key"`
	Headers   []TextHeader `json:"headers"`
	// At most one of these is set: Value if it is JSON, else ValueText if it is UTF-8.
	Value       json.RawMessage `json:"value,omitempty"`
	ValueText   *string         `json:"valueText,omitempty"`
	ValueBase64 []byte          `json:"valueBase64,omitempty"`
}

// TextHeader is a header as a View prints it.
type TextHeader struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// ViewOf makes a record printable.
func ViewOf(record *kgo.Record) View {
	view := View{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Time: record.Timestamp.UTC(), Headers: []TextHeader{}}
	if record.Key != nil {
		view.Key = new(string(record.Key))
	}
	for _, h := range record.Headers {
		view.Headers = append(view.Headers, TextHeader{h.Key, string(h.Value)})
	}
	switch {
	case !utf8.Valid(record.Value):
		view.ValueBase64 = record.Value
	case json.Valid(record.Value):
		view.Value = record.Value
	case record.Value != nil:
		view.ValueText = new(string(record.Value))
	}
	return view
}
