package codec

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
)

func TestDecodeAnswer(t *testing.T) {
	const created, accepted = "subscriptionCreateResponse", `{"data":{"statusCode":"1","statusMessage":"ACCEPTED"}}`
	ours := fmt.Sprintf("%08x-0000-4000-8000-000000000000", crc32.ChecksumIEEE([]byte("A#1#dmi")))
	for _, c := range []struct{ key, ceType, correlation, value, want string }{
		{ours, created, "A#1#dmi", accepted, "A#1#dmi false true " + ours},
		{ours, created, "A-1#dmi", accepted, "A-1#dmi false true "},
		{"", "subscriptionDeleteResponse", "A-1#dmi", `{"data":{"statusCode":"104"}}`, "A-1#dmi true false "},
		{"", created, "A-1#dmi", `{"statusCode":1}`, "A-1#dmi false true "},
		{"", "", "", `{"type":"` + created + `","correlationid":"A-1#dmi","data":` + accepted + `}`, "A-1#dmi false true "},
		{"", "subscriptionCreateRequest", "A-1#dmi", accepted, `its ce_type "subscriptionCreateRequest" is not an answer's`},
		{"", created, "A-1", accepted, `its ce_correlationid "A-1" is not a request's`},
		{"", created, "A-1#dmi", `{"data":{"statusCode":null}}`, "it has no statusCode"},
		{"", created, "A-1#dmi", "", "its value is not an answer in JSON"},
	} {
		record := &kafka.Record{Key: []byte(c.key), Value: []byte(c.value)}
		if c.ceType != "" {
			record.Headers = []kafka.Header{{Key: "ce_type", Value: []byte(c.ceType)}, {Key: "ce_correlationid", Value: []byte(c.correlation)}}
		}
		answer, _, err := DecodeAnswer(record)
		got := fmt.Sprintf("%s %t %t %s", answer.Correlation, answer.Stop, answer.Accepted, answer.Request)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.value, got, c.want)
		}
	}
}

func TestPredicatesAskForNoPairTooMany(t *testing.T) {
	var rows []plugins.Row
	for _, f := range [][3]string{{"1", "r", "/a"}, {"1", "r", "/b"}, {"2", "r", "/a"}, {"2", "o", "/b"}, {"3", "r", "/a"}, {"3", "r", "/b"}} {
		rows = append(rows, plugins.Row{Flow: plugins.Flow{Handle: f[0], Datastore: f[1], Filter: f[2]}})
	}
	got, _ := json.Marshal(predicatesOf(rows))
	const want = `[{"targetFilter":["1","3"],"scopeFilter":{"datastore":"r","xpathFilter":["/a","/b"]}},` +
		`{"targetFilter":["2"],"scopeFilter":{"datastore":"r","xpathFilter":["/a"]}},{"targetFilter":["2"],"scopeFilter":{"datastore":"o","xpathFilter":["/b"]}}]`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}
