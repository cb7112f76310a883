package keyrule

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

func TestFind(t *testing.T) {
	record := &kafka.Record{
		Key:     []byte("k"),
		Headers: []kafka.Header{{Key: "ce_id", Value: []byte("first")}, {Key: "CE_ID", Value: []byte("last")}},
		Value:   []byte(`{"data":{"ne":"CH\u002d1","n":12.0,"a.b":[{"x*":"deep"}],"xy":"no","o":{}}}`),
	}
	for text, want := range map[string]string{
		"key": "k", "header:ce_id": "last", "header:other": "",
		"json:data.ne": "CH-1", "json:$.data.ne": "CH-1", "json:data.n": "12.0", "json:/data/a.b/0/x*": "deep",
		"json:data.o": "", "json:data.x*": "", "json:data.none": "",
	} {
		rule, err := Parse(text)
		if got := string(rule.Find(record)); err != nil || got != want || rule.String() != text {
			t.Errorf("%s finds %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"", "header:", "json:", "json:a..b", "value"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
