package subfile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoad(t *testing.T) {
	const a = `{"subscriptionId":"A-1","predicates":[{"targetFilter":["007","no"],"scopeFilter":{"xpathFilter":["\/p"]}}]}`
	const b = `{"data":{"subscriptionId":"B-1","predicates":[{"targetFilter":["007","no"]}]}}`
	for _, text := range []string{
		"[" + a + ",\n\t" + b + "]",
		"\ufeff" + a + "\r\n" + b,
		`{"subscriptions":[` + a + "," + b + "]}",
		"---\nsubscriptionId: A-1\npredicates:\n- targetFilter: [007, no]\n  scopeFilter: {xpathFilter: [/p]}\n---\n" + b + "\n---\n",
		"- {subscriptionId: A-1, predicates: [{targetFilter: &t [007, no], scopeFilter: {xpathFilter: [/p]}}]}\n- {subscriptionId: B-1, predicates: [{targetFilter: *t}]}",
	} {
		got, err := Load(file(t, text))
		if err != nil || len(got) != 2 || fmt.Sprint(got[0].ID, got[0].Terms, got[1].ID, got[1].Terms) != "A-1[{[007 no]  [/p]}]B-1[{[007 no]  []}]" {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"# nothing":                          "no subscription",
		a + a:                                "twice",
		"{\n// remark\n\"a\": 1,\n\"b\": {]": "line 2 is not valid JSON",
		"id: A-1":                            "subscriptionId",
		"&a [*a]":                            "aliases",
		"targetFilter: [*]":                  "quotes",
		"subscriptionId: A-1\npredicates: [{targetFilter: [a], xpathFilter: [/p]}]": `unknown member "xpathFilter"`,
	} {
		if _, err := Load(file(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %q", text, err, want)
		}
	}
}

func TestOptionsInAFile(t *testing.T) {
	const head = "subscriptionId: A-1\npredicates: [{targetFilter: [true, notices]}]\n"
	want := subscription.Options{SyncOnStart: true, OldValues: true, StopTime: time.Date(2031, 1, 5, 8, 0, 0, 0, time.UTC), ExcludedOperations: []string{"move"}}
	for _, text := range []string{
		head + "syncOnStart: true\noldValues: true\nnotices: false\nstopTime: 2031-01-05T09:00:00+01:00\nexcludedOperations: [move]",
		head + "syncOnStart: yes\noldValues: on\nnotices:\nstopTime: '2031-01-05T08:00:00Z'\nexcludedOperations:\n- move",
	} {
		got, err := Load(file(t, text))
		if err != nil || !reflect.DeepEqual(got[0].Options, want) || !slices.Equal(got[0].Terms.Targets(), []string{"true", "notices"}) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	if _, err := Load(file(t, head+"oldValues: true")); err == nil || !strings.Contains(err.Error(), "invalid-request: oldValues needs syncOnStart") {
		t.Errorf("got %v for old values without snapshots", err)
	}
	if _, err := Load(file(t, head+"notices: perhaps")); err == nil || !strings.Contains(err.Error(), "true or false") {
		t.Errorf("got %v for a switch that is neither on nor off", err)
	}
}

func TestTargets(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("CH-1\r\n007\r\n")
	for _, text := range []string{
		"CH-1\n007", "\ufeff# lab, west\r\n\r\n CH-1 # first\r\n\"007\"\r\n", "CH-1\r007\r", utf16, "CH-1, 007\n", "CH-1,\n007,\n",
		`["CH-1","007"]`, "- CH-1\n- 007\n", "id\nCH-1\n007\n",
		"sep=;\nOur devices;;\nid;cmHandleId;site\n1;CH-1;a,b\n;;\n2;007;c\n",
		"site\tcm-handle\n\tCH-1\nRoom #4\t007\n",
	} {
		if got, err := Targets(file(t, text)); err != nil || !slices.Equal(got, []string{"CH-1", "007"}) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"\n": "no cm-handle", "CH-1,west\nCH-2,east\n": "line 1 has several columns", "CH-1\nCH-2 CH-3\n": "line 2",
		"id,name\n1,a\n": "more than one column", "CH-\xe9\n": "UTF-8", `[{"id":"a"}]`: "a list of cm-handle ids",
	} {
		if _, err := Targets(file(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error about %q", text, err, want)
		}
	}
}
