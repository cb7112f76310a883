package match

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// A rule is one subscription, one edit, and what the client gets. All cases here are model-labelled.
type rule struct {
	name, filter, operation, target, value string
	want                                   string // whole, none, noValue, or the cut value's exact text
	listKeys                               []string
	schema                                 *schema.Schema
	withheld, mismatches, unknown          int
}

const whole, none, noValue = "whole", "none", "no value"

func (r rule) check(t *testing.T, filters ...string) {
	event := eventOf(editOf(r.operation, r.target, r.value))
	want, ok := map[string]string{whole: event, none: "", noValue: eventOf(editOf(r.operation, r.target, ""))}[r.want]
	if !ok {
		want = eventOf(editOf(r.operation, r.target, r.want))
	}
	c := compilerWith(t, r.listKeys...)
	entry := entryOf(t, c, "A", filters...)
	var m Matcher
	if got := byClient(m.match(scanned(t, event), Device{Named: c.Route([]Entry{entry}), Schema: r.schema}))["A"]; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if m.Counts.Withheld != r.withheld || m.Counts.KeyMismatches != r.mismatches || m.Counts.UnknownNodes != r.unknown {
		t.Errorf("counted %+v, want %d withheld, %d mismatches and %d unknown", m.Counts, r.withheld, r.mismatches, r.unknown)
	}
	if got := byClient(m.match(scanned(t, event), Device{Any: mergedRoute(t, c, entry), Schema: r.schema}))["A"]; got != want {
		t.Errorf("in a merged index, got %s\nwant %s", got, want)
	}
}

func TestContractCases(t *testing.T) {
	checkCases(t, "testdata/matching.json", nil)
	checkCases(t, "../testdata/without-schema.json", nil)
	checkCases(t, "../testdata/with-schema.json", labSchema(t))
}

func checkCases(t *testing.T, name string, s *schema.Schema) {
	file, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, file); err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name    string
		Filters []string
		Edit    struct {
			Operation, Target string
			Value             json.RawMessage
		}
		Expect json.RawMessage
	}
	if err := json.Unmarshal(compact.Bytes(), &cases); err != nil || len(cases) == 0 {
		t.Fatal(len(cases), err)
	}
	for _, c := range cases {
		if c.Filters == nil {
			continue // It is the cache's.
		}
		r := rule{schema: s, operation: c.Edit.Operation, target: c.Edit.Target, value: string(c.Edit.Value)}
		var cut struct{ Value json.RawMessage }
		if json.Unmarshal(c.Expect, &r.want) != nil && json.Unmarshal(c.Expect, &cut) == nil {
			r.want = string(cut.Value)
		}
		if c.Name == "plain comma is two keys" {
			r.mismatches = 1
		}
		t.Run(c.Name, func(t *testing.T) { r.check(t, c.Filters...) })
	}
}
