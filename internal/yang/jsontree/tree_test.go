package jsontree

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestEveryValueIsFound(t *testing.T) {
	var tree Tree
	if err := tree.Parse(` { "a" : [ [ ] , { } , [ { "b\n" : -1e2 } ] ] , "" : "]" , "c":{"d":[null ]} } `); err != nil {
		t.Fatal(err)
	}
	var (
		got  []string
		walk func(n Node)
	)
	walk = func(n Node) {
		for child := tree.First(n); child != None; child = tree.Next(child) {
			name := ""
			if tree.Kind(tree.Parent(child)) == Object {
				name = tree.Name(child) + "="
			}
			got = append(got, name+tree.Text(child))
			walk(child)
		}
	}
	walk(Root)
	want := []string{
		`a=[ [ ] , { } , [ { "b\n" : -1e2 } ] ]`, `[ ]`, `{ }`, `[ { "b\n" : -1e2 } ]`, `{ "b\n" : -1e2 }`, "b\n=-1e2",
		`=]`, `c={"d":[null ]}`, `d=[null ]`, `null`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAnyChoiceOfMembersCanBeDropped(t *testing.T) {
	var tree Tree
	if err := tree.Parse(`{ "a":1 , "b":[2] ,"c":"3",  "d":{} }`); err != nil {
		t.Fatal(err)
	}
	for keep := range 16 {
		var (
			cutter Cutter
			spans  []Span
			want   []string
		)
		for i, previous, n := 0, None, tree.First(Root); n != None; i, previous, n = i+1, n, tree.Next(n) {
			if keep&(1<<i) == 0 {
				spans = cutter.Drop(spans, &tree, previous, n)
				continue
			}
			cutter.Keep()
			want = append(want, `"`+tree.Name(n)+`":`+tree.Raw(n))
		}
		got := tree.AppendWithout(nil, tree.Span(Root), spans)
		if !json.Valid(got) || strings.ReplaceAll(string(got), " ", "") != "{"+strings.Join(want, ",")+"}" {
			t.Errorf("keeping %04b gives %s", keep, got)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	var tree Tree
	if err := tree.Parse(nested(maxDepth)); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		nested(maxDepth + 1):                  "levels",
		"[" + strings.Repeat("0,", maxValues): "values",
		string(make([]byte, MaxBytes+1)):      "MiB",
	} {
		if err := tree.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want the limit on %s", err, want)
		}
	}
	if err := tree.Parse("{}"); err != nil || cap(tree.nodes) > keptValues {
		t.Errorf("after a large text, a small one has room for %d values, %v", cap(tree.nodes), err)
	}
}
