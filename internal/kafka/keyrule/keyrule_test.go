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

func TestFindInUnusualJSON(t *testing.T) {
	rule, err := Parse("json:a.1.id")
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{
		`{"a":[0,{"id":"x"`:                               "x",
		`{"a":[0,{"id":7,oops}]}`:                         "7",
		`{"a":[0,{"id":"x`:                                "",
		"\ufeff" + `{"a":[0,{"id":"x"}]}`:                 "x",
		`{"\u0061":{"1":{"id":"x","id":"y"}}}`:            "x",
		`{"a":[],"a":[[1,2],{"id":"x"}]}`:                 "x",
		`{"a":[{"id":"x"}],"b":[0,{"id":"y"}]}`:           "",
		`{"a":[0,{"b":{"id":"x"},"id":null}]}`:            "",
		`{"a":[0,{"id":"\t` + "\xff" + `\ud83d\ude00"}]}`: "\t\xff😀",
		``: "",
	} {
		if got := string(rule.Find(&kafka.Record{Value: []byte(value)})); got != want {
			t.Errorf("%s: found %q, want %q", value, got, want)
		}
	}
}
