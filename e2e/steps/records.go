package steps

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// Only returns the one record, and ends the test if there are more or none.
func Only(t *testing.T, records []*kgo.Record) *kgo.Record {
	t.Helper()
	if len(records) != 1 {
		t.Fatalf("got %d records, want one", len(records))
	}
	return records[0]
}

// WantValue checks a record's value.
func WantValue(t *testing.T, what string, record *kgo.Record, want string) {
	t.Helper()
	if string(record.Value) != want {
		t.Errorf("%s:\n got %s\nwant %s", what, record.Value, want)
	}
}

// SameBytes tells null from empty, as Kafka does.
func SameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

// SameHeaders compares headers and their order.
func SameHeaders(a, b []kgo.RecordHeader) bool {
	return slices.EqualFunc(a, b, func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && SameBytes(a.Value, b.Value) })
}

// SameRecord compares key, value and headers.
func SameRecord(a, b *kgo.Record) bool {
	return SameBytes(a.Key, b.Key) && SameBytes(a.Value, b.Value) && SameHeaders(a.Headers, b.Headers)
}

// WantRecords checks that got holds exactly the wanted records, in any order.
func WantRecords(t *testing.T, what string, got, want []*kgo.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s has %d records, want %d", what, len(got), len(want))
	}
	for _, record := range want {
		if !slices.ContainsFunc(got, func(other *kgo.Record) bool { return SameRecord(record, other) }) {
			t.Errorf("%s lacks the record with key %q, headers %q and value %.300q", what, record.Key, record.Headers, record.Value)
		}
	}
}

// CloudEvent reads a record with the SDK. Its HTTP binding differs from Kafka's only in the headers' prefix.
func CloudEvent(t *testing.T, record *kgo.Record) *event.Event {
	t.Helper()
	headers := http.Header{}
	for _, header := range record.Headers {
		headers.Add(strings.Replace(header.Key, "_", "-", 1), string(header.Value))
	}
	message := cehttp.NewMessage(headers, io.NopCloser(bytes.NewReader(record.Value)))
	e, err := binding.ToEvent(context.Background(), message)
	if err == nil {
		err = e.Validate()
	}
	if err != nil {
		t.Fatalf("not a valid CloudEvent: %v\n%q\n%s", err, record.Headers, record.Value)
	}
	return e
}

// Transact writes records in a transaction of their own.
func Transact(t *testing.T, d *harness.Deployment, topic string, end kgo.TransactionEndTry, records ...*kgo.Record) {
	t.Helper()
	producer := d.Client(kgo.TransactionalID(d.Prefix+"test"), kgo.DefaultProduceTopic(topic))
	harness.Check(t, producer.BeginTransaction())
	harness.Check(t, producer.ProduceSync(harness.Context(t), records...).FirstErr())
	harness.Check(t, producer.EndTransaction(harness.Context(t), end))
	d.Read(topic) // returns once the marker is written
}

// WantIDs checks that the records are exactly the events with these ids, each once.
func WantIDs(t *testing.T, what string, records []*kgo.Record, want ...int) {
	t.Helper()
	if got := harness.IDs(records); !slices.Equal(got, want) {
		t.Errorf("%s has the events %v, want %v", what, got, want)
	}
}

// Noise is text that compression can't shrink by half.
func Noise(bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text())
	}
	return text.String()[:bytes]
}
