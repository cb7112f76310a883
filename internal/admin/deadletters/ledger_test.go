package deadletters

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A change to a row's key or value would make an upgrade deliver everything again.
func TestLedgerRowsKeepTheirFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/entry-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	letter := Letter{Letter: deadletter.Letter{Source: "in/2/7"}, Record: &kafka.Record{Key: []byte("CH-1"), Value: []byte("{}")}}
	ledger := &Ledger{entries: map[string]map[string]entry{}}
	row, err := ledger.record(letter.event(), "out", entry{At: time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC), Done: true})
	if err != nil || string(row.Key) != "in/2/7/20107909cedd0da7 out" || !slices.Equal(row.Value, golden) {
		t.Fatalf("got %s = %s, %v", row.Key, row.Value, err)
	}
	if err := ledger.apply(row); err != nil || !slices.Equal(ledger.Replayed(letter), []string{"out"}) {
		t.Errorf("read back %v, %v", ledger.entries, err)
	}
}
