package difference

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func TestTheSpellingOfAnEdit(t *testing.T) {
	d := loaded(t, readModel(t, "testdata/plant"), `{"site":{"unit":[{"id":"a/b c","cell":[{"index":"04","pci":1}]}]}}`)
	got := d.change(t, filtered(t, "//pci"), editOf("merge", "p:site/unit[id='a/b c']/cell=4", `{"pci":42,"name":"n"}`))
	want := `[{"edit-id":"1","operation":"replace","target":"/plant:site/unit=a%2Fb%20c/cell=4/pci",` +
		`"path":["plant:site","unit",{"id":"a/b c"},"cell",{"index":"04"},"pci"],"value":{"pci":42},"old-value":{"pci":1}}]`
	if string(got) != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

// summary has each edit's operation, target and value.
func summary(record []byte) string {
	var lines []string
	edits, _ := decode(record).([]any)
	for _, one := range edits {
		edit := one.(object)
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s %s", edit["operation"], edit["target"], encode(edit["value"])), " null"))
	}
	return strings.Join(lines, "; ")
}

func TestEditsWithoutASchema(t *testing.T) {
	const cells = `{"cell":[{"id":1,"pci":5,"x":0},{"id":2,"pci":6}]}`
	for _, c := range []struct {
		name, data, filter string
		earlier            []string
		edit, want         string
	}{
		{name: "a guessed key", data: cells, edit: editOf("merge", "/cell=1/pci", "7"), want: `replace /cell=1/pci {"pci":7}`},
		{name: "the same value in another spelling", data: `{"a":"x"}`, edit: editOf("merge", "/a", `"\u0078"`)},
		{name: "a key changes", data: cells, filter: "//pci", edit: editOf("merge", "/cell=1/id", "3"),
			want: `create /cell=3 {"cell":[{"id":3,"pci":5}]}; delete /cell=1`},
		{name: "another entry has taken the key", data: cells, filter: "//pci", earlier: []string{editOf("merge", "/cell=1/id", "2")},
			edit: editOf("merge", "/cell=2/pci", "7"), want: `replace /cell {"cell":[{"id":2,"pci":5},{"id":2,"pci":7}]}`},
		{name: "a key appears", data: `{}`, earlier: []string{editOf("merge", "/cell=1/pci", "5")},
			edit: editOf("merge", "/cell=1", `{"id":1,"pci":6}`), want: `replace /cell=1/pci {"pci":6}; replace /cell=1/id {"id":1}`},
		{name: "a leaf happens to have the key's value", data: `{}`, edit: editOf("merge", "/cell=1/pci", "1"),
			want: `create /cell {"cell":[{"id":"1","pci":1}]}`},
		{name: "a key that a target named", data: `{}`, filter: "//pci", earlier: []string{editOf("merge", "/cell[index=1]/pci", "5")},
			edit: editOf("merge", "/cell[index=2]/pci", "6"), want: `create /cell=2 {"cell":[{"index":"2","pci":6}]}`},
		{name: "no keys, and a change outside the part", data: `{"log":[{"a":1,"b":1},{"a":2,"b":2}]}`, filter: "//a",
			edit: editOf("replace", "/log", `{"log":[{"a":2,"b":3},{"a":1,"b":4}]}`)},
		{name: "a predicate starts to hold", data: `{"cell":[{"id":1,"on":0,"radio":{"power":1}}]}`, filter: "/cell/id | /cell[on=1]/radio",
			edit: editOf("merge", "/cell=1/on", "1"), want: `create /cell=1/on {"on":1}; create /cell=1/radio {"radio":{"power":1}}`},
		{name: "a module appears", data: `{"site":{"a":1}}`, edit: editOf("merge", "/lab:site/a", "1"),
			want: `delete /site; create /lab:site {"lab:site":{"a":1}}`},
		{name: "an annotation", data: `{"a":1}`, edit: editOf("merge", "/", `{"a":1,"@a":{"o":2}}`), want: `create /@a {"@a":{"o":2}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, part := loaded(t, schema.Model{}, c.data), filtered(t, c.filter)
			d.change(t, part, c.earlier...)
			client, _ := d.synced(t, part, noLimit)
			got := d.change(t, part, c.edit)
			if summary(got) != c.want {
				t.Errorf("got %s\nwant %s", summary(got), c.want)
			}
			if got != nil {
				check(t, client.ApplyAll(got))
			}
		})
	}
}

func TestExcludedOperations(t *testing.T) {
	scopes := []Scope{{[]string{"//a"}, []string{"create", "update"}}, {[]string{"//b"}, []string{"REMOVE"}}}
	for event, want := range map[string]string{
		editOf("merge", "/old", `{"a":2,"b":2}`):  `replace /old/b {"b":2}`,
		editOf("merge", "/new", `{"a":2,"b":2}`):  `create /new {"new":{"b":2}}`,
		editOf("merge", "/new", `{"a":2}`):        ``,
		editOf("create", "/old/b", `2`):           `replace /old/b {"b":2}`,
		editOf("replace", "/old", `{"b":1}`):      `delete /old/a`,
		editOf("replace", "/old", `{"a":1}`):      ``,
		editOf("delete", "/old", ""):              `delete /old`,
		editOf("delete", "/other", ""):            ``,
		editOf("merge", "/other", `{"a":1}`):      ``,
		editOf("merge", "/old/in", `{"a":1}`):     ``,
		editOf("merge", "/other/in", `{"b":"x"}`): `create /other/in {"in":{"b":"x"}}`,
	} {
		d, part := loaded(t, schema.Model{}, `{"old":{"a":1,"b":1},"other":{"b":1}}`), newPart(t, scopes, nil)
		if client, _ := d.synced(t, part, noLimit); string(client.JSON()) != `{"old":{"a":1,"b":1},"other":{"b":1}}` {
			t.Errorf("the snapshot is %s", client.JSON())
		}
		if got := summary(d.change(t, part, event)); got != want {
			t.Errorf("%s gives %q, want %q", event, got, want)
		}
	}
}

func TestPartsThatHoldNothing(t *testing.T) {
	for name, part := range map[string]*Part{
		"an empty grant":                  newPart(t, []Scope{{}}, []string{}),
		"no scope":                        newPart(t, nil, nil),
		"a predicate on a leaf not shown": newPart(t, []Scope{{Filters: []string{"/cell[secret=1]"}}}, []string{"//pci"}),
	} {
		d := loaded(t, schema.Model{}, `{"a":1,"cell":[{"id":1,"secret":1,"pci":1}]}`)
		if _, records := d.synced(t, part, noLimit); !Empty(records) {
			t.Errorf("%s: the snapshot is %s", name, records)
		}
		if got := d.change(t, part, editOf("merge", "/cell=1/pci", "2"), editOf("delete", "/a", "")); got != nil {
			t.Errorf("%s: the edits are %s", name, got)
		}
	}
}

func TestBadInput(t *testing.T) {
	if _, err := NewPart(match.NewCompiler(schema.Model{}.ListKeys), []Scope{{}}, []string{"/a["}); err == nil {
		t.Error("a grant outside the grammar is taken")
	}
	d, part := loaded(t, schema.Model{}, `{"a":{"b":1}}`), filtered(t)
	after := tree.NewDraft(d, nil)
	after.Set("e/", []byte("another tree's"))
	if edits, err := Between(d, after, root, d.model, &d.searches).Edits(part, false, noLimit); edits != nil || err != nil {
		t.Errorf("a row outside the tree gives %s, %v", edits, err)
	}
	after.Set(root+"a/", []byte("junk"))
	if _, err := Between(d, after, root, d.model, &d.searches).Edits(part, false, noLimit); err == nil {
		t.Error("an unreadable row gives edits")
	}
	if _, err := Snapshot(after, root, d.model, part, noLimit); err == nil {
		t.Error("an unreadable row gives a snapshot")
	}
}

func repeat(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func plantOf(entries int) string {
	return `{"plant:site":{"unit":[` + repeat(entries, `{"id":"u%d","mode":"on"}`) + `],"rule":[` + repeat(entries, `{"name":"r%d","mode":"on"}`) + `]}}`
}

func TestAnEditReadsAsManyRowsOfALargeTreeAsOfASmallOne(t *testing.T) {
	events := []string{
		editOf("merge", "/site/unit=u5/mode", `"off"`), editOf("delete", "/site/unit=u5/mode", ""), editOf("merge", "/site/unit=u5/mode", `"on"`),
		editOf("create", "/site/rule=z", `{"mode":"on"}`), editOf("merge", "/site/rule=z/mode", `"off"`), editOf("delete", "/site/rule=r5", ""),
		editOf("delete", "/site/rule=z", ""),
	}
	named := []string{"/site/unit=u5/mode", "/site/rule[name=z]"}
	for _, model := range []schema.Model{readModel(t, "testdata/plant"), {}} {
		for name, part := range map[string]*Part{
			"all": filtered(t), "a leaf": filtered(t, "//mode"), "a predicate": filtered(t, "/site/unit[mode=on]", "/site/rule[mode=on]"),
			"a condition":   filtered(t, "/site/unit[mode!=off]", "/site/rule[not(mode=off)]/mode"),
			"named entries": filtered(t, named...), "a grant": newPart(t, []Scope{{}}, named),
		} {
			small, large := loaded(t, model, plantOf(10)), loaded(t, model, plantOf(500))
			for _, event := range events {
				small.change(t, part, event)
				if large.change(t, part, event); large.reads != small.reads {
					t.Errorf("%s: %s takes %d reads, and %d in a small tree", name, event, large.reads, small.reads)
				}
			}
		}
	}
}

func TestASnapshotReadsOnlyWhatItsFiltersCanTake(t *testing.T) {
	d := loaded(t, readModel(t, "testdata/plant"), plantOf(500))
	d.reads = 0
	client, _ := d.synced(t, filtered(t, "/site/unit=u7", "/site/owner"), noLimit)
	if got := string(client.JSON()); got != `{"plant:site":{"unit":[{"id":"u7","mode":"on"}]}}` || d.reads > 20 {
		t.Errorf("%d reads gave %s", d.reads, got)
	}
}

func TestEditsStopAtTheirLimit(t *testing.T) {
	d, part := loaded(t, schema.Model{}, plantOf(500)), filtered(t, "//mode")
	after, _ := d.draft(t, editOf("replace", "/", strings.ReplaceAll(plantOf(500), `"on"`, `"off"`)))
	difference := Between(d, after, root, d.model, &d.searches)
	d.reads = 0
	if _, err := difference.Edits(part, false, 1000); !errors.Is(err, ErrTooLarge) || d.reads > 50 {
		t.Errorf("%v, after %d reads", err, d.reads)
	}
	after, _ = d.draft(t, editOf("replace", "/", strings.ReplaceAll(plantOf(500), `"mode"`, `"other"`)))
	if edits, err := Between(d, after, root, d.model, &d.searches).Edits(part, false, 1000); summary(edits) != "delete /plant:site" {
		t.Errorf("many deletes that are one give %s, %v", edits, err)
	}
}

func TestSnapshotsOfLargeAndDeepTrees(t *testing.T) {
	const limit = 100_000
	text := strings.Repeat("x", 1000)
	deep := strings.Repeat(`{"n":"`+text+`","c":`, 240) + "{}" + strings.Repeat("}", 240)
	for name, edits := range map[string][]string{
		"a list without keys": {editOf("merge", "/site/log", `{"log":[`+repeat(1500, `{"name":"%d`+text+`"}`)+`]}`)},
		"a leaf-list":         {editOf("merge", "/site/tag", `{"tag":[`+repeat(500, `"%d`+text+`"`)+`]}`)},
		"many leaves":         {editOf("merge", "/site/unit=u", `{`+repeat(500, `"l%d":"`+text+`"`)+`}`)},
		"many levels":         {editOf("merge", strings.Repeat("/c", 100), deep)},
	} {
		t.Run(name, func(t *testing.T) {
			d := &device{model: readModel(t, "testdata/plant")}
			d.change(t, filtered(t), edits...)
			client, records := d.synced(t, filtered(t), limit)
			for i, record := range records {
				if len(record) > limit || len(record) < limit/2 && i > 0 && i < len(records)-1 {
					t.Errorf("record %d of %d has %d bytes", i+1, len(records), len(record))
				}
			}
			check(t, differencetest.Compare(client.JSON(), naivePart(d, nil, nil, nil), client.Ordered))
		})
	}
}

func TestASnapshotMayBeLargerThanAnEvent(t *testing.T) {
	const limit, entries = 1 << 20, 70
	d, leaves := loaded(t, schema.Model{}, `{"unit":[{"id":0,"text":"`+strings.Repeat("x", 1e6)+`"}]}`), 0
	for i := range entries {
		d.rows.Set(fmt.Sprintf("%sc%d/", root, i), d.Get(root+"unit/=0/"))
	}
	records, err := Snapshot(d, root, d.model, filtered(t, "//text"), limit)
	check(t, err)
	for _, record := range records {
		if leaves += len(record) / 1e6; len(record) > limit {
			t.Errorf("a record has %d bytes", len(record))
		}
	}
	if leaves != entries+1 {
		t.Errorf("the snapshot has %d of the long leaves", leaves)
	}
}

func BenchmarkSnapshot(b *testing.B) {
	d := loaded(b, readModel(b, "testdata/plant"), plantOf(5000))
	for _, filter := range []string{"/", "//mode"} {
		b.Run(filter, func(b *testing.B) {
			part := filtered(b, filter)
			for b.Loop() {
				_, err := Snapshot(d, root, d.model, part, 1<<20)
				check(b, err)
			}
		})
	}
}
