// Package request reads and writes subscription requests and their replies, as CloudEvents in Kafka records.
package request

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/binding/spec"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	headerPrefix = "ce_"
	dataSchema   = "urn:cps:org.onap.ncmp.events.subscription:1.0.0"
)

// Header is a header of a Kafka record.
type Header = kgo.RecordHeader

// header returns the last value under a name in any case, as Kafka's Java clients read repeats.
func header(headers []Header, name string) string {
	for _, h := range slices.Backward(headers) {
		if strings.EqualFold(h.Key, name) {
			return string(h.Value)
		}
	}
	return ""
}

// eventType is the ce_type of a kind's "Request" or "Response".
func eventType(kind subscription.Kind, leg string) string {
	name := map[subscription.Kind]string{subscription.Delete: "Delete", subscription.Modify: "Modify", subscription.Resync: "Resync"}[kind]
	return "subscription" + cmp.Or(name, "Create") + leg
}

// kindOf is the kind that a ce_type names, in any case or spelling. Where it names none, that is a create.
func kindOf(ceType string) subscription.Kind {
	for _, kind := range [...]subscription.Kind{subscription.Delete, subscription.Modify, subscription.Resync} {
		if strings.Contains(strings.ToLower(ceType), string(kind)) {
			return kind
		}
	}
	return subscription.Create
}

func newEvent(ceType, source string) event.Event {
	e := event.New()
	e.SetID(uuid.NewString())
	e.SetType(ceType)
	e.SetSource(source)
	e.SetDataSchema(dataSchema)
	e.SetTime(time.Now().UTC().Truncate(time.Millisecond))
	return e
}

// encode writes an event in binary mode, with ONAP's data wrapper around the body.
func encode[T any](e event.Event, body T) ([]Header, []byte, error) {
	value, err := json.Marshal(map[string]T{"data": body})
	if err != nil {
		return nil, nil, fmt.Errorf("encode the body of %s: %w", e.Type(), err)
	}
	e.SetDataContentType(event.ApplicationJSON)
	if err := e.Validate(); err != nil {
		return nil, nil, fmt.Errorf("encode %s: %w", e.Type(), err)
	}
	var w headerWriter
	if err := binding.ToMessage(&e).ReadBinary(context.Background(), &w); err != nil {
		return nil, nil, fmt.Errorf("encode %s: %w", e.Type(), err)
	}
	slices.SortFunc(w, func(a, b Header) int { return strings.Compare(a.Key, b.Key) })
	return w, value, nil
}

// headerWriter is the header half of the Kafka binding, as a binding.BinaryWriter.
type headerWriter []Header

func (*headerWriter) Start(context.Context) error { return nil }
func (*headerWriter) End(context.Context) error   { return nil }
func (*headerWriter) SetData(io.Reader) error     { return nil }

func (w *headerWriter) SetAttribute(attribute spec.Attribute, value any) error {
	if attribute.Kind() == spec.DataContentType {
		return w.add("content-type", value)
	}
	return w.SetExtension(attribute.Name(), value)
}

func (w *headerWriter) SetExtension(name string, value any) error {
	return w.add(headerPrefix+name, value)
}

func (w *headerWriter) add(key string, value any) error {
	text, err := types.Format(value)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	*w = append(*w, Header{Key: key, Value: []byte(text)})
	return nil
}
