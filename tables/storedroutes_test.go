package tables

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

func TestStoredRoutesChangeAsDecodedOnesDo(t *testing.T) {
	entries := []string{"A-1#1#0", "A-1#1#0,1", "A-10#2#0", "A-1 #3#0", ",#4#0", "]}#5#0", "Z<&>#6#0", `B-","#7#0`, "B-é\u2028#8#0"}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var own StoredRoutes
		var model Routes
		if seed%2 == 0 {
			own.Value = []byte(`{"format":1,"data":["junk"x]}`)
		}
		for serial := range int64(60) {
			var change RouteChange
			switch entry := entries[random.IntN(1+int(seed)%len(entries))]; random.IntN(12) {
			case 0:
			case 1:
				change.DataSync = new(random.IntN(2) == 0)
			case 2, 3, 4, 5, 6:
				change.Add = entry
			default:
				change.Remove = entry
			}
			var want []byte
			var wantWrite bool
			if model, wantWrite = model.Apply(change, serial+1); len(model) > 0 {
				want, _ = versioned.Marshal(model)
			}
			next, write, err := own.Apply(change, serial+1)
			if write {
				own = next
			}
			got := own.Value
			if err != nil || write != wantWrite || write && (string(got) != string(want) || (got == nil) != (want == nil)) {
				t.Fatalf("seed %d: %+v gives %s, %t, %v; want %s, %t", seed, change, got, write, err, want, wantWrite)
			}
		}
	}
}

func TestARowOfALaterReleaseIsNotChanged(t *testing.T) {
	own := StoredRoutes{Value: []byte(`{"format":99,"data":["A-1#1#0"]}`)}
	if _, _, err := own.Apply(RouteChange{Add: "B-1#2#0"}, 3); !errors.Is(err, versioned.ErrLaterFormat) {
		t.Errorf("it gives %v", err)
	}
}
