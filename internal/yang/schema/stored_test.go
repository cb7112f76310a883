package schema

import (
	"bytes"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

func stored(outline Outline) Stored {
	return Stored{Added: time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC), Outline: outline}
}

func encode(t *testing.T, outline Outline) []byte {
	t.Helper()
	row, err := versioned.Marshal(stored(outline))
	if err != nil {
		t.Fatal(err)
	}
	return row
}

func TestStoredFormat(t *testing.T) {
	checkGolden(t, "testdata/schema.v1.json", sample())

	// The releases ignore these members, and do without what they say.
	more := sample()
	more.Modules[0].Namespace = "urn:example:first"
	more.Nodes[len(more.Nodes)-2].MountPoint = true
	more.Types[0] = Type{Forms: []Form{Integer, Time, Domain}, Ranges: []Range{{Form: Integer, Min: "1", Max: "9", Quoted: true}}}
	checkGolden(t, "testdata/schema-with-mount-point.v1.json", more)
}

// A schema's ID names the rows of cached trees, so a stored schema must keep it.
func TestAStoredSchemaKeepsItsID(t *testing.T) {
	if id := mustNew(t, sample()).ID; id != "d497eb1a8bd418f2" {
		t.Errorf("its ID is now %s", id)
	}
}

func checkGolden(t *testing.T, file string, outline Outline) {
	t.Helper()
	golden, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if written := encode(t, outline); !bytes.Equal(written, bytes.TrimSpace(golden)) {
		t.Errorf("it is now written as %s", written)
	}
	if got, err := versioned.Unmarshal[Stored](golden); err != nil || !reflect.DeepEqual(got, stored(outline)) {
		t.Errorf("it reads as %+v, %v", got, err)
	}
}

func TestTable(t *testing.T) {
	var table Table
	if table.Of("a") != nil || len(table.List()) != 0 {
		t.Error("a new table has schemas")
	}
	other := sample()
	other.Modules[0].Revision = "2025-01-01"
	table.Set("c", new(stored(other)))
	table.Set("b", new(stored(sample())))
	table.Set("a", new(stored(sample())))
	shared := table.Of("a")
	if shared == nil || table.Of("b") != shared || table.Of("c").ID == shared.ID {
		t.Fatal("equal outlines, and only those, must share a schema")
	}
	if list := table.List(); len(list) != 3 || list[0].Tag != "a" || list[2].Tag != "c" || !list[0].Added.Equal(stored(other).Added) {
		t.Errorf("the list is %v", list)
	}
	for _, value := range []*Stored{nil, new(stored(Outline{}))} {
		table.Set("a", new(stored(sample())))
		if table.Set("a", value); table.Of("a") != nil || table.Of("b") != shared {
			t.Errorf("%v must remove its own tag, and no other", value)
		}
	}
}
