package steps

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// SubscribeExample makes the two subscriptions of the manual's example.
func SubscribeExample(d *harness.Deployment) {
	d.Subscribe("A-10", []string{"CH-1"}, "/p/c1", "/p/c2")
	d.Subscribe("B-52", []string{"CH-1", "CH-4"}, "/p/c2", "/p/c3")
}

// ExampleEvents are the example's six events.
func ExampleEvents() []*kgo.Record {
	return []*kgo.Record{
		harness.Event("CH-1", 1, harness.Change("/p/c1")),
		harness.Event("CH-1", 2, harness.Change("/p/c2")),
		harness.Event("CH-1", 3, harness.Change("/p/c3")),
		harness.Event("CH-4", 4, harness.Change("/p/c2")),
		harness.Event("CH-4", 5, harness.Change("/p/c3")),
		harness.Event("CH-1", 6, harness.Change("/p/c4")),
	}
}

// VerifyExample checks who has got which of the example's events.
func VerifyExample(t *testing.T, d *harness.Deployment) {
	t.Helper()
	d.Drain()
	WantIDs(t, "A", d.Read(d.Topic("A")), 1, 2)
	WantIDs(t, "B", d.Read(d.Topic("B")), 2, 3, 4, 5)
	WantIDs(t, "the common topic", d.Read(d.Common), 1, 2, 3, 4, 5, 6)
}
