package plugins

import (
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// The reconciler is tested together with the subscriptions and the inventory, in tables/wants_test.go.

func TestStoredFormats(t *testing.T) {
	row := Row{Flow{"ch-1", "dmi", "d", "/p/c1", true}, Asked, "A-1", "{}", 7, 1700000000000}
	golden.Check(t, "row.v1.json", row)
	golden.Check(t, "replies.v1.json", repliesRow{Owed: true})
	golden.Check(t, "input.v1.json", Input{&Answer{"A-1#dmi", true, "e1", true, 1700000000000}, "A-2"})

	const key = "ch-1#d4df241239e8ed72356c82ec"
	table := NewTable()
	if table.Set(key, &row); !table.has(row) {
		t.Errorf("the row is not read under its key, which is now %s", row.key())
	}
	table.Set("", nil)
	if table.Set(key, nil); len(table.Summaries()) > 0 {
		t.Errorf("a delete left %v", table.Summaries())
	}
}

func TestSpelling(t *testing.T) {
	const device, node = "/Net=W/Node=7", `/Net[id="W"]/Node[id="7"]`
	for _, c := range []struct {
		device, filter      string
		job                 bool
		dataJob, predicates string
	}{
		{device, "/", false, node, "/"},
		{device, "m:Fn=1/Cell", false, node + `/m:Fn[id="1"]/Cell`, "m:Fn=1/Cell"},
		{device, "//Cell", false, node + "//Cell", "//Cell"},
		{device, "/a | /b[k='x\"']", false, node + "/a " + node + `/b[k='x"']`, `/a | /b[k='x"']`},
		{device, "/Node=7/Fn", false, node + "/Fn", "/Node=7/Fn"},
		{device, "/Net=W/Node/Fn", false, node + "/Fn", "/Fn"},
		{device, "/Net=E/Node/Fn", false, "", ""},
		{device, `/Net[id="W"]`, true, node, "/"},
		{device, `/Net[id="W"]/Node/Fn`, true, node + "/Fn", "/Fn"},
		{device, node + `/Fn[contains(id,"x")]`, true, node + `/Fn[contains(id,"x")]`, node + `/Fn[contains(id,"x")]`},
		{"/Net=a%0Ab", "/Fn", false, "/Net=a%0Ab/Fn", "/Fn"},
		{"", "/p/c1", false, "/p/c1", "/p/c1"},
	} {
		for format, want := range map[Format]string{DataJob: c.dataJob, Predicates: c.predicates} {
			var got []string
			NewFilter(c.filter, c.job).Spell(format, fdn.Parse(c.device), func(filter string, _ bool) { got = append(got, filter) })
			if strings.Join(got, " ") != want {
				t.Errorf("%s on %s as %s is %q, want %q", c.filter, c.device, format, got, want)
			}
		}
	}
}

func TestPluginsSendWhatAConditionTests(t *testing.T) {
	for filter, want := range map[string]string{
		"a=1 / b[id=2][k=*]":                  "a=1 / b[id=2][k=*]",
		"//cell[id='4'][radio/power>1]":       "//cell[id='4']",
		"/a[x>1 or not(c/x<1)]/b[y='up']/pci": "/a/b/pci /a/b/y /a/c/x /a/x",
		"/p | /*[x>1]/q":                      "/*/q /*/x /p",
	} {
		if got := strings.Join(Widen(filter, nil), " "); got != want {
			t.Errorf("for %s they are asked for %s, want %s", filter, got, want)
		}
	}
	outline, err := modules.Parse("module m { namespace m; prefix m; list cell { key index; leaf index { type string; } leaf id { type string; } } }")
	in, schemaErr := schema.New(outline)
	if err != nil || schemaErr != nil {
		t.Fatal(err, schemaErr)
	}
	if got := Widen("/cell[id=1]", in); len(got) != 1 || got[0] != "/cell" {
		t.Errorf("where id is no key, they are asked for %s", got)
	}
}
