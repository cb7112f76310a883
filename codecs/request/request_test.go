package request

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	createType = "subscriptionCreateRequest"
	bare       = `{"subscriptionId":"A-10","predicates":[{"targetFilter":["CH-1"],"scopeFilter":{"xpathFilter":["/p/c1"]}}]}`
	wrapped    = `{"data":` + bare + `}`
)

func headers(pairs ...string) (list []Header) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, Header{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return list
}

func withPredicate(predicate string) string {
	return `{"subscriptionId":"A-10","predicates":[` + predicate + `]}`
}

func list(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = `"` + fmt.Sprintf(format, i) + `"`
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestEveryFormGivesTheSameRequest(t *testing.T) {
	structured := `{"specversion":"1.0","source":"a","type":"` + createType + `",`
	want := subscription.Request{Kind: subscription.Create, ID: "A-10",
		Terms: subscription.Terms{{Targets: []string{"CH-1"}, Filters: []string{"/p/c1"}}}}
	for name, c := range map[string]struct {
		headers []Header
		value   string
	}{
		"only the type":      {headers("ce_type", createType), wrapped},
		"no wrapper":         {headers("CE_Type", createType), bare},
		"byte order mark":    {headers("ce_type", createType), "\ufeff" + wrapped + "\r\n"},
		"structured":         {headers("Content-Type", "application/cloudevents+json; charset=UTF-8"), structured + `"data":` + wrapped + `}`},
		"structured, no hdr": {nil, structured + `"data":` + bare + `}`},
		"base64":             {nil, structured + `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(wrapped)) + `"}`},
	} {
		if got, err := Decode(c.headers, []byte(c.value)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v (%+v), %v", name, got, got.Refusal, err)
		}
	}
}

func TestNoReadableID(t *testing.T) {
	for _, value := range []string{"", "null", "[]", "7", "{}", wrapped[:40], "\xff", `{"data":{"subscriptionId":10}}`, `{"data":null}`, `{"subscriptionId":null}`, `{"specversion":"1.0"}`} {
		if got, err := Decode(headers("ce_type", createType), []byte(value)); err == nil {
			t.Errorf("%q gave %+v", value, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	filters := func(f string) string {
		return withPredicate(`{"targetFilter":["1"],"scopeFilter":{"xpathFilter":` + f + `}}`)
	}
	targets := func(list string) string { return withPredicate(`{"targetFilter":` + list + `}`) }
	for _, c := range []struct {
		ceType, value string
		reason        subscription.Reason
		detail        string
		targets       int // at least
	}{
		{"", bare, subscription.InvalidRequest, "ce_type", 1},
		{"subscriptionCreateResponse", bare, subscription.InvalidRequest, "ce_type", 1},
		{"", `{"specversion":"9","data":` + bare + `}`, subscription.InvalidRequest, "specversion", 1},
		{createType, strings.Replace(bare, "A-10", "A", 1), subscription.InvalidID, "CLIENT:NAME", 1},
		{createType, strings.Replace(bare, "A-10", strings.Repeat("a", 1<<20)+"-1", 1), subscription.InvalidID, "shorten", 1},
		{createType, strings.Replace(bare, "10", strings.Repeat("1", 254), 1), subscription.TooLarge, "255", 1},
		{createType, `{"subscriptionId":"A-10"}`, subscription.InvalidRequest, "no targets", 0},
		{createType, `{"data":` + bare + `,"x":1}`, subscription.InvalidRequest, `"x"`, 1},
		{createType, targets(`[]`), subscription.InvalidRequest, "no targets", 0},
		{createType, targets(`"1"`), subscription.InvalidRequest, "array of strings", 0},
		{createType, targets(`["1",2,"3"]`), subscription.InvalidRequest, "targetFilter[1]", 2},
		{createType, targets(`["1",""]`), subscription.InvalidRequest, "empty", 1},
		{createType, targets("[\"\xff\"]"), subscription.InvalidRequest, "UTF-8", 1},
		{createType, targets(`["1"],"scopefilter":{}`), subscription.InvalidRequest, `"scopefilter"`, 1},
		{createType, targets(`["1"],"scopeFilter":{"datastore":"running"}`), subscription.InvalidRequest, subscription.Running, 1},
		{createType, filters(`[null]`), subscription.InvalidRequest, "xpathFilter[0]", 1},
		{createType, filters(`["/a"],"xpathFilter":[]`), subscription.InvalidRequest, "twice", 1},
		{createType, filters(`["/a[k='v"]`), subscription.InvalidFilter, "/a[k=", 1},
		{createType, filters(list("/f%d", 10_001)), subscription.TooLarge, "10000", 1},
		{createType, targets(list("%01025d", 1)), subscription.TooLarge, "1024", 1},
		{createType, targets(list("%d", 500_001)), subscription.TooLarge, "500000", 500_001},
		{createType, targets(list("%01000d", 9000)), subscription.TooLarge, "limit", 4500},
		{createType, targets(list(strings.Repeat("<", 1000)+"%d", 2000)), subscription.TooLarge, "escaped", 1000},
	} {
		got, err := Decode(headers("ce_type", c.ceType), []byte(c.value))
		if err != nil || got.Refusal == nil || got.Refusal.Reason != c.reason || !strings.Contains(got.Refusal.Detail, c.detail) {
			t.Errorf("%.120s: got %+v, %v; want %s about %s", c.value, got.Refusal, err, c.reason, c.detail)
		}
		if n := len(got.Terms.Targets()); n < c.targets {
			t.Errorf("%.120s: kept %d targets, want %d", c.value, n, c.targets)
		}
		if stored, _ := json.Marshal(got); len(stored) >= 15<<19 {
			t.Errorf("%.120s: takes %d bytes", c.value, len(stored))
		}
	}
}

func TestARepeatedMemberIsRefusedWithTheIDAndTargets(t *testing.T) {
	const predicates = `[{"targetFilter":["1"]},{"targetFilter":["2"]}]`
	for value, want := range map[string]string{
		`{"predicates":[],"predicates":` + predicates + `,"subscriptionId":"A-10"}`:                      `the request has the member "predicates" twice: keep one`,
		`{"data":{"a/b":1,"a\u002fb":1,"subscriptionId":"A-10","predicates":` + predicates + `}}`:        `data has the member "a/b" twice: keep one`,
		withPredicate(`{"scopeFilter":{},"scopeFilter":{},"targetFilter":["1"]},{"targetFilter":["2"]}`): `predicates[0] has the member "scopeFilter" twice: keep one`,
	} {
		got, err := DecodeBody([]byte(value))
		if err != nil || got.ID != "A-10" || len(got.Terms.Targets()) != 2 || got.Refusal == nil || got.Refusal.Detail != want {
			t.Errorf("%s: got %+v (%+v), %v; want %s", value, got, got.Refusal, err, want)
		}
	}
}

func TestADeleteIgnoresRepeatsInItsPredicates(t *testing.T) {
	got, err := Decode(headers("ce_type", "subscriptionDeleteRequest"), []byte(withPredicate(`{"a":1,"a":2}`)))
	if err != nil || got.Refusal != nil {
		t.Errorf("got %+v, %v", got.Refusal, err)
	}
}

func TestRequestRoundTrip(t *testing.T) {
	for _, want := range []subscription.Request{
		{Kind: subscription.Delete, ID: "A-10", EventID: "e1"},
		{Kind: subscription.Create, ID: "a:<b>", EventID: "e2", Terms: subscription.Terms{
			{Targets: []string{"*"}}, {Targets: []string{"1"}, Datastore: subscription.Running}, {Targets: []string{"2"}, Filters: []string{"/a"}}}},
	} {
		headers, value, err := Encode(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Decode(headers, value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestReplies(t *testing.T) {
	for _, c := range []struct {
		reply   subscription.Reply
		headers map[string]string
		value   string
	}{
		{subscription.Reply{Kind: subscription.Create, ID: "A-10", Targets: []string{"CH-1"}, EventID: "e1"},
			map[string]string{"ce_specversion": "1.0", "ce_type": "subscriptionCreateResponse", "ce_correlationid": "A-10", "ce_reason": "", "ce_dataschema": dataSchema},
			`{"data":{"subscriptionId":"A-10","acceptedTargets":["CH-1"],"rejectedTargets":[],"pendingTargets":[]}}`},
		{subscription.Reply{Kind: subscription.Delete, Targets: []string{"CH-1"}, Refusal: subscription.Refuse(subscription.InvalidID, "why")},
			map[string]string{"ce_type": "subscriptionDeleteResponse", "ce_reason": "invalid-id", "ce_reasondetail": "why"},
			`{"data":{"subscriptionId":"","acceptedTargets":[],"rejectedTargets":["CH-1"],"pendingTargets":[]}}`},
	} {
		headers, value, err := EncodeReply(c.reply)
		if err != nil || string(value) != c.value {
			t.Fatalf("got %s, %v; want %s", value, err, c.value)
		}
		for name, want := range c.headers {
			if got := header(headers, name); got != want {
				t.Errorf("%s = %q, want %q", name, got, want)
			}
		}
		if got, err := DecodeReply(headers, value); err != nil || !reflect.DeepEqual(got, c.reply) {
			t.Errorf("got %+v, %v; want %+v", got, err, c.reply)
		}
	}
}

func TestONAPSample(t *testing.T) {
	value, err := os.ReadFile("../../../shared/onap/samples/subscription-create.json")
	if err != nil {
		t.Skip("ONAP's samples are not here")
	}
	if got, err := DecodeBody(value); err != nil || got.Refusal != nil || len(got.Terms.Targets()) != 4 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(wrapped))
	f.Add([]byte(`{"specversion":"0.3","type":"` + createType + `","datacontentencoding":"base64","data":` + bare + `}`))
	f.Add([]byte(`{"datacontentencoding":1,"specversion":"0.3","data":` + bare + `}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		request, err := DecodeBody(value)
		if err != nil {
			return
		}
		reply := subscription.Reply{Kind: request.Kind, ID: request.ID, Refusal: request.Refusal, EventID: request.EventID}
		if _, _, err := EncodeReply(reply); err != nil {
			t.Errorf("no reply is possible: %v", err)
		}
	})
}

func TestAResyncMayNamePartitions(t *testing.T) {
	want := subscription.Request{Kind: subscription.Resync, ID: "A-10", EventID: "e1", Partitions: []int32{3, 0}}
	written, value, err := Encode(want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode(written, value); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s gives %+v, %v", value, got, err)
	}
	for members, detail := range map[string]string{
		`[]`: "is empty", `[-1]`: "numbered from 0", `[null]`: "whole numbers", `["1"]`: "whole numbers", `[1.5]`: "whole numbers",
		`[2147483648]`: "whole numbers", `1`: "whole numbers", `[1],"targetFilter":[]`: "can't go with",
		`[1],"from":"2026-01-05T09:00:00Z"`: "can't go with", `[0` + strings.Repeat(",1", 10_000) + `]`: "the limit is 10000",
	} {
		got, err := Decode(written, []byte(`{"subscriptionId":"A-10","partitions":`+members+`}`))
		if err != nil || got.Refusal == nil || !strings.Contains(got.Refusal.Detail, detail) || got.Partitions != nil {
			t.Errorf("%.40s gives %+v, %v; want %q", members, got.Refusal, err, detail)
		}
	}
}
