package subscription

import "testing"

// A create that differs only in oldValues must be a duplicate, and an import must modify such a subscription.
func TestOldValuesMakeOptionsDiffer(t *testing.T) {
	if (Options{OldValues: true}).IsZero() || (Options{SyncOnStart: true}).Equal(Options{SyncOnStart: true, OldValues: true}) {
		t.Error("oldValues is overlooked")
	}
}
