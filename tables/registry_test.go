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
