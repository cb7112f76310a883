package difference

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

const typedData = `{"typed:item":[
	{"id":"a","count":9,"more:count":1,"big":"9007199254740993","ratio":"1.50","code":"007","kind":"typed:fast","on":true,"flag":[null],
	 "at":"2030-01-01T12:00:00.5+02:00","ip":"2001:DB8:0::9","tag":["x","y"],"inner":{"deep":{"level":-3}},"part":[{"n":1}],"any":{"p":{"q":5}}},
	{"id":"b","count":10,"big":"9007199254740992","ratio":"40.0","code":"7","kind":"slow","on":false,
	 "at":"2030-01-01T10:00:00Z","ip":"2001:db8::10","tag":["y"],"inner":{}},
	{"id":"c"}]}`

func TestValuesCompareByTheirType(t *testing.T) {
	typed, guessed := loaded(t, readModel(t, "testdata/typed"), typedData), loaded(t, schema.Model{}, typedData)
	// The ids that a condition takes. After a "/" come those without the schema, if they differ.
	for condition, ids := range map[string]string{
		"count=9": "a", "count='09'": "a", "count=9.0": "a", "count>9": "b", "count<='10'": "ab", "9<count": "b", "count!=9": "b/ab", "not(count=9)": "bc",
		"count>'x'": "", "count!='x'": "ab", "big>9007199254740992": "a", "big=9007199254740992": "b",
		"ratio=1.5": "a", "ratio=40": "b", "ratio='1.5'": "a/", "ratio>=1.51": "b", "ratio<-1": "",
		"code=7": "b/ab", "code='7'": "b", "contains(code,'00')": "a", "contains(code,'')": "ab", "id>'a'": "bc", "id>1": "",
		"kind='fast'": "a/", "kind='t:slow'": "b/", "kind!='typed:slow'": "a/ab", "on=true": "a", "on!='true'": "b",
		"flag": "a", "flag=''": "a", "not(flag)": "bc", "inner": "ab", "inner/deep/@level<-2": "a", "t:inner/deep/level=-3": "a",
		"at='2030-01-01T11:00:00+01:00'": "b", "at>'2030-01-01T10:00:00Z'": "a", "at<'2030-01-01T11:00:00Z'": "ab", "at>='2030-01-02'": "",
		"ip='2001:db8::9'": "a/", "ip<'2001:db8::a'": "a", "ip>'10.0.0.1'": "",
		"more:count=1": "a", "more:count=9": "/a", "count=1": "/a", "more:count<2": "a",
		"tag='x'": "a", "tag='x' and tag='y'": "a", "tag!='y'": "a", "not(tag='x')": "bc", "contains(tag,'y')": "ab",
		"part/n=1": "", "part": "", "any/p/q>4": "a", "nothing!=1": "", "id='a' or id='b' and count>10": "a",
	} {
		want := strings.Split(ids+"/"+ids, "/")
		for i, d := range []*device{typed, guessed} {
			client, _ := d.synced(t, filtered(t, "/item["+condition+"]/id"), noLimit)
			entries, _ := decode(client.JSON()).(object)["typed:item"].([]any)
			got := ""
			for _, entry := range entries {
				got += entry.(object)["id"].(string)
			}
			if got != want[i] {
				t.Errorf("[%s] takes %q of device %d, want %q", condition, got, i, want[i])
			}
		}
	}
}

// operationsOf lists each edit's operation and target.
func operationsOf(record []byte) string {
	edits, _ := decode(record).([]any)
	var words []string
	for _, edit := range edits {
		words = append(words, edit.(object)["operation"].(string), edit.(object)["target"].(string))
	}
	return strings.Join(words, " ")
}

func TestANodeThatStartsOrStopsMeetingACondition(t *testing.T) {
	d := loaded(t, readModel(t, "testdata/plant"), `{"plant:site":{"unit":[{"id":"u","cell":[{"index":1,"pci":1},{"index":2,"pci":2}]}]}}`)
	part := filtered(t, "//cell[radio/power>40]/pci")
	for _, c := range [][3]string{
		{"1", "41", "create /plant:site"}, {"2", "41", "create /plant:site/unit=u/cell=2"}, {"2", "42", ""},
		{"1", "40", "delete /plant:site/unit=u/cell=1"}, {"1", "39", ""}, {"2", "40", "delete /plant:site"},
	} {
		if got := d.change(t, part, editOf("merge", "/site/unit=u/cell="+c[0]+"/radio/power", c[1])); operationsOf(got) != c[2] {
			t.Errorf("cell %s with the power %s gives %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestALeafOutsideTheGrantIsMissing(t *testing.T) {
	d := loaded(t, readModel(t, "testdata/typed"), typedData)
	for condition, holds := range map[string]bool{
		"count=9": false, "count!=9": false, "not(count=9)": true, "inner": false, "inner/deep/level<0": false, "any/p/q=5": false,
		"tag='y'": false, "tag='x'": true, "id='a' or on": true, "code>6": true,
	} {
		part := newPart(t, []Scope{{Filters: []string{"/item[id='a'][" + condition + "]"}}}, []string{"/item/code", "/item/tag=x", "/item/any/other"})
		if _, records := d.synced(t, part, noLimit); Empty(records) == holds {
			t.Errorf("[%s] gives %s", condition, records)
		}
	}
}

func TestATestedLeafCostsTheSameInALongListWithNoOtherMatch(t *testing.T) {
	part := filtered(t, "/site/unit[mode!='on']")
	for _, model := range []schema.Model{readModel(t, "testdata/plant"), {}} {
		var reads []int
		for _, entries := range []int{10, 500} {
			d, total := loaded(t, model, plantOf(entries)), 0
			for i := range 20 {
				edits := d.change(t, part, editOf("merge", fmt.Sprintf("/site/unit=u%d/mode", i/2), []string{`"off"`, `"on"`}[i%2]))
				if want := []string{"create", "delete"}[i%2] + " /plant:site"; operationsOf(edits) != want {
					t.Fatalf("got %s, want %s", edits, want)
				}
				if i > 0 { // The first has read the list.
					total += d.reads
				}
			}
			reads = append(reads, total)
		}
		if reads[1] > reads[0] {
			t.Errorf("a short list and a long one take %v reads", reads)
		}
	}
}

// A twin starts without what the grant hides, and gets the device's events and more.
// Wherever the grant leaves the same of both, their records must be the same.
func TestNoRecordDependsOnWhatIsOutsideTheGrant(t *testing.T) {
	model := readModel(t, "testdata/plant")
	sample, err := os.ReadFile("testdata/plant/sample.json")
	check(t, err)
	compared := 0
	for seed := range *seeds {
		g := newGenerator(seed, model.Schema, sample, false)
		grant, granted := g.leafGrant()
		if seed%3 == 0 {
			grant, granted = g.filters(12)
		}
		var parts []*Part
		for range 30 {
			part, err := NewPart(match.NewCompiler(path.ListKeys{}), []Scope{{Filters: []string{g.conditionalFilter().String()}}}, granted)
			check(t, err)
			parts = append(parts, part)
		}
		alike := func(a, b *device) bool {
			return string(naivePart(a, grant, nil, g.conditions)) == string(naivePart(b, grant, nil, g.conditions))
		}
		d, twin := loaded(t, model, string(sample)), &device{model: model}
		for range 12 {
			if !alike(d, twin) {
				twin = loaded(t, model, string(naivePart(d, grant, nil, g.conditions)))
			}
			if !alike(d, twin) { // The grant's own predicates test what it hides.
				twin, _ = d.successor(t, nil)
			}
			event := g.edit()
			next, records := d.successor(t, parts, event)
			twinNext, twinRecords := twin.successor(t, parts, event, g.edit(), g.edit())
			if !alike(next, twinNext) {
				twinNext, twinRecords = twin.successor(t, parts, event)
			}
			if d, twin = next, twinNext; !alike(d, twin) {
				continue
			}
			if string(naivePart(d, nil, nil, nil)) != string(naivePart(twin, nil, nil, nil)) {
				compared++
			}
			for i, part := range parts {
				own, _ := d.synced(t, part, noLimit)
				other, _ := twin.synced(t, part, noLimit)
				if err := differencetest.Compare(own.JSON(), other.JSON(), own.Ordered); err != nil || !slices.Equal(records[i], twinRecords[i]) {
					t.Fatalf("seed %d, grant %q, event %s: %v\n%s\n%s", seed, granted, event, err, records[i], twinRecords[i])
				}
			}
		}
	}
	if compared < int(*seeds) {
		t.Errorf("the trees differed only %d times", compared)
	}
}

// successor is a copy of the device after an event. Each part's edits are sorted, since the order of leaves doesn't count.
func (d *device) successor(t *testing.T, parts []*Part, event ...string) (next *device, records [][]string) {
	next = &device{model: d.model}
	for key, row := d.Seek("", ""); row != nil; key, row = d.Seek(key+"\x00", "") {
		next.rows.Set(key, row)
	}
	after, _ := next.draft(t, event...)
	difference := Between(next, after, root, d.model, new(Searches))
	for _, part := range parts {
		record, err := difference.Edits(part, true, noLimit)
		check(t, err)
		edits, _ := decode(record).([]any)
		var sorted []string
		for _, edit := range edits {
			delete(edit.(object), "edit-id")
			sorted = append(sorted, string(encode(edit)))
		}
		slices.Sort(sorted)
		records = append(records, sorted)
	}
	store(after, &next.rows)
	return next, records
}

func BenchmarkAnEditThatNoConditionTests(b *testing.B) {
	for _, filter := range []string{"/site/unit/cell", "/site/unit/cell[mode='on' and pci>=0]", "/site/unit/cell[radio/power>0]"} {
		b.Run(filter[strings.LastIndex(filter, "cell"):], func(b *testing.B) {
			d := loaded(b, readModel(b, "testdata/plant"), `{"plant:site":{"unit":[{"id":"u","cell":[{"index":1,"mode":"on","pci":1,"radio":{"power":1}}]}]}}`)
			part := filtered(b, filter)
			after, _ := d.draft(b, editOf("merge", "/site/unit=u/cell=1/name", `"x"`))
			for b.Loop() {
				if edits, err := Between(d, after, root, d.model, &d.searches).Edits(part, false, noLimit); edits == nil {
					b.Fatal(err)
				}
			}
		})
	}
}
