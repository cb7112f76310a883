package tables

import (
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

func TestASubscriptionThatBecomesPlainIsOwedNoSnapshots(t *testing.T) {
	var row Registration
	request := subscription.Request{Kind: subscription.Create, ID: "A-1", Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}
	request.Options.SyncOnStart = true
	row.accept(RegistryInput{Request: &request}, 0, time.Now())
	if !row.Sync.Pending() {
		t.Fatal("syncOnStart has asked for no snapshots")
	}
	request.Kind, request.Options = subscription.Modify, subscription.Options{Notices: true}
	row.accept(RegistryInput{Request: &request}, 1, time.Now())
	if row.Sync.Pending() {
		t.Errorf("it still asks for %+v", row.Sync.Snapshots)
	}
}

// The last release would fail to compile the filter.
func TestAConditionIsStoredInTheThirdFormat(t *testing.T) {
	for filter, want := range map[string]int{"/l[a=1]": 2, "/l[a>1]": 3} {
		row := Registration{Terms: subscription.Terms{{Filters: []string{filter}}}, Options: subscription.Options{SyncOnStart: true}}
		input := RegistryInput{Request: &subscription.Request{Terms: row.Terms, Options: row.Options}}
		if row.Format().Version != want || input.Format().Version != want {
			t.Errorf("%s has the formats %v and %v", filter, row.Format(), input.Format())
		}
	}
}
