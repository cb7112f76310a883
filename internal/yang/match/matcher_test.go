package match

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

var c1, c2, c3 = editOf("merge", "/p/c1", "1"), editOf("merge", "/p/c2", "2"), editOf("delete", "/p/c3", "")

func TestOneCopyForEachClientOverBothRoutes(t *testing.T) {
	c := compilerWith(t)
	handle := c.Route([]Entry{
		entryOf(t, c, "E", "/p/c2"), entryOf(t, c, "A", "/p/c1"), entryOf(t, c, "A", "/p/c1"),
		entryOf(t, c, "C", "/p/c1", "/p/c2"), entryOf(t, c, "F", "/q"),
	})
	anyHandle := c.Route([]Entry{entryOf(t, c, "A", "/p/c3"), entryOf(t, c, "B", "/*/c2"), entryOf(t, c, "C", "/p/c3"), entryOf(t, c, "D")})
	e := scanned(t, eventOf(c1, c2, c3))
	var m Matcher
	copies := m.match(e, Device{Named: handle, Any: anyHandle})
	want := map[string]string{"A": eventOf(c1, c3), "B": eventOf(c2), "C": eventOf(c1, c2, c3), "D": eventOf(c1, c2, c3), "E": eventOf(c2)}
	if got := byClient(copies); !maps.Equal(got, want) || m.Counts != (Counts{Cut: 3}) {
		t.Fatalf("got %v, %+v", got, m.Counts)
	}
	if &copies[1].Value[0] != &copies[4].Value[0] {
		t.Error("B and E have the same selection, but not the same bytes")
	}
	if &copies[2].Value[0] != &e.Bytes()[0] {
		t.Error("C has every edit, but not the event's own bytes")
	}
	if len(m.match(e, Device{Named: c.Route(nil)})) > 0 || len(m.match(scanned(t, eventOf()), Device{Named: handle, Any: anyHandle})) > 0 {
		t.Error("there are copies without a subscriber or without an edit")
	}
}

func TestCutValuesLastUntilRelease(t *testing.T) {
	c := compilerWith(t)
	var entries []Entry
	for i := range 20 {
		entries = append(entries, entryOf(t, c, fmt.Sprintf("%02d", i), fmt.Sprintf("/p/a%d", i)))
	}
	var (
		m          Matcher
		got        [][]byte
		want       []string
		route      = c.Route(entries)
		memberText = func(i, generation int) string { return fmt.Sprintf(`"a%d":%d`, i, generation) }
	)
	for generation := range 50 {
		var members []string
		for i := range entries {
			members = append(members, memberText(i, generation))
			want = append(want, eventOf(editOf("merge", "/p", "{"+members[i]+"}")))
		}
		for _, c := range m.match(scanned(t, eventOf(editOf("merge", "/p", "{"+strings.Join(members, ",")+"}"))), Device{Named: route}) {
			got = append(got, c.Value)
		}
	}
	if !slices.EqualFunc(got, want, func(g []byte, w string) bool { return string(g) == w }) {
		t.Error("a later Match changed an earlier copy")
	}
}

func TestTheSteadyStateDoesNotAllocate(t *testing.T) {
	if testing.Short() {
		t.Skip("the short run has the race detector, under which a sync.Pool drops what it is given")
	}
	c := compilerWith(t, "acl=a,b")
	value := []byte(eventOf(c1, c3, editOf("replace", "/p/acl=x%20y,2", quote(`{"acl":[{"a":"x y","b":2,"x":"\n","y":1}]}`))))
	handle := c.Route([]Entry{entryOf(t, c, "A", "//x", "/p/c1"), entryOf(t, c, "B", "/p/acl[b=2][a='x y']/y")})
	anyHandle := mergedRoute(t, c, entryOf(t, c, "A", "/p/c3"))
	var (
		e notification.Event
		m Matcher
	)
	schemas := []*schema.Schema{nil, schemaOf(t, `module m { namespace "urn:m"; prefix m; container p {
		list acl { key "a b"; leaf a { type string; } leaf b { type uint8; } leaf x { type string; } leaf y { type string; } } } }`)}
	run := func() {
		for _, s := range schemas {
			if e.Scan(value) != nil || len(m.match(&e, Device{Named: handle, Any: anyHandle, Schema: s})) != 2 {
				t.Fatal("the event did not reach both clients")
			}
			m.Release()
		}
	}
	run()
	if allocations := testing.AllocsPerRun(100, run); allocations > 0 {
		t.Errorf("%v allocations for each event", allocations)
	}
}

// A backtracking matcher would not finish this.
func TestWildcardsAreNotExponential(t *testing.T) {
	c := compilerWith(t)
	route := c.Route([]Entry{entryOf(t, c, "A", strings.Repeat("//*//a", 60)+"//z")})
	deep := func(leaf string) string {
		return eventOf(editOf("merge", strings.Repeat("/a", 120), strings.Repeat(`{"a":`, 200)+leaf+strings.Repeat("}", 200)))
	}
	var m Matcher
	if copies := m.match(scanned(t, deep(`{"y":1}`)), Device{Named: route}); len(copies) > 0 {
		t.Error("a value without z was delivered")
	}
	if got := byClient(m.match(scanned(t, deep(`{"y":1,"z":2}`)), Device{Named: route})); got["A"] != deep(`{"z":2}`) {
		t.Errorf("got %v", got)
	}
}

func largeRouteEntries(t *testing.T, c *Compiler, n int) (entries []Entry) {
	for i := range n {
		entries = append(entries, entryOf(t, c, fmt.Sprint("client", i), fmt.Sprintf("/p/c%d", i), "/q"))
	}
	return entries
}

func TestABusyLargeRouteIsMergedWhileItIsMatched(t *testing.T) {
	c := compilerWith(t)
	entries := largeRouteEntries(t, c, 2000)
	want := map[string]string{"client1": eventOf(c1), "client3": eventOf(c3)}
	kept := c.Route(entries)
	var workers sync.WaitGroup
	for range 4 {
		e := scanned(t, eventOf(c1, c3))
		workers.Go(func() {
			var m Matcher
			route := c.Route(entries)
			for range 50 {
				if got := byClient(m.match(e, Device{Named: route})); !maps.Equal(got, want) {
					t.Errorf("got %v", got)
				}
			}
		})
	}
	workers.Wait()
	if kept.large.merged.Load() == nil || c.merged.Load() != kept.large.filters {
		t.Errorf("equal routes have indexed %d filters, want one index of %d", c.merged.Load(), kept.large.filters)
	}
}

func TestALargeRoutePastTheBudgetStillMatches(t *testing.T) {
	c := compilerWith(t)
	c.merged.Store(budgetScopes * budgetPerScope)
	route, e := c.Route(largeRouteEntries(t, c, 40)), scanned(t, eventOf(c1))
	var m Matcher
	for range 200 {
		if got := byClient(m.match(e, Device{Named: route})); len(got) != 1 || got["client1"] == "" || route.large.merged.Load() != nil {
			t.Fatalf("got %v, index %p", got, route.large.merged.Load())
		}
	}
	c.merged.Store(0)
	merge(route)
}

func TestEqualScopesAreSharedUntilUnused(t *testing.T) {
	c := compilerWith(t)
	if first := entryOf(t, c, "A", "/a", "/b"); first.Scope != entryOf(t, c, "B", "/b", "/a", "/b").Scope {
		t.Error("equal lists have two scopes")
	}
	if _, err := c.Scope([]string{"/a", "/b["}); err == nil {
		t.Error("a bad filter was compiled")
	}
	merge(c.Route(largeRouteEntries(t, c, 100)))
	for deadline := time.Now().Add(time.Minute); c.scopes.size()+c.largeRoutes.size() > 0 || c.merged.Load() > 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("%d scopes, %d large routes and %d indexed filters remain", c.scopes.size(), c.largeRoutes.size(), c.merged.Load())
		}
	}
}

func (w *weakCache[V]) size() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.byHash)
}

func TestAPredicateTellsNothingOfALeafOutsideTheGrant(t *testing.T) {
	c := compilerWith(t)
	var m Matcher
	for _, operation := range []string{"merge", "replace"} {
		event := scanned(t, eventOf(editOf(operation, "/p", `{"user":[{"id":1,"mail":"m","secret":"right"}]}`)))
		copyFor := func(filter string) string {
			subscribed, granted := entryOf(t, c, "A", filter), entryOf(t, c, "A", "/p/user/mail")
			subscribed.Role, granted.Role = Limited, Granted
			return byClient(m.match(event, Device{Named: c.Route([]Entry{subscribed, granted})}))["A"]
		}
		if right, wrong := copyFor("/p/user[secret='right']/mail"), copyFor("/p/user[secret='wrong']/mail"); right != wrong {
			t.Errorf("the right guess gets %s, and a wrong one %s", right, wrong)
		}
		if got := copyFor("/p/user[secret=*]/mail"); strings.Contains(got, "right") {
			t.Errorf("a wildcard gets %s", got)
		}
		if got := copyFor("/p/user[id=1]"); !strings.Contains(got, `{"user":[{"id":1,"mail":"m"}]}`) {
			t.Errorf("a key gets %s", got)
		}
	}
}
