package device

import (
	"bytes"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func (r *fixture) wantLoad(want int64, when string) {
	r.t.Helper()
	if got := r.loadNumber(); got != want {
		r.t.Fatalf("%s: the load is %d, not %d", when, got, want)
	}
}

func TestOnlyAGoodLoadCounts(t *testing.T) {
	r := newFixture(t)
	event := r.event(1, edit("merge", "/a", `{"a":{"x":1}}`), edit("merge", "/b", `{"b":{"x":1}}`))
	for offset, c := range []struct {
		record
		want int64
	}{
		{r.load(`[1]`), 0}, {event, 0}, {r.load(`{"c":`, event), 0}, {r.load(`{"c":{"x":1}}`, event), 4}, {r.load(`{}`), 5}, {r.load(`[1]`), 5},
		{r.event(2, edit("delete", "/c", "")), 5},
	} {
		for range 2 { // The second time, it is read again.
			_, _ = r.apply(c.record, int64(offset))
			r.wantLoad(c.want, "after "+string(c.value))
		}
	}
	r.tree.Epoch++
	r.wantLoad(0, "in the next epoch")
}

func TestALoadOfTheFirstReleaseCountsIfNoEventFollowed(t *testing.T) {
	r := newFixture(t)
	_, fault := r.apply(r.load(`{"a":{"x":1}}`), 3)
	check(t, fault)
	own := r.rows()[0]
	before, after, found := bytes.Cut(own.Value, []byte(`,"load":4`))
	if !found {
		t.Fatalf("the tree's own row is %s", own.Value)
	}
	r.write(tree.Change{Key: own.Key, Value: append(before, after...)})
	r.wantLoad(4, "as it was stored")
	r.next = 3
	check(t, r.send(edit("delete", "/a", "")))
	r.wantLoad(4, "after an event")
}
