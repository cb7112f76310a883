package faults

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestTheCheckerFindsEachKindOfFault(t *testing.T) {
	var records []*kgo.Record
	for _, id := range []int{1, 4, 2, 4, 7} {
		records = append(records, harness.Event("CH-1", id))
	}
	records = append(records, harness.Event("CH-2", 3, harness.Change("/secret")))
	want := steps.Findings{Lost: []int{5}, Repeated: []int{4}, Reordered: []int{2}, Leaked: []int{7, 3}}
	if got := steps.Audit(records, []int{1, 2, 3, 4, 5}, "secret"); got.String() != want.String() {
		t.Errorf("got %v, want %v", got, want)
	}
}
