package cpspath

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const site = `{"m:site":{"owner":"w","area":[
	{"id":"1","kind":"old","area":[{"id":"2","cell":[{"id":"it's","pci":5,"x:band":[3,78]}]}]},
	{"id":"3","kind":"new","cell":[{"id":"a/@b","pci":15,"label":"x/ancestor::y","radio":{"power":3}},{"id":"c","pci":5,"@pci":{"o:n":1}}],
	 "link":[{"to":"b","from":"a"}]}]}}`

const (
	area1, area3 = "/site/area[@id='1']", "/site/area[@id='3']"
	area2        = area1 + "/area[@id='2']"
	cellQuote    = area2 + "/cell[@id='it''s']"
	cellSlash    = area3 + "/cell[@id='a/@b']"
	cellC        = area3 + "/cell[@id='c']"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loaded(t testing.TB) Device {
	keys, err := path.ParseListKeys([]string{"link=to,from"})
	check(t, err)
	var event notification.Event
	check(t, event.Scan([]byte(`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[{"operation":"replace","target":"/","value":`+site+`}]}}}}`)))
	var reader edit.Reader
	rows, model := new(tree.Draft), schema.Model{ListKeys: keys}
	reader.Open(&event, edit.Device{Model: model})
	full, err := reader.ReadFull(0)
	check(t, err)
	_, err = tree.Apply(rows, "d/", full, model)
	check(t, err)
	return Device{Handle: "ch-1", Rows: rows, Root: "d/", Model: model}
}

func ask(d Device, cpsPath string, descendants bool) (string, error) {
	q, err := Parse(match.NewCompiler(d.Model.ListKeys), cpsPath)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = q.Answer(&out, d, descendants)
	return out.String(), err
}

func TestTheNodesOfAPath(t *testing.T) {
	d := loaded(t)
	for cpsPath, want := range map[string][]string{
		"/site":                                 {"/site"},
		"/area":                                 nil,
		"/site/owner":                           nil,
		"//area":                                {area1, area2, area3},
		`/site/area[@id="3"]/cell`:              {cellSlash, cellC},
		"//link":                                {area3 + "/link[@from='a' and @to='b']"},
		"//cell[@pci=5]":                        {cellQuote, cellC},
		"//cell[@id='it''s']":                   {cellQuote},
		"//cell[@id='a/@b']":                    {cellSlash},
		"//cell[@label='x/ancestor::y']":        {cellSlash},
		"//cell[@pci>5]":                        {cellSlash},
		"//cell[ @pci <= 5 and @id='c' ]":       {cellC},
		"//cell[@pci=15 or @pci=5 and @id='c']": {cellSlash, cellC},
		"//cell[@nothing=1 or @pci=15]":         {cellSlash},
		`//cell[contains(@id,"t's")]`:           {cellQuote},
		"//cell[contains(@pci,'1')]":            {cellSlash},
		"//cell[@pci=5][contains(@id,'c')]":     {cellC},
		`//cell/pci[text()="15"]`:               {cellSlash},
		`//cell/band[text()="78"]`:              {cellQuote},
		`//cell/band[text()="7"]`:               nil,
		"//cell[@pci=5]/id[text()='it''s']":     {cellQuote},
		"//cell[@pci=5 or @pci=15]/id[text()='c'][contains(@pci,'5')]": {cellC},
		"//cell/ancestor::area":                {area1, area2, area3},
		"//cell/ancestor::cell":                nil,
		"//area/ancestor::area":                {area1},
		"//radio/ancestor::site":               {"/site"},
		"//cell/ancestor::site/area":           {area1, area3},
		"//cell/ancestor::area[@id='1']/area":  {area2},
		"//cell/ancestor::nothing/area":        nil,
		"//cell/pci/ancestor::site":            nil,
		"//cell/id[text()='c']/ancestor::area": {area3},
	} {
		text, err := ask(d, cpsPath, false)
		var nodes []struct{ XPath string }
		if err == nil {
			err = json.Unmarshal([]byte(text), &nodes)
		}
		var got []string
		for _, node := range nodes {
			got = append(got, node.XPath)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %q, %v", cpsPath, got, err)
		}
	}
}

func TestTheShapeOfAnAnswer(t *testing.T) {
	d := loaded(t)
	node := func(xpath, leaves string, children ...string) string {
		return `{"anchorName":"ch-1","childDataNodes":[` + strings.Join(children, ",") + `],"dataspace":"NFP-Operational","leaves":` + leaves + `,"xpath":"` + xpath + `"}`
	}
	for cpsPath, want := range map[string]string{
		"//area[@id=2]": node(area2, `{"id":"2"}`, node(cellQuote, `{"id":"it's","pci":5,"band":[3,78]}`)),
		"//area[@id=3]/cell": node(cellSlash, `{"id":"a/@b","pci":15,"label":"x/ancestor::y"}`, node(cellSlash+"/radio", `{"power":3}`)) + "," +
			node(cellC, `{"id":"c","pci":5}`),
		"//cell/@pci":                  `{"pci":5},{"pci":15}`,
		"//cell/@band":                 `{"band":[3,78]}`,
		"//cell/@nothing":              "",
		"//radio/ancestor::area/@kind": `{"kind":"new"}`,
	} {
		if got, err := ask(d, cpsPath, true); err != nil || got != "["+want+"]" {
			t.Errorf("%s gives %s, %v", cpsPath, got, err)
		}
	}
	if got, err := ask(d, "/site", false); err != nil || got != "["+node("/site", `{"owner":"w"}`)+"]" {
		t.Errorf("without descendants, the answer is %s, %v", got, err)
	}
}

func refusedPaths() []string {
	return []string{
		"", "/", "site", "///site", "/@id", "/a | /b", "//cell/ancestor::", "//cell/ancestor::/site", "//cell/@id/ancestor::site", "//cell[]", "//cell[@a=5 and]",
		"//cell[@a='x]", "//cell/id[text()=]", "/id[text()='x']", "//cell[contains(@,'v')]", "//cell/ancestor::a/ancestor::b", "/" + strings.Repeat("a", maxBytes),
	}
}

func TestPathsThatAreRefused(t *testing.T) {
	d := loaded(t)
	for _, cpsPath := range refusedPaths() {
		if got, err := ask(d, cpsPath, false); !errors.Is(err, ErrSyntax) {
			t.Errorf("%.80s gives %s, %v", cpsPath, got, err)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for _, cpsPath := range append(refusedPaths(), `//cell[@pci>1]/id[text()="c"][contains(@id,'c')]/ancestor::area[@id=3]/@kind`) {
		f.Add(cpsPath)
	}
	d := loaded(f)
	f.Fuzz(func(t *testing.T, cpsPath string) {
		if got, err := ask(d, cpsPath, true); !errors.Is(err, ErrSyntax) && (err != nil || !json.Valid([]byte(got))) {
			t.Errorf("the answer is %s, %v", got, err)
		}
	})
}
