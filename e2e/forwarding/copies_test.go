package forwarding

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestCopiesKeepKeyHeadersBytesAndPartition(t *testing.T) {
	suite.InBothModes(t, nil, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.CreateTopics(7, d.Topic("A"), d.Prefix+"reference")
		d.Start()
		// Both match every event, and the client still gets one copy.
		d.Subscribe("A-1", []string{"*"}, "/p")
		d.Subscribe("A-2", steps.Numbered("CH-", 50), "/p/c1", "/q")

		var events, reference []*kgo.Record
		for _, handle := range steps.Numbered("CH-", 50) {
			e := harness.Event(handle, 1, " \n"+harness.Edit("update", "/p/c1", `{ "z":1.50e+3, "a" : "\u00e9\/é", "n":12345678901234567890 }`))
			e.Headers = append(e.Headers, harness.Headers("trace", "2", "Trace", "\xff\x00", "trace", "1", "empty", "")...)
			e.Headers = append(e.Headers, kgo.RecordHeader{Key: "null"})
			events = append(events, e)
			reference = append(reference, &kgo.Record{Topic: d.Prefix + "reference", Key: e.Key})
		}
		d.Publish(slices.Concat(events, reference)...)
		d.Drain()

		copies := d.Read(d.Topic("A"))
		steps.WantRecords(t, "A", copies, events) // they share one ce_id, and none is dropped for it
		steps.WantRecords(t, "the common topic", d.Read(d.Common), events)
		for _, c := range copies {
			i := slices.IndexFunc(reference, func(r *kgo.Record) bool { return bytes.Equal(r.Key, c.Key) })
			if c.Partition != reference[i].Partition {
				t.Errorf("%s is on partition %d, want %d", c.Key, c.Partition, reference[i].Partition)
			}
		}
	})
}

func TestEveryEnvelopeIsCutInPlace(t *testing.T) {
	const (
		patch    = `{"id":7,"datastore-changes":{"yang-patch":{"edit":[%s],"patch-id":"p"}}}`
		update   = `"ietf-yang-push:push-change-update":` + patch
		attached = `{"specversion":"1.0","id":"1","source":"DMI","type":"` + harness.EventType + `","datacontenttype":"application/json",`
	)
	binary := harness.Event("", 1).Headers
	structured := harness.Headers("Content-Type", "application/cloudevents+json")
	plain := func(format string) func(string) string {
		return func(edits string) string { return fmt.Sprintf(format, edits) }
	}
	forms := map[string]struct {
		headers []kgo.RecordHeader
		wrap    func(edits string) string
	}{
		"onap":         {binary, func(edits string) string { return harness.Body(edits) }},
		"bare":         {binary, plain(`{"push-change-update":` + patch + `}`)},
		"upper-case":   {harness.Headers("CE_SpecVersion", "1.0", "CE_ID", "1", "CE_Source", "DMI", "CE_Type", "t"), plain(`{` + update + `}`)},
		"restconf":     {binary, plain(`{"ietf-restconf:notification":{"eventTime":"2026-01-01T00:00:00Z",` + update + `}}`)},
		"notification": {binary, plain("{\n \"ietf-notification:notification\" : {" + update + ",\"eventTime\":\"2026-01-01T00:00:00Z\"}\n}")},
		"envelope":     {binary, plain(`{"ietf-yp-notification:envelope":{"hostname":"h","contents":{` + update + `}}}`)},
		"structured":   {structured, plain(attached + `"data":{"data":{` + update + `}},"extension":"kept"}`)},
		"base64": {structured, func(edits string) string {
			return attached + `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(harness.Body(edits))) + `"}`
		}},
	}
	mine, theirs := harness.Change("/mine/x"), harness.Change("/theirs/x")

	d := suite.Deploy(t, "A", "B")
	d.Start()
	d.Subscribe("A-1", []string{"*"}, "/mine")
	d.Subscribe("B-1", []string{"*"})
	var whole, cut []*kgo.Record
	for name, form := range forms {
		whole = append(whole, &kgo.Record{Key: []byte(name), Headers: form.headers, Value: []byte(form.wrap(theirs + "," + mine + "," + theirs))})
		cut = append(cut, &kgo.Record{Key: []byte(name), Headers: form.headers, Value: []byte(form.wrap(mine))})
	}
	d.Publish(whole...)
	d.Drain()

	steps.WantRecords(t, "B", d.Read(d.Topic("B")), whole)
	copies := d.Read(d.Topic("A"))
	steps.WantRecords(t, "A", copies, cut)
	for _, c := range copies {
		if data := steps.CloudEvent(t, c).Data(); !json.Valid(data) || !bytes.Contains(data, []byte("/mine/x")) {
			t.Errorf("%s: the SDK reads the data %s", c.Key, data)
		}
	}
}

func TestValuesAreCutDownToTheSubscribedBranches(t *testing.T) {
	const (
		whole = `{"site":{"owner":"secret","cell":[{"code":"4","pci":1.50,"power":9},{"code":"5","pci":2,"power":8}]}}`
		cut   = `{"site":{"cell":[{"code":"4","pci":1.50}]}}`
	)
	quoted := func(value string) string { return `"` + strings.ReplaceAll(value, `"`, `\"`) + `"` }
	cases := []struct{ edit, want string }{
		{harness.Edit("merge", "/site", whole), harness.Edit("merge", "/site", cut)},
		{harness.Edit("update", "/site", quoted(whole)), harness.Edit("update", "/site", quoted(cut))},
		{harness.Edit("update", "/site/cell=4/pci", "7"), harness.Edit("update", "/site/cell=4/pci", "7")},
		{harness.Edit("DELETE", "/site", ""), harness.Edit("DELETE", "/site", "")},
		{harness.Edit("update", "/site/cell=5/pci", "7"), ""},
		{harness.Edit("merge", "/site", `{"site":{"owner":"secret"}}`), ""},
		{harness.Edit("merge", "/site", `"{cut off secret"`), ""},
	}

	d := suite.Deploy(t, "A")
	d.Start("--list-keys=cell=code")
	d.Subscribe("A-1", []string{"CH-1"}, "/site/cell[@code='4']/pci")
	var want []*kgo.Record
	for id, c := range cases {
		d.Publish(harness.Event("CH-1", id, c.edit))
		if c.want != "" {
			want = append(want, harness.Event("CH-1", id, c.want))
		}
	}
	d.Drain()
	steps.WantRecords(t, "A", d.Read(d.Topic("A")), want)
}

func TestAbortedInputIsNotForwarded(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		steps.Transact(t, d, d.Source, kgo.TryAbort, harness.Event("CH-1", 1, harness.Change("/p")))
		steps.Transact(t, d, d.Source, kgo.TryCommit, harness.Event("CH-1", 2, harness.Change("/p")))
		d.Publish(harness.Event("CH-1", 3, harness.Change("/p")))
		d.Drain()
		steps.WantIDs(t, "A", d.Read(d.Topic("A")), 2, 3)
		steps.WantIDs(t, "the common topic", d.Read(d.Common), 2, 3)
	})
}
