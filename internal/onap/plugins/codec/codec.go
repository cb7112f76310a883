// Package codec writes requests to DMI plugins and reads their answers, as the CloudEvents that NCMP exchanges with them.
package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// maxCorrelationBytes is far above a subscription's id and a plugin's name.
const maxCorrelationBytes = 128 << 10

// requestBody has the members of both formats. A plugin drops a request that has the other format's.
type requestBody struct {
	Handles    []handle    `json:"cmHandles"`
	Predicates []predicate `json:"predicates,omitempty"`
	Job        *job        `json:"productionJobDefinition,omitempty"`
}

type handle struct {
	ID      string               `json:"cmhandleId"`
	Private inventory.Properties `json:"privateProperties"`
}

type predicate struct {
	Targets []string `json:"targetFilter"`
	Scope   struct {
		Datastore string   `json:"datastore"`
		Filters   []string `json:"xpathFilter"`
	} `json:"scopeFilter"`
}

type job struct {
	Target struct {
		Selectors string `json:"dataNodeSelector"`
	} `json:"targetSelector"`
	DataSelector json.RawMessage `json:"dataSelector"`
}

func eventType(stop bool, leg string) string {
	if stop {
		return "subscriptionDelete" + leg
	}
	return "subscriptionCreate" + leg
}

// EncodeRequest gives a request's record, without a topic.
func EncodeRequest(format plugins.Format, request plugins.Request, now time.Time) (*kafka.Record, error) {
	var body requestBody
	for _, id := range slices.Sorted(maps.Keys(request.Private)) {
		body.Handles = append(body.Handles, handle{id, request.Private[id]})
	}
	if format == plugins.Predicates {
		body.Predicates = predicatesOf(request.Rows)
	} else {
		body.Job = jobOf(request)
	}
	var value bytes.Buffer
	encoder := json.NewEncoder(&value)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(map[string]requestBody{"data": body}); err != nil {
		return nil, fmt.Errorf("encode a request to the plugin %s: %w", request.Plugin, err)
	}
	record := &kafka.Record{Key: []byte(request.Subscription), Value: bytes.TrimSpace(value.Bytes())}
	for _, header := range [...][2]string{
		{"ce_specversion", "1.0"}, {"ce_id", request.ID}, {"ce_source", "NCMP"}, {"ce_type", eventType(request.Stop, "Request")},
		{"ce_dataschema", "urn:cps:org.onap.ncmp.events.subscription:1.0.0"},
		{"ce_time", now.UTC().Format("2006-01-02T15:04:05.000Z")}, {"ce_correlationid", request.Correlation()},
	} {
		record.Headers = append(record.Headers, kafka.Header{Key: header[0], Value: []byte(header[1])})
	}
	return record, nil
}

func jobOf(request plugins.Request) *job {
	j := &job{DataSelector: json.RawMessage("{}")}
	if !request.Stop {
		j.DataSelector = json.RawMessage(cmp.Or(request.Rows[0].DataSelector, plugins.EveryNotification))
	}
	var selectors []string
	for _, row := range request.Rows {
		selectors = append(selectors, row.Filter)
	}
	slices.Sort(selectors)
	j.Target.Selectors = strings.Join(slices.Compact(selectors), "\n")
	return j
}

// predicatesOf puts devices in one predicate only if they have the same filters, since each target gets each filter.
func predicatesOf(rows []plugins.Row) (predicates []predicate) {
	type device struct{ handle, datastore string }
	var order []device
	filters := map[device][]string{}
	for _, row := range rows {
		d := device{row.Handle, cmp.Or(row.Datastore, subscription.Operational)}
		if filters[d] == nil {
			order = append(order, d)
		}
		filters[d] = append(filters[d], row.Filter)
	}
	indexes := map[string]int{}
	for _, d := range order {
		scope := fmt.Sprintf("%q%q", d.datastore, filters[d])
		if _, found := indexes[scope]; !found {
			var p predicate
			p.Scope.Datastore, p.Scope.Filters = d.datastore, filters[d]
			indexes[scope], predicates = len(predicates), append(predicates, p)
		}
		p := &predicates[indexes[scope]]
		p.Targets = append(p.Targets, d.handle)
	}
	return predicates
}

type status struct {
	Code    json.RawMessage `json:"statusCode"`
	Message string          `json:"statusMessage"`
}

// DecodeAnswer reads an answer in binary or structured mode, and gives the plugin's own words with it.
func DecodeAnswer(record *kafka.Record) (answer plugins.Answer, message string, err error) {
	var event struct {
		Type        string `json:"type"`
		Correlation string `json:"correlationid"`
		status
		Data struct {
			status
			Data status `json:"data"` // A structured event has ONAP's wrapper inside its own.
		} `json:"data"`
	}
	if json.Unmarshal(bytes.TrimPrefix(record.Value, []byte("\ufeff")), &event) != nil {
		return answer, "", errors.New("its value is not an answer in JSON")
	}
	for _, header := range record.Headers {
		switch strings.ToLower(header.Key) {
		case "ce_type":
			event.Type = string(header.Value)
		case "ce_correlationid":
			event.Correlation = string(header.Value)
		}
	}
	statuses := []status{event.Data.status, event.Data.Data, event.status}
	i := slices.IndexFunc(statuses, func(s status) bool { return s.Code != nil && string(s.Code) != "null" })
	switch {
	case event.Type != eventType(false, "Response") && event.Type != eventType(true, "Response"):
		return answer, "", fmt.Errorf("its ce_type %.80q is not an answer's", event.Type)
	case !strings.Contains(event.Correlation, "#") || len(event.Correlation) > maxCorrelationBytes:
		return answer, "", fmt.Errorf("its ce_correlationid %.80q is not a request's", event.Correlation)
	case i < 0:
		return answer, "", errors.New("it has no statusCode")
	}
	answer = plugins.Answer{
		Correlation: event.Correlation, Stop: event.Type == eventType(true, "Response"),
		Accepted: strings.Trim(string(statuses[i].Code), `"`) == "1", Written: record.Timestamp.UnixMilli(),
	}
	// ONAP's plugin has the request's event id as its key. Any other key says nothing.
	if key := string(record.Key); plugins.IsEventID(key, event.Correlation) {
		answer.Request = key
	}
	return answer, fmt.Sprintf("%.200s", statuses[i].Message), nil
}
