package match

import (
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func TestExplainGivesAReasonForEachEdit(t *testing.T) {
	cases := []struct {
		edit    string
		outcome Outcome
		reason  string
	}{
		{editOf("merge", "/p/c1/x", "1"), Whole, "at or below"},
		{editOf("merge", "/p", `{"c1":1}`), Whole, "all of the value"},
		{editOf("merge", "/p", `{"c1":1,"c2":2}`), CutValue, "cut down"},
		{editOf("replace", "/p", `{"c2":2}`), CutValue, "is gone"},
		{editOf("delete", "/p", ""), Whole, "is gone"},
		{editOf("delete", "/p", `"<x/>"`), WithoutValue, "not valid JSON"},
		{editOf("merge", "/p", `{"c2":2}`), Nothing, "no subscribed branch"},
		{editOf("update", "/p", `7`), Nothing, "neither an object nor an array"},
		{editOf("update", "/l/x", `{"x":7}`), Nothing, "without saying which entry"},
		{editOf("merge", "/l=1,2", `7`), Nothing, "--list-keys"},
		{editOf("merge", "/p/[", `7`), Nothing, "character 4"},
		{editOf("merge", "/q", `7`), Nothing, "outside its filters"},
	}
	var edits []string
	for _, c := range cases {
		edits = append(edits, c.edit)
	}
	x := explain(t, []byte(eventOf(edits...)), []Subscriber{
		{Subscription: "C-1", Client: "C", Elsewhere: true},
		{Subscription: "A-2", Client: "A", Filters: []string{"/l[k=1]"}},
		{Subscription: "A-1", Client: "A", Filters: []string{"/p/c1"}},
		{Subscription: "A-3", Client: "A", Elsewhere: true},
		{Subscription: "B-1", Client: "B"},
		{Subscription: "D-1", Client: "D", Filters: []string{"/z"}},
	})
	if len(x.Clients) != 4 || len(x.Edits) != len(cases) {
		t.Fatalf("%+v", x)
	}
	a, b, c, d := x.Clients[0], x.Clients[1], x.Clients[2], x.Clients[3]
	for i, want := range cases {
		if got := a.Edits[i]; got.Outcome != want.outcome || !strings.Contains(got.Reason, want.reason) {
			t.Errorf("%s: got %+v, want %s because %q", want.edit, got, want.outcome, want.reason)
		}
	}
	cut := eventOf(edits[0], edits[1], edits[1], editOf("replace", "/p", "{}"), edits[4], edits[4])
	if a.Outcome != CutValue || string(a.Copy) != cut || strings.Join(a.Subscriptions, " ") != "A-1 A-2" {
		t.Errorf("A gets %s, %s through %v", a.Outcome, a.Copy, a.Subscriptions)
	}
	if b.Outcome != Whole || b.Copy != nil || c.Outcome != Nothing || !strings.Contains(c.Reason, "cm-handle") || d.Outcome != Nothing {
		t.Errorf("the others get %+v", x.Clients[1:])
	}
}

func TestExplainAnUnreadableEvent(t *testing.T) {
	x := explain(t, []byte("{"), []Subscriber{{Subscription: "A-1", Client: "A"}})
	if !strings.Contains(x.Unreadable, "not valid JSON") || x.Clients[0].Outcome != Nothing {
		t.Errorf("%+v", x)
	}
}

func explain(t *testing.T, value []byte, subscribers []Subscriber) Explanation {
	compiler := NewCompiler(path.ListKeys{})
	var entries []Entry
	for _, s := range subscribers {
		scope, err := compiler.Scope(s.Filters)
		if err != nil {
			t.Fatal(err)
		}
		if !s.Elsewhere {
			entries = append(entries, Entry{Client: s.Client, Subscription: s.Subscription, Scope: scope})
		}
	}
	return Explain(Device{Named: compiler.Route(entries)}, value, subscribers)
}

func TestExplainSaysWhatIsGuessed(t *testing.T) {
	lab := labSchema(t)
	for _, c := range []struct{ filter, edit, guess string }{
		{"/site/unit=u", editOf("delete", "/site/unit=u", ""), ""},
		{"/site/owner", editOf("merge", "/site", `{"site":{"owner":"w","mtu":1}}`), ""},
		{"/site/unit[unitId=u]/cell | /site", editOf("delete", "/site/unit=u/cell", ""), ""},
		{"/site/unit[unitId=u]", editOf("delete", "/site/unit=u", ""), "keys"},
		{"/site/unit[unitId=u]", editOf("delete", "/site/unit=v", ""), "keys"},
		{"//cell=1", editOf("merge", "/site/unit=u", `{"cell":[{"index":1,"id":"2"}]}`), "keys"},
		{"//pci", editOf("merge", "/site/unit=u/cell", `[{"index":1,"pci":2}]`), "keys"},
		{"//cell/pci", editOf("merge", "/site/unit=u/cell=1", `{"cell":[{"id":"2","pci":2}]}`), "wrapped"},
		{"//pci", editOf("delete", "/site", ""), `"//"`},
	} {
		compiler := compilerWith(t)
		device := Device{Named: compiler.Route([]Entry{entryOf(t, compiler, "A", c.filter)})}
		verdict := func() EditVerdict {
			return Explain(device, []byte(eventOf(c.edit)), []Subscriber{{Subscription: "A-1", Client: "A"}}).Clients[0].Edits[0]
		}
		v := verdict()
		if _, words, said := strings.Cut(v.Reason, "guess"); said != v.Guess || said != (c.guess != "") || !strings.Contains(words, c.guess) {
			t.Errorf("%s on %s: got %+v, want a guess about %q", c.filter, c.edit, v, c.guess)
		}
		if device.Schema = lab; verdict().Guess {
			t.Errorf("%s on %s, with a schema: got %+v", c.filter, c.edit, verdict())
		}
	}
}
