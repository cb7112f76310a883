package modules

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// The counts are yanglint's, with the 11 nodes and 2 lists of ietf-yang-schema-mount.
func TestRealModules(t *testing.T) {
	const shared = "../../../../shared/yang/"
	if _, err := os.Stat(shared); err != nil {
		t.Skip("the real modules are not in ../shared/yang")
	}
	for set, want := range map[string][2]int{"tapi": {2249, 198}, "onap-ran": {184, 38}} {
		outline, err := Read(shared+set, shared+"ietf")
		must(t, err)
		s, err := schema.New(outline)
		must(t, err)
		if nodes, lists := s.Root.Size(); [2]int{nodes, lists} != want {
			t.Errorf("%s has %d nodes and %d lists, want %d", set, nodes, lists, want)
		}
	}
}

// 3GPP's 92 modules have 1,487 lists among 12,612 nodes, of which 7,999 are distinct. Here all nodes are.
func TestASchemaOf3GPPsSizeIsSmall(t *testing.T) {
	var texts []string
	for i := range 92 {
		texts = append(texts, mod(fmt.Sprint("_3gpp-nr-nrm-function", i), chain(17, `
			list ManagedFunction%[1]d { key idx%[1]d; leaf idx%[1]d { type uint32; } container attributes {
				leaf userLabel%[2]d { type string; } leaf priorityLabel%[2]d { type uint32; } leaf adminState%[2]d { type string; }
				leaf operState%[2]d { type string; } leaf-list neighbours%[2]d { type int32; } leaf vendorName%[2]d { type string; } } }`)))
	}
	row, err := versioned.Marshal(schema.Stored{Outline: mustParse(t, texts...)})
	must(t, err)
	var table schema.Table
	before := liveBytes()
	for _, tag := range []string{"a", "b", "c"} {
		stored, err := versioned.Unmarshal[schema.Stored](row)
		must(t, err)
		table.Set(tag, &stored)
	}
	added := liveBytes() - before
	nodes, lists := table.Of("c").Root.Size()
	t.Logf("%d nodes and %d lists are stored in %d bytes, and add %d to the heap", nodes, lists, len(row), added)
	if nodes < 12_612 || lists < 1_487 || added > 5<<20 || len(row) > 1_000_000 {
		t.Error("the schema is too large, or the set too small")
	}
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // The second empties the encoder's pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
