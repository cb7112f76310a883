package forwarding

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// yangCase has filters, an edit and the copy; or edits, a path and the cached node. All cases are model-labelled.
type yangCase struct {
	Name    string
	Filters []string
	Edit    json.RawMessage
	Edits   []json.RawMessage
	Get     string
	Expect  json.RawMessage
	Ordered bool
}

// canonicalJSON sorts members and, unless their order counts, the elements of arrays.
func canonicalJSON(t *testing.T, text []byte, ordered bool) string {
	t.Helper()
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	encode := func(v any) string { out, _ := json.Marshal(v); return string(out) }
	var sort func(any)
	sort = func(v any) {
		switch v := v.(type) {
		case map[string]any:
			for _, member := range v {
				sort(member)
			}
		case []any:
			for _, element := range v {
				sort(element)
			}
			slices.SortFunc(v, func(a, b any) int { return strings.Compare(encode(a), encode(b)) })
		}
	}
	if !ordered {
		sort(value)
	}
	return encode(value)
}

func TestTheYANGCases(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"with-schema.json", "without-schema.json", "more-with-schema.json", "more-without-schema.json"} {
		t.Run(file, func(t *testing.T) {
			var cases []yangCase
			harness.Check(t, json.Unmarshal([]byte(steps.RepositoryFile(t, "internal/yang/testdata/"+file)), &cases))
			names := steps.Numbered("c", len(cases)) // of each case's client and device
			d := suite.Deploy(t, names...)
			r := d.Start()
			// The schema would have a few of these refused, for a predicate on a leaf that is no key. Older ones are still served.
			for i, c := range cases {
				if c.Edit != nil {
					d.Subscribe(names[i]+"-1", names[i:i+1], c.Filters...)
				}
			}
			if strings.HasSuffix(file, "with-schema.json") {
				steps.MustRun(t, d, "schema", "add", steps.LabModules)
			}
			for i, c := range cases {
				if c.Edit != nil {
					c.Edits = append(c.Edits, c.Edit)
				} else {
					steps.SetDataSync(t, r, names[i], true)
				}
				for id, edit := range c.Edits {
					d.Publish(harness.Event(names[i], id, string(edit)))
				}
			}
			steps.DrainCache(t, d)
			for i, c := range cases {
				var got, want string
				if c.Edit != nil {
					for _, record := range d.Read(d.Topic(names[i])) {
						got += canonicalJSON(t, record.Value, true)
					}
					want = c.wantedCopy(t)
				} else {
					_, body, err := r.Get(harness.Context(t), steps.CachedPath(names[i], c.Get))
					harness.Check(t, err)
					got, want = canonicalJSON(t, []byte(body), c.Ordered), canonicalJSON(t, c.Expect, c.Ordered)
				}
				if got != want {
					t.Errorf("%s:\ngot  %s\nwant %s", c.Name, got, want)
				}
			}
			if letters := d.Read(d.DeadLetters()); len(letters) > 0 {
				t.Errorf("there is a dead letter: %s", letters[0].Headers)
			}
		})
	}
}

func (c yangCase) wantedCopy(t *testing.T) string {
	if string(c.Expect) == `"none"` {
		return ""
	}
	var edit map[string]json.RawMessage
	harness.Check(t, json.Unmarshal(c.Edit, &edit))
	if string(c.Expect) != `"whole"` {
		harness.Check(t, json.Unmarshal(c.Expect, &edit)) // It replaces the value.
	}
	text, err := json.Marshal(edit)
	harness.Check(t, err)
	return canonicalJSON(t, []byte(harness.Body(string(text))), true)
}

func TestASchemaCountsForTheNextEventOnEveryReplica(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	d.Start()
	d.Subscribe("A-1", []string{"*"}, "/site/unit/cell[index='04']")
	var want []int
	for round := range 6 {
		// Only the schema says that 04 is 4.
		if round%2 == 0 {
			steps.MustRun(t, d, "schema", "add", steps.LabModules)
			want = append(want, steps.IDRange(20*round, 20*round+20)...)
		} else {
			steps.MustRun(t, d, "schema", "delete", "default")
		}
		var events []*kgo.Record
		for _, id := range steps.IDRange(20*round, 20*round+20) {
			events = append(events, harness.Event(fmt.Sprint("CH-", id), id, harness.Edit("delete", "/lab:site/unit=u/cell=4", "")))
		}
		d.Publish(events...)
		d.Drain()
	}
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), want...)
}

func TestSchemaCommands(t *testing.T) {
	d := suite.Deploy(t, "A")
	dir := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "broken.yang"), []byte("module broken {\n namespace \"urn:b\"; prefix b;\n import absent { prefix a; }\n}"), 0o600))
	run := func(code int, want string, args ...string) {
		t.Helper()
		event := harness.Body(harness.Edit("delete", "/lab:site/unit=u", ""))
		if err := steps.ResultSays(d.Run(event, args...), code, want); err != nil {
			t.Errorf("%q: %v", args, err)
		}
	}
	// No replica has run yet.
	run(0, "[]", "schema", "list", "-o", "json")
	run(2, "broken.yang:3", "schema", "add", dir)
	run(0, "added the schema lab-1: 3 modules", "schema", "add", steps.LabModules, "--tag", "lab-1")
	run(3, `no schema with the tag "default"`, "schema", "show")
	run(0, "leaf /lab:site/lab-extra:mtu", "schema", "show", "lab-1")
	run(0, "list /lab:site/route [kind name]", "schema", "show", "lab-1", "/site", "--depth", "1")
	run(0, `"path":"/lab:site/filter/rule","kind":"list","keys":["name"],"userOrdered":true`, "schema", "show", "lab-1", "-o", "json")
	run(3, `no node "nothing"`, "schema", "show", "lab-1", "/site/nothing")
	run(3, "no schema", "schema", "delete", "lab-2")

	d.Start()
	d.Subscribe("A-1", []string{"CH-1"}, "//cell/pci")
	run(0, "A A-1 1 none", "explain", "CH-1") // Only the default schema is a device's.
	run(0, "this rests on a guess", "explain", "CH-1")
	run(0, `"guess":true`, "explain", "CH-1", "-o", "json")
	run(0, "A A-1 1 whole", "explain", "CH-1", "--yang", steps.LabModules)
	run(0, "added the schema default", "schema", "add", steps.LabModules)
	run(0, "A A-1 1 whole", "explain", "CH-1")
	run(0, `A-2 has a warning: No node of the devices' schema matches the filter "/site/uint"`, "subscription", "create", "A-2", "-t", "CH-1", "--filter", "/site/uint", "--filter", "/site/unit")
	if reply := d.Ask("A-3", d.Create("A-3", []string{"CH-1"}, "/site/unit")); harness.Header(reply.Record, "ce_warning") != "" {
		t.Errorf("a good filter has the headers %s", reply.Record.Headers)
	}
	d.Publish(harness.Event("CH-1", 1, harness.Change("/lab:site/uint")))
	d.AwaitMetric(1, "cmrelay_unknown_node_edits_total")
	run(0, "deleted the schema lab-1", "schema", "delete", "lab-1")
	run(0, `[{"tag":"default"`, "schema", "list", "-o", "json")
}

func TestThePageMarksAGuess(t *testing.T) {
	d := suite.Deploy(t, "A")
	r := d.Start()
	d.Subscribe("A-1", []string{"CH-1"}, "//cell/pci")
	form := url.Values{"handle": {"CH-1"}, "event": {harness.Body(harness.Edit("delete", "/lab:site/unit=u", ""))}}
	check := func(guess bool) {
		t.Helper()
		_, page, err := r.Do(harness.Context(t), http.MethodPost, "/?"+form.Encode())
		harness.Check(t, err)
		if !strings.Contains(page, `id="verdicts"`) || strings.Contains(page, ">guess<") != guess || strings.Contains(page, "rests on a guess") != guess {
			t.Errorf("a guess should be %v in %s", guess, page)
		}
	}
	check(true)
	steps.MustRun(t, d, "schema", "add", steps.LabModules)
	d.Publish(harness.Event("CH-1", 1, harness.Change("/lab:site/owner")))
	d.Drain() // The forwarder has waited for the schema, so the page has it too.
	check(false)
}

func TestAPushUpdateIsCutAndCached(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	r := d.Start()
	d.Subscribe("A-1", []string{"CH-1"}, "/site/owner")
	d.Subscribe("B-1", []string{"CH-1"}, "/other")
	steps.SetDataSync(t, r, "CH-1", true)
	update := func(contents string) string {
		return `{"ietf-telemetry-message:message":{"payload":{"ietf-yp-notification:envelope":{"notification-contents":` +
			`{"ietf-yang-push:push-update":{"id":7,"datastore-contents":` + contents + `}}}}}}`
	}
	const all = `{"lab:site":{"owner":"w","mtu":1}}`
	d.Publish(&kgo.Record{Key: []byte("CH-1"), Value: []byte(update(all))},
		&kgo.Record{Key: []byte("CH-1"), Value: []byte(`{"push-change-update":{"datastore-changes":{"yang-patch":{"patch-id":"p"}}}}`)})
	steps.DrainCache(t, d)
	steps.WantValue(t, "A", steps.Only(t, d.Read(d.Topic("A"))), update(`{"lab:site":{"owner":"w"}}`))
	steps.WantCached(t, r, steps.CachedPath("CH-1", ""), http.StatusOK, all)
	if others := slices.Concat(d.Read(d.Topic("B")), d.Read(d.DeadLetters())); len(others) > 0 {
		t.Errorf("%s has %s", others[0].Topic, others[0].Value)
	}
}
