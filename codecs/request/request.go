package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	// MaxBytes is the size limit of a request's value, before compression.
	MaxBytes = 7 << 20
	// maxStoredBytes bounds a decoded request as JSON, in which one character may take six bytes.
	maxStoredBytes = 7<<20 + 480<<10
	// maxEchoBytes bounds the id and the detail of a refused request, so that its reply still fits in a record.
	maxEchoBytes = 8 << 10
)

// Decode reads a request from a binary or structured CloudEvent, or from a data job. Of the attributes it needs only the type.
// An error means that no id can be read, so that no reply is possible. Every other fault is the request's Refusal.
func Decode(headers []Header, value []byte) (subscription.Request, error) {
	value = bytes.TrimPrefix(value, []byte("\ufeff"))
	if len(value) == 0 {
		return subscription.Request{}, errors.New("the record has no value")
	}
	var r reader
	if len(value) > MaxBytes {
		r.refuse(subscription.TooLarge, `the request has %d bytes, and the limit is %d: split the subscription, or use "*"`, len(value), MaxBytes)
		value = shrink(value)
	}
	outer, err := r.parse(value)
	if err != nil {
		return subscription.Request{}, err
	}
	if !utf8.Valid(value) {
		r.invalid("the request is not UTF-8: convert it")
	}

	ceType, eventID := header(headers, "ce_type"), header(headers, "ce_id")
	if outer["specversion"] != nil || strings.HasPrefix(strings.ToLower(header(headers, "content-type")), "application/cloudevents") {
		ceType, eventID, outer = r.structured(value, outer)
	}
	var request subscription.Request
	if isJob(outer) {
		request, err = r.job(outer)
	} else {
		request, err = r.request(r.kind(ceType), outer)
	}
	if len(eventID) <= subscription.MaxIDBytes && utf8.ValidString(eventID) {
		request.EventID = eventID
	}
	return fit(request), err
}

// DecodeBody reads the body of a create request that came without a CloudEvent, from a file for example.
func DecodeBody(body []byte) (subscription.Request, error) {
	return Decode([]Header{{Key: "ce_type", Value: []byte(eventType(subscription.Create, "Request"))}}, body)
}

func (r *reader) structured(value []byte, outer object) (ceType, eventID string, body object) {
	var e event.Event
	data := outer["data"]
	// Only 1.0 goes to the SDK, which panics on some malformed events of version 0.3.
	if r.text(outer["specversion"], "specversion") != event.CloudEventsVersionV1 || r.refusal != nil || e.UnmarshalJSON(value) != nil {
		r.invalid(`the value is not a structured CloudEvent: give it "specversion":"1.0", and attributes of the right types`)
	} else {
		data = e.Data()
	}
	if data == nil {
		body = outer // the id may be readable all the same
	} else {
		body = r.object(data, "data")
	}
	return r.text(outer["type"], "type"), r.text(outer["id"], "id"), body
}

func (r *reader) kind(ceType string) subscription.Kind {
	kind := kindOf(ceType)
	if ceType != eventType(kind, "Request") {
		r.invalid("ce_type is %.80q: set it to subscriptionCreateRequest, subscriptionDeleteRequest, "+
			"subscriptionModifyRequest or subscriptionResyncRequest", ceType)
	}
	return kind
}

// fit makes a request small enough to be passed on in one record. A request that is too large is refused, and then
// loses targets until it fits.
func fit(request subscription.Request) subscription.Request {
	if request.Refusal == nil {
		if storedSize(request) <= maxStoredBytes {
			return request
		}
		request.Refusal = subscription.Refuse(subscription.TooLarge, "with its characters escaped the request is past %d bytes: split the subscription", MaxBytes)
	}
	request.ID, request.Refusal.Detail, request.Job = clip(request.ID), clip(request.Refusal.Detail), nil
	request.Options, request.From, request.Partitions = subscription.Options{}, time.Time{}, nil
	for targets := request.Terms.Targets(); len(targets) > 0; targets = targets[:len(targets)/2] {
		request.Terms = subscription.Terms{{Targets: targets}}
		if storedSize(request) <= maxStoredBytes {
			return request
		}
	}
	request.Terms = nil
	return request
}

func storedSize(request subscription.Request) int {
	stored, _ := json.Marshal(request) // only strings, so it can't fail
	return len(stored)
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxEchoBytes)], "")
}

type wireRequest struct {
	ID          string                `json:"subscriptionId"`
	Predicates  []wirePredicate       `json:"predicates,omitempty"`
	SyncOnStart bool                  `json:"syncOnStart,omitempty"`
	OldValues   bool                  `json:"oldValues,omitempty"`
	Notices     bool                  `json:"notices,omitempty"`
	Heartbeat   subscription.Interval `json:"heartbeat,omitzero"`
	StopTime    time.Time             `json:"stopTime,omitzero"`
	Excluded    []string              `json:"excludedOperations,omitempty"`
	Targets     []string              `json:"targetFilter,omitzero"`
	Partitions  []int32               `json:"partitions,omitzero"`
	From        time.Time             `json:"from,omitzero"`
}

type wirePredicate struct {
	Targets []string   `json:"targetFilter"`
	Scope   *wireScope `json:"scopeFilter,omitempty"`
}

type wireScope struct {
	Datastore string   `json:"datastore,omitempty"`
	Filters   []string `json:"xpathFilter"`
}

func toWire(request subscription.Request) wireRequest {
	if request.Kind == subscription.Resync {
		body := wireRequest{ID: request.ID, Partitions: request.Partitions, From: request.From}
		if request.Terms != nil { // An empty list asks for no device, and no list for all.
			body.Targets = append([]string{}, request.Terms.Targets()...)
		}
		return body
	}
	o := request.Options
	body := wireRequest{
		ID: request.ID, SyncOnStart: o.SyncOnStart, OldValues: o.OldValues, Notices: o.Notices, Heartbeat: o.Heartbeat,
		StopTime: o.StopTime, Excluded: o.ExcludedOperations,
	}
	for _, p := range request.Terms {
		predicate := wirePredicate{Targets: p.Targets}
		if p.Datastore != "" || len(p.Filters) > 0 {
			predicate.Scope = &wireScope{p.Datastore, append([]string{}, p.Filters...)}
		}
		body.Predicates = append(body.Predicates, predicate)
	}
	return body
}

// Encode writes a request as a binary CloudEvent. Its ce_id is the request's EventID, or a new one.
func Encode(request subscription.Request) (headers []Header, value []byte, err error) {
	e := newEvent(eventType(request.Kind, "Request"), "cmrelay-cli")
	if request.EventID != "" {
		e.SetID(request.EventID)
	}
	return encode(e, toWire(request))
}

// EncodeBody is the inverse of DecodeBody.
func EncodeBody(request subscription.Request) ([]byte, error) {
	body, err := json.Marshal(toWire(request))
	if err != nil {
		return nil, fmt.Errorf("encode the subscription: %w", err)
	}
	return body, nil
}
