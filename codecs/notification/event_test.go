package notification

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

const (
	first  = `{"edit-id":"1","operation":"delete","target":"/secret"}`
	second = `{"value":{"a":"é"},"t\u0061rget":"\/p[k=\"1\"]", "operation":"MERGE"}`
)

func patchOf(edits string) string {
	return `{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":"p","edit":[` + edits + `]}}}`
}

func plain(edits string) string { return `{"push-change-update":` + patchOf(edits) + `}` }

func structured(member string) string {
	return `{"specversion":"1.0","id":"1","source":"dmi","type":"avc","datacontenttype":"application/json",` + member + `,"ext":"x"}`
}

func encoded(body string) string {
	return structured(`"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(body)) + `"`)
}

// bodies are the envelopes around an edit list.
var bodies = map[string]func(edits string) string{
	"plain": plain,
	"data":  func(e string) string { return `{"data":` + plain(e) + `}` },
	"restconf": func(e string) string {
		return `{"ietf-restconf:notification":{"eventTime":"t","ietf-yang-push:push-change-update":` + patchOf(e) + `}}`
	},
	"notification in data": func(e string) string { return `{"data":{"ietf-notification:notification":` + plain(e) + `}}` },
	"envelope": func(e string) string {
		return `{"ietf-yp-notification:envelope":{"contents":` + plain(e) + `,"hostname":"h"}}`
	},
	"telemetry message": func(e string) string {
		return `{"ietf-telemetry-message:message":{"payload":{"ietf-yp-notification:envelope":{"notification-contents":` + plain(e) + `}}}}`
	},
	"another message": func(e string) string { return `{"message":{"payload":{}},"data":` + plain(e) + `}` },
	"spaces, escapes and decoys": func(e string) string {
		return "\r\n{ \"edit\" : [ 1 ] , \"data\" : null, \"push\\u002dchange-update\" :\t{\"datastore-changes\":{\"yang-patch\":{ \"\\u0065dit\" : [\n" +
			e + "\n] , \"patch-id\":\"\xff\"} } , \"id\" : { } } }\n"
	},
}

func TestEveryEnvelopeIsReadAndCutInPlace(t *testing.T) {
	var e Event
	for name, body := range bodies {
		for mode, record := range map[string]func(string) string{
			"binary":      func(body string) string { return body },
			"structured":  func(body string) string { return structured(`"data":` + body) },
			"data_base64": encoded,
		} {
			t.Run(name+", "+mode, func(t *testing.T) {
				if err := e.Scan([]byte(record(body(first + " , " + second)))); err != nil {
					t.Fatal(err)
				}
				edits := e.Edits()
				if len(edits) != 2 || !edits[0].Deletes() || edits[1].Operation != "MERGE" || edits[1].Target != `/p[k="1"]` {
					t.Fatalf("the edits are %+v", edits)
				}
				cut := e.AppendWithout(nil, new(jsontree.Cutter).Drop(nil, e.Body(), jsontree.None, edits[0].Node))
				if want := record(body(second)); string(cut) != want {
					t.Fatalf("got  %s\nwant %s", cut, want)
				}
				if mode == "binary" {
					return
				}
				var event cloudevents.Event
				if err := json.Unmarshal(cut, &event); err != nil || event.Validate() != nil || !bytes.Contains(event.Data(), []byte("MERGE")) {
					t.Errorf("the SDK reads %v, %v", event, err)
				}
			})
		}
	}
}

func TestUnreadableRecordsSayWhy(t *testing.T) {
	good := plain(first)
	for _, c := range [][2]string{
		{"", "breaks off after 0 bytes"},
		{good[:40], "breaks off after 40 bytes"},
		{good + "x", `unexpected "x"`},
		{"\ufeff" + good, "not valid JSON"},
		{plain(`{"operation":"merge","target":"/p","value":01}`), "not valid JSON"},
		{plain(`{"operation":"merge","target":"/p","value":"\x"}`), "not valid JSON"},
		{plain(first + ","), "not valid JSON"},
		{"null", "not a JSON object"},
		{"[" + good + "]", "not a JSON object"},
		{`{"data":{"netconf-session-start":{}}}`, `no "push-change-update"`},
		{`{"push-update":{"datastore-contents-xml":"<a/>"}}`, `no "datastore-contents"`},
		{`{"push-update":{"datastore-contents":{}},` + good[1:], "ambiguous"},
		{`{"ietf-telemetry-message:message":{}}`, `no "payload"`},
		{`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":` + first + `}}}}`, `no "edit" array`},
		{`{"data":` + good + `,"data":` + good + `}`, "ambiguous"},
		{strings.Replace(good, `"edit":`, `"edit":[],"m:edit":`, 1), "ambiguous"},
		{`{"data":` + good + "," + encoded(good)[1:], "ambiguous"},
		{structured(`"data_base64":"!"`), "can't be decoded"},
		{encoded("{"), "content of data_base64 is not valid JSON"},
		{encoded(encoded(good)), "another data_base64"},
		{plain(first + ",7"), "edit 2 is not an object"},
		{plain(`{"operation":"merge"}`), `no string "target"`},
		{plain(`{"operation":"merge","target":null}`), `no string "target"`},
		{plain(`{"operation":1,"target":""}`), `no string "operation"`},
		{plain(`{"operation":"merge","target":"/a","t\u0061rget":"/b"}`), `"target" twice`},
		{plain(`{"operation":"merge","target":"/a","value":1,"ietf-yang-patch:value":2}`), `"value" twice`},
		{strings.Repeat("[", 1<<20), "limit of 256 levels"},
		{plain(strings.Repeat(`{"operation":"","target":""},`, maxEdits) + first), "limit of 100000 edits"},
	} {
		var e Event
		if err := e.Scan([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) || len(e.Edits()) > 0 {
			t.Errorf("%.200s: got %v and %d edits, want %q", c[0], err, len(e.Edits()), c[1])
		}
	}
	if err := new(Event).Scan(nil); err == nil || !strings.Contains(err.Error(), "is null") {
		t.Errorf("a null value: %v", err)
	}
}

func TestValues(t *testing.T) {
	var e Event
	for _, c := range [][2]string{
		{`{"a": 1}`, `{"a": 1}`}, {`"[\"\\u00e9\"] "`, `["\u00e9"]`}, {`7`, `7`},
		{`null`, "none"}, {`""`, "none"}, {`"null"`, "none"}, {`"{"`, "error"}, {`"up"`, "error"},
	} {
		// Twice, and more strings than an Event keeps trees for.
		edit := fmt.Sprintf(`{"operation":"merge","target":"","value":%s}`, c[0])
		if err := e.Scan([]byte(plain(strings.Repeat(edit+",", keptTrees) + edit))); err != nil {
			t.Fatal(err)
		}
		for i := range 2 * len(e.Edits()) {
			got := "none"
			if tree, n, err := e.Value(i / 2); err != nil {
				got = "error"
			} else if n != jsontree.None {
				got = tree.Raw(n)
			}
			if got != c[1] {
				t.Fatalf("the value %s is %s, want %s", c[0], got, c[1])
			}
		}
	}
}

func TestONAPSamples(t *testing.T) {
	for name, want := range map[string]int{"avc-event.json": 3, "yang-push.json": 1} {
		value, err := os.ReadFile("../../../shared/onap/samples/" + name)
		if err != nil {
			t.Skip("ONAP's samples are not beside the repository")
		}
		var e Event
		if err := e.Scan(value); err != nil || len(e.Edits()) != want {
			t.Errorf("%s has %d edits, %v; want %d", name, len(e.Edits()), err, want)
		}
	}
}

func TestNotificationsWithoutAnEditList(t *testing.T) {
	for value, want := range map[string]string{
		`{"push-change-update":{"datastore-changes":{"yang-patch":{"patch-id":"p"}}}}`: "",
		`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":null}}}}`:    "",
		`{"push-update":{"id":1}}`: "",
		encoded(`{"ietf-yang-push:push-update":{"id":1,"datastore-contents":{"m:a":{"b":1}}}}`): `merge / {"m:a":{"b":1}}`,
	} {
		var e Event
		var got string
		err := e.Scan([]byte(value))
		for i, edit := range e.Edits() {
			tree, n, _ := e.Value(i)
			got += fmt.Sprint(edit.Operation, " ", edit.Target, " ", tree.Raw(n))
		}
		if err != nil || got != want {
			t.Errorf("%s has the edits %q, %v; want %q", value, got, err, want)
		}
	}
}

func TestStateNotificationsHaveNoEdits(t *testing.T) {
	var e Event
	for name, incomplete := range map[string]bool{
		"subscription-terminated": true, "subscription-suspended": true, "subscription-started": false, "subscription-modified": false,
		"subscription-resumed": false, "subscription-completed": false, "replay-completed": false,
	} {
		err := e.Scan([]byte(`{"ietf-restconf:notification":{"eventTime":"t","ietf-subscribed-notifications:` + name + `":{"id":1}}}`))
		if err != nil || len(e.Edits()) > 0 || e.Incomplete() != incomplete {
			t.Errorf("%s: %v, %d edits, incomplete %t", name, err, len(e.Edits()), e.Incomplete())
		}
	}
}

func TestPatchesInValuesCannotSpellHugeTargets(t *testing.T) {
	inner := strings.Repeat(`{"operation":"delete","target":"/a"},`, 2000)
	var e Event
	err := e.Scan([]byte(plain(`{"operation":"patch","target":"/` + strings.Repeat("x", 10_000) + `","value":{"yang-patch":{"edit":[` + inner[:len(inner)-1] + `]}}}`)))
	e.OpenPatches(func(string) bool { return false })
	if _, _, fault := e.Value(0); err != nil || len(e.Edits()) != 1 || fault == nil || !strings.Contains(fault.Error(), "limit of 16 MiB") {
		t.Errorf("got %v, %d edits and %v", err, len(e.Edits()), fault)
	}
}
