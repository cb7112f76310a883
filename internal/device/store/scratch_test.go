package store

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// outgrow sets more rows than a draft keeps in memory.
func outgrow(draft *tree.Draft) {
	for i := range 100 {
		draft.Set(fmt.Sprintf("large/%d/", i), make([]byte, 100<<10))
	}
}

func TestADraftInAFileIsLikeOneInMemory(t *testing.T) {
	k := newKeptTable(t)
	k.grow(300)
	rows := k.start().Rows(0)
	defer rows.Close()
	filed, memory := rows.Draft(rows), tree.NewDraft(rows, nil)
	k.grow(600)
	for i, row := range k.log[300:] {
		for _, draft := range []*tree.Draft{filed, memory} {
			if draft.Set(row.Key, row.Value); i == 100 {
				outgrow(draft)
			}
		}
		other := k.log[k.random.IntN(len(k.log))].Key
		gotKey, got := filed.Seek(other, "CH/")
		wantKey, want := memory.Seek(other, "CH/")
		if gotKey != wantKey || !slices.Equal(got, want) || !reflect.DeepEqual(filed.Get(other), memory.Get(other)) {
			t.Fatalf("after %d changes, the drafts differ at %s", i, other)
		}
	}
	if !maps.Equal(all(filed), all(memory)) || !reflect.DeepEqual(slices.Collect(filed.Changes()), slices.Collect(memory.Changes())) {
		t.Error("the drafts' rows or changes differ")
	}
	during := k.files(temporaryKind + "*")
	if filed.Close(); len(during) != 1 || len(k.files(temporaryKind+"*")) > 0 || rows.Err() != nil {
		t.Errorf("it has %v, leaves %v, and gives %v", during, k.files("*"), rows.Err())
	}
}

func TestADraftWhoseFileHasFailedIsNeverKept(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	store, err := k.open()
	check(t, err)
	check(t, k.catchUp(store, 0))
	store.dir.dir = os.DevNull + "/state"
	rows := store.Rows(0)
	draft := rows.Draft(rows)
	k.grow(1)
	draft.Set(k.log[100].Key, k.log[100].Value)
	if outgrow(draft); rows.Err() == nil || !strings.Contains(rows.Err().Error(), "--state-dir") || store.Err() == nil {
		t.Errorf("the rows give %v, and the store %v", rows.Err(), store.Err())
	}
	rows.Keep(draft, k.record(100))
	rows.Close()
	if store.Close(); k.restart() != 0 {
		t.Error("its folder was kept")
	}
}

func TestTheFilesOfADraftThatACrashHasLeftAreDeleted(t *testing.T) {
	k, running := newKeptTable(t), t.TempDir()
	draft, fault := TemporaryDraft(running)
	defer draft.Close()
	outgrow(draft)
	check(t, fault())
	check(t, os.CopyFS(k.state.dir, os.DirFS(running)))
	left := k.files(temporaryKind + "*")
	if k.restart(); len(left) != 1 || len(k.files(temporaryKind+"*")) > 0 {
		t.Errorf("of %v, a start leaves %v", left, k.files("*"))
	}
}
