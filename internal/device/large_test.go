package device

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// wideList has long keys, so that few entries outgrow a draft's memory.
func wideList(from, to int) string {
	var entries []string
	for i := from; i < to; i++ {
		entries = append(entries, fmt.Sprintf(`{"id":"%05000d","name":"n%d","in":{"to":%d}}`, i, i, to))
	}
	return `{"entry":[` + strings.Join(entries, ",") + `]}`
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes most of a minute with the race detector")
	}
}

func TestLargeEditsGiveTheSameRowsFromAFileAsFromMemory(t *testing.T) {
	skipIfShort(t)
	r := newFixture(t)
	for i, edits := range [][]string{
		{edit("merge", "/top", wideList(0, 900)), edit("delete", "/top/entry[@name='n7']", ""), edit("merge", "/top/entry[@name='n8']", `{"x":1}`),
			edit("merge", "/top/entry[@name='n9']", `{"large":"`+strings.Repeat("x", 3<<20)+`"}`), edit("merge", "/top/entry[@name='n9']", `{"x":1}`)},
		{edit("replace", "/top", strings.ReplaceAll(wideList(500, 1400), `"name"`, `"label"`)), edit("delete", "/top", "")},
	} {
		offset := int64(i + 1)
		var want []tree.Change
		got := r.batch(func(pending *tree.Draft, stored *store.Rows) {
			memory := inMemory(stored)
			check(t, r.take(memory, r.event(offset, edits...), offset))
			want = slices.Collect(memory.rows.Changes())
			check(t, r.take(target{rows: pending, draft: stored.Draft}, r.event(offset, edits...), offset))
			if folders, _ := os.ReadDir(shared.dir); len(folders) < 2 {
				t.Errorf("event %d needs no file", i)
			}
		})
		if len(got) < 1800 || !reflect.DeepEqual(got, want) {
			t.Fatalf("event %d gives %d rows, which differ from the %d from memory", i, len(got), len(want))
		}
	}
	if folders, _ := os.ReadDir(shared.dir); r.read("", true) != "" || len(folders) != 1 {
		t.Errorf("the tree still has %.80s, and the folders are %v", r.read("", true), folders)
	}
}

func TestALargeTreeIsConvertedThroughFiles(t *testing.T) {
	skipIfShort(t)
	rules := func(from, to int) string {
		var entries []string
		for i := from; i < to; i++ {
			entries = append(entries, fmt.Sprintf(`{"name":"%05000d"}`, 9999-i))
		}
		return `{"lab:rule":[` + strings.Join(entries, ",") + `]}`
	}
	r := newFixture(t)
	check(t, r.send(edit("merge", "/site/filter", rules(0, 900))))
	r.model.Schema = readSchema(t, labModules)
	if r.read("/site/filter/rule", true) != rules(0, 900) {
		t.Error("the tree reads wrongly before its conversion")
	}
	check(t, r.send(edit("merge", "/site/filter", rules(900, 1400))))
	if r.read("/site/filter/rule", true) != rules(0, 1400) || len(r.settle()) > 0 {
		t.Error("the tree reads wrongly after its conversion, or that isn't done")
	}
}
