package cache

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/follow"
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

func (r *fixture) stream(record Record, offset int64) (out steps, err error) {
	err = r.store.InBatch(r.models, func(b *Batch) error {
		return b.Stream(record, record.eventsOnTop, follow.Position{TopicID: "0a", Offset: offset}, r.tree.Epoch, &out)
	})
	return out, err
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
		record := Record{CacheInput: Input{Tree: r.tree, Event: &Origin{Offset: offset}}, Value: eventBody(edits...)}
		want, _ := r.apply(record.CacheInput, record.Value, offset)
		out, err := r.stream(record, offset)
		check(t, err)
		var got []tree.Change
		for _, step := range out {
			if got = append(got, step.Rows...); i == 0 {
				check(t, step.Fault)
			}
		}
		if len(got) < 1800 || !reflect.DeepEqual(got, want) {
			t.Fatalf("event %d gives %d rows, which differ from the %d from memory", i, len(got), len(want))
		}
		r.write(got)
	}
	if got := r.read("", true); got != "" {
		t.Errorf("the tree still has %.80s", got)
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes most of a minute with the race detector")
	}
}

func TestAFileThatFailsIsNotTheEditsFault(t *testing.T) {
	r := newFixture(t)
	r.store.place.dir = os.DevNull + "/state"
	out, err := r.stream(Record{CacheInput: Input{Tree: r.tree, Load: true}, Value: []byte(wideList(0, 900))}, 1)
	if len(out) > 0 || err == nil || !strings.Contains(err.Error(), "--state-dir") {
		t.Errorf("it gives %d steps and the error %v", len(out), err)
	}
}

func TestALoadStopsReadingEventsAtItsLimit(t *testing.T) {
	const perEvent = 10_000
	r, body := newFixture(t), eventBody(slices.Repeat([]string{edit("read", "/a", "")}, perEvent)...)
	var read int64
	endless := func(visit func(Record) bool) error {
		for read++; visit(Record{CacheInput: Input{Event: &Origin{Offset: read}}, Value: body}); {
			read++
		}
		return nil
	}
	var out steps
	load := Record{CacheInput: Input{Tree: r.tree, Load: true}, Value: []byte(`{"a":1}`)}
	check(t, r.store.InBatch(r.models, func(b *Batch) error { return b.Stream(load, endless, follow.Position{Offset: 1}, r.tree.Epoch, &out) }))
	if read != maxEditsOnTop/perEvent+1 || len(out) != 1 || !errors.Is(out[0].Fault, errTooManyOnTop) || len(out[0].Rows) != 1 {
		t.Errorf("after %d events it gives %v", read, out)
	}
}

func TestALargeTreeIsConvertedAndJournaledThroughFiles(t *testing.T) {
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
	record := Record{CacheInput: Input{Tree: r.tree, Event: &Origin{Offset: 2}}, Value: eventBody(edit("merge", "/site/filter", rules(900, 1400)))}
	for _, crashes := range []bool{true, false} {
		out, err := r.stream(record, 2)
		check(t, err)
		if last := &out[len(out)-1]; crashes {
			last.Rows = last.Rows[:len(last.Rows)/2]
		}
		for _, step := range out {
			r.write(step.Rows)
		}
		if r.read("/site/filter/rule", true) != rules(0, 1400) {
			t.Errorf("the tree reads wrongly (crashed: %t)", crashes)
		}
	}
	if left := r.untidy(); len(left) > 0 {
		t.Errorf("%v is left to do", left)
	}
}
