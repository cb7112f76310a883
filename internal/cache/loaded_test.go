package cache

import (
	"regexp"
	"testing"

	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func (r *fixture) wantLoad(want int64, when string) {
	r.t.Helper()
	if got, err := r.store.LoadOf(r.tree); err != nil || got != want {
		r.t.Fatalf("%s: the load is %d, not %d (%v)", when, got, want, err)
	}
}

func TestALoadCountsOnceItIsWhole(t *testing.T) {
	r := newFixture(t)
	event := Record{CacheInput: Input{Tree: r.tree, Event: &Origin{Offset: 1}}, Value: eventBody(edit("merge", "/a", `{"a":{"x":1}}`), edit("merge", "/b", `{"b":{"x":1}}`))}
	// Each row is followed by a crash, after which the record is read again.
	crashing := func(record Record, offset, before, after int64) {
		t.Helper()
		for {
			var rows []tree.Change
			check(t, r.store.View(func(stored tree.Rows) error {
				for _, step := range NewBatch(stored, r.model.ListKeys).Apply(record, follow.Position{TopicID: "0a", Offset: offset}, r.tree.Epoch) {
					rows = append(rows, step.Rows...)
				}
				return nil
			}))
			if len(rows) == 0 {
				break
			}
			for _, row := range rows {
				r.wantLoad(before, "before the last row")
				if r.write([]tree.Change{row}); row.Key == r.tree.key() {
					break
				}
			}
		}
		r.wantLoad(after, "after the last row")
	}
	load := func(data string, onTop ...Record) Record {
		return Record{CacheInput: Input{Tree: r.tree, Load: true}, Value: []byte(data), OnTop: onTop}
	}
	crashing(load(`[1]`), 0, 0, 0)
	crashing(event, 1, 0, 0)
	crashing(load(`{"c":`, event), 2, 0, 0)
	crashing(load(`{"c":{"x":1}}`, event), 3, 0, 4)
	crashing(load(`{}`), 4, 4, 5)
	crashing(load(`[1]`), 5, 5, 5)
	r.next = 5
	check(t, r.send(edit("delete", "/c", "")))
	r.wantLoad(5, "after an event")
	r.tree.Epoch++
	r.wantLoad(0, "in the next epoch")
}

func TestALoadOfTheLastReleaseCountsIfNoEventFollowed(t *testing.T) {
	r := newFixture(t)
	rows, _ := r.apply(Input{Tree: r.tree, Load: true}, []byte(`{"a":{"x":1}}`), 3)
	last := &rows[len(rows)-1]
	last.Value = regexp.MustCompile(`,"load":4`).ReplaceAll(last.Value, nil)
	r.write(rows)
	r.wantLoad(4, "as it was stored")
	r.next = 3
	check(t, r.send(edit("delete", "/a", "")))
	r.wantLoad(4, "after an event")
}
