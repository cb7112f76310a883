package synced

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

var (
	shownTree = regexp.MustCompile(`(?s)<pre>(.*)</pre>`)
	nextLink  = regexp.MustCompile(`rel="next" href="([^"#]*)#tree"`)
	shownName = regexp.MustCompile(`"(?:id|name)": "(\w+)"`)
)

func TestReadsComeInPiecesAndPagesInWindows(t *testing.T) {
	d := suite.Deploy(t)
	r := d.Start()
	steps.MustRun(t, d, "schema", "add", steps.LabModules)
	steps.SetDataSync(t, r, "CH-1", true)
	steps.SetDataSync(t, r, "CH-2", true)

	// A leaf of several pieces, whose characters straddle their ends.
	large := `{"note":"` + strings.Repeat("é€", 300_000) + `","z":{"a":[1.50,{}]}}`
	harness.Check(t, steps.ResultSays(d.Run(large, "cache", "load", "CH-2"), 0, "loaded"))
	_, whole, err := r.Get(t.Context(), steps.CachedPath("CH-2", "/"))
	var indented bytes.Buffer
	if harness.Check(t, err); json.Indent(&indented, []byte(whole), "", "  ") != nil || len(whole) < 1_500_000 {
		t.Fatalf("the route gives %d bytes: %.100s", len(whole), whole)
	}
	if steps.MustRun(t, d, "cache", "get", "CH-2", "-r", "-o", "json") != whole+"\n" || steps.MustRun(t, d, "cache", "get", "CH-2", "-r") != indented.String()+"\n" {
		t.Error("cache get differs from the route")
	}

	// The schema lacks the first list, so that is sorted. The user orders the second.
	var sorted, ordered, items, rules []string
	for i := range 45 {
		sorted, ordered = append(sorted, fmt.Sprintf("i%02d", i)), append(ordered, fmt.Sprint("r", 99-i))
		items, rules = append(items, fmt.Sprintf(`{"id":%q,"inner":{"x":1}}`, sorted[i])), append(rules, fmt.Sprintf(`{"name":%q}`, ordered[i]))
	}
	data := `{"item":[` + strings.Join(items, ",") + `],"lab:site":{"filter":{"rule":[` + strings.Join(rules, ",") + `]}}}`
	harness.Check(t, steps.ResultSays(d.Run(data, "cache", "load", "CH-1"), 0, "loaded"))
	show := func(link string) (tree string, names []string, next string) {
		t.Helper()
		status, page, err := r.Get(t.Context(), link)
		if err != nil || status != http.StatusOK || !shownTree.MatchString(page) {
			t.Fatalf("%s gives %d, %v: %s", link, status, err, page)
		}
		tree = html.UnescapeString(shownTree.FindStringSubmatch(page)[1])
		for _, found := range shownName.FindAllStringSubmatch(tree, -1) {
			names = append(names, found[1])
		}
		if found := nextLink.FindStringSubmatch(page); found != nil {
			next = html.UnescapeString(found[1])
		}
		return tree, names, next
	}
	if tree, names, _ := show("/device?handle=CH-1&path=/"); !json.Valid([]byte(tree)) || !slices.Equal(names, slices.Concat(sorted[:20], ordered[:20])) {
		t.Errorf("the page shows %s", tree)
	}
	if tree, names, _ := show("/device?handle=CH-1&depth=1"); strings.Contains(tree, "inner") || !slices.Equal(names, sorted[:20]) {
		t.Errorf("one level is %s", tree)
	}
	for path, want := range map[string][]string{"/item": sorted, "/site/filter/rule": ordered} {
		var all []string
		pages := 0
		for link := "/device?handle=CH-1&path=" + path; link != "" && pages < 9; pages++ {
			var names []string
			_, names, link = show(link)
			all = append(all, names...)
		}
		if pages != 3 || !slices.Equal(all, want) {
			t.Errorf("%d pages of %s show %s", pages, path, all)
		}
	}
}

func TestTheDeepestTreeHasASnapshotAndChanges(t *testing.T) {
	d := suite.Deploy(t, "A")
	steps.SetDataSync(t, d.Start(), "CH-1", true)
	nested := func(levels int) string {
		return strings.Repeat(`{"a":`, levels-1) + "1" + strings.Repeat("}", levels-1)
	}
	harness.Check(t, steps.ResultSays(d.Run(nested(256), "cache", "load", "CH-1"), 0, "loaded"))
	m := steps.RunMirror(t, goClient(t, d), client.Subscription{ID: "A-1", Predicates: []client.Predicate{{Targets: []string{"CH-1"}}}})
	m.SyncedTo("CH-1 " + nested(256))

	// The longest target, with the deepest value that a string can hold.
	value, _ := json.Marshal(nested(256))
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", strings.Repeat("/l[id=1]", 128), string(value))))
	steps.DrainCache(t, d)
	want := steps.MustRun(t, d, "cache", "get", "CH-1", "-r", "-o", "json")
	if strings.Count(want, `"l":[`) != 128 {
		t.Fatalf("the cache has %s", want)
	}
	harness.EventuallyTrue(t, "the mirror has the change", func() bool {
		got, _ := m.Get("CH-1", "/")
		return string(got)+"\n" == want
	})
	steps.MustRun(t, d, "subscription", "resync", "A-1")
	if got := steps.MustRun(t, d, "mirror", "A", "-o", "json"); got != `{"CH-1":`+strings.TrimSpace(want)+"}\n" {
		t.Errorf("cmrelay mirror prints %s", got)
	}
}
