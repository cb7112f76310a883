package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

type object map[string]json.RawMessage

// reader reads a request's body member by member. It keeps the first fault and goes on, because the reply to a
// refused request still needs the id and all the targets.
type reader struct {
	refusal *subscription.Refusal
}

func (r *reader) refuse(reason subscription.Reason, format string, args ...any) {
	if r.refusal == nil {
		r.refusal = subscription.Refuse(reason, format, args...)
	}
}

func (r *reader) invalid(format string, args ...any) {
	r.refuse(subscription.InvalidRequest, format, args...)
}

func (r *reader) parse(value []byte) (object, error) {
	if err := json.Unmarshal(value, &struct{}{}); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("the request is not valid JSON: at byte %d: %w", syntax.Offset, err)
		}
		return nil, errors.New("the request is not a JSON object")
	}
	return r.object(value, "the request"), nil
}

func (r *reader) request(kind subscription.Kind, body object) (subscription.Request, error) {
	if body["data"] != nil && body["subscriptionId"] == nil {
		r.only(body, "the request", "data")
		body = r.object(body["data"], "data")
	}
	request := subscription.Request{Kind: kind}
	if absent(body["subscriptionId"]) || json.Unmarshal(body["subscriptionId"], &request.ID) != nil {
		return subscription.Request{}, errors.New("the request has no subscriptionId that is a string")
	}
	if kind == subscription.Resync {
		r.only(body, "the request", "subscriptionId", "targetFilter", "partitions", "from")
		request.Partitions = r.partitions(body["partitions"])
		if request.From = r.time(body["from"], "from"); !absent(body["targetFilter"]) {
			request.Terms = subscription.Terms{{Targets: r.texts(body["targetFilter"], "targetFilter")}}
		}
		return r.checked(request), nil
	}
	r.only(body, "the request", "subscriptionId", "predicates", "syncOnStart", "oldValues", "notices", "heartbeat", "stopTime", "excludedOperations")
	// ONAP's clients repeat the predicates in a delete, where they mean nothing.
	if kind.HasTerms() {
		request.Terms = r.terms(body["predicates"])
		request.Options = subscription.Options{
			SyncOnStart: r.flag(body["syncOnStart"], "syncOnStart"), OldValues: r.flag(body["oldValues"], "oldValues"),
			Notices: r.flag(body["notices"], "notices"), StopTime: r.time(body["stopTime"], "stopTime"),
			Heartbeat: r.interval(body["heartbeat"], "heartbeat"), ExcludedOperations: r.texts(body["excludedOperations"], "excludedOperations"),
		}
	}
	return r.checked(request), nil
}

func (r *reader) checked(request subscription.Request) subscription.Request {
	if request.Refusal = r.refusal; request.Refusal == nil {
		request.Refusal = request.Check()
	}
	return request
}

func (r *reader) terms(raw json.RawMessage) subscription.Terms {
	var predicates []json.RawMessage
	if !absent(raw) && json.Unmarshal(raw, &predicates) != nil {
		r.invalid("predicates must be an array of objects")
	}
	var terms subscription.Terms
	for i, raw := range predicates {
		at := fmt.Sprintf("predicates[%d]", i)
		predicate := r.object(raw, at)
		r.only(predicate, at, "targetFilter", "scopeFilter")
		scope := r.object(predicate["scopeFilter"], at+".scopeFilter")
		r.only(scope, at+".scopeFilter", "datastore", "xpathFilter")
		p := subscription.Predicate{
			Targets:   r.texts(predicate["targetFilter"], at+".targetFilter"),
			Datastore: r.text(scope["datastore"], at+".scopeFilter.datastore"),
			Filters:   r.texts(scope["xpathFilter"], at+".scopeFilter.xpathFilter"),
		}
		if len(p.Targets) == 0 {
			r.invalid(`%s.targetFilter has no targets: list cm-handle ids, or "*"`, at)
			continue
		}
		terms = append(terms, p)
	}
	return terms
}

// object reads a JSON object. It refuses a repeated member, which would silently drop a list of filters.
func (r *reader) object(raw json.RawMessage, at string) object {
	if absent(raw) {
		return nil
	}
	if jsontext.Value(raw).Kind() != '{' {
		r.invalid("%s must be an object", at)
		return nil
	}
	members, err := readMembers(raw, jsontext.AllowDuplicateNames(false))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		r.invalid("%s has the member %.80q twice: keep one", at, syntax.JSONPointer.LastToken())
		// The reply still needs the id and the targets, which may come after the repeat.
		members, err = readMembers(raw, jsontext.AllowDuplicateNames(true))
	}
	if err != nil {
		r.invalid("%s is not valid JSON", at)
	}
	return members
}

// readMembers returns an object's members, as far as they could be read. The duplicates option holds only for the
// object's own names, because some values are never looked into, such as the predicates of a delete.
func readMembers(raw json.RawMessage, duplicates jsontext.Options) (object, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), duplicates, jsontext.AllowInvalidUTF8(true))
	members := object{}
	if _, err := decoder.ReadToken(); err != nil {
		return members, err
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return members, err
		}
		name := token.String()
		var value jsontext.Value
		if err := jsonv2.UnmarshalDecode(decoder, &value, jsontext.AllowDuplicateNames(true)); err != nil {
			return members, err
		}
		members[name] = json.RawMessage(value)
	}
}

func (r *reader) only(members object, at string, known ...string) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(known, name) {
			r.invalid("%s has the unknown member %.80q: it may have only %s", at, name, strings.Join(known[:len(known)-1], ", ")+last(known))
			return
		}
	}
}

// last ends a list in a sentence.
func last(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return " and " + names[len(names)-1]
}

func (r *reader) text(raw json.RawMessage, at string) string {
	var text string
	if !absent(raw) && json.Unmarshal(raw, &text) != nil {
		r.invalid("%s must be a string", at)
	}
	return text
}

func (r *reader) flag(raw json.RawMessage, at string) (set bool) {
	if !absent(raw) && json.Unmarshal(raw, &set) != nil {
		r.invalid("%s must be true or false, without quotes", at)
	}
	return set
}

func (r *reader) time(raw json.RawMessage, at string) time.Time {
	if absent(raw) {
		return time.Time{}
	}
	// RFC 3339 allows a small "t" and "z". Times are stored in UTC, where the year must still have four digits.
	parsed, err := time.Parse(time.RFC3339, strings.ToUpper(r.text(raw, at)))
	if parsed = parsed.UTC(); err != nil || parsed.Year() < 1970 || parsed.Year() > 9999 {
		r.invalid("%s is %.80s: write a time from 1970 on in RFC 3339, as 2026-01-05T09:00:00Z", at, raw)
		return time.Time{}
	}
	return parsed
}

func (r *reader) interval(raw json.RawMessage, at string) (interval subscription.Interval) {
	if !absent(raw) && (json.Unmarshal(raw, &interval) != nil || interval == 0) {
		r.invalid(`%s is %.80s: write a time of at least a second with its unit, as "10s"`, at, raw)
	}
	return interval
}

func (r *reader) partitions(raw json.RawMessage) []int32 {
	if absent(raw) {
		return nil
	}
	var items []*int32 // A null would otherwise be read as 0.
	if json.Unmarshal(raw, &items) != nil || slices.Contains(items, nil) {
		r.invalid("partitions must be an array of whole numbers, as [0, 3]")
		return nil
	}
	numbers := make([]int32, len(items))
	for i, item := range items {
		numbers[i] = *item
	}
	return numbers
}

func (r *reader) texts(raw json.RawMessage, at string) []string {
	var items []json.RawMessage
	if !absent(raw) && json.Unmarshal(raw, &items) != nil {
		r.invalid("%s must be an array of strings", at)
	}
	var texts []string
	for i, item := range items {
		var text string
		if absent(item) || json.Unmarshal(item, &text) != nil {
			r.invalid("%s[%d] must be a string", at, i)
			continue
		}
		texts = append(texts, text)
	}
	return texts
}

// absent counts null as left out, since Jackson writes null for a field that isn't set.
func absent(raw json.RawMessage) bool {
	return raw == nil || string(raw) == "null"
}
