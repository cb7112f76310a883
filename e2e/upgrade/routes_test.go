package upgrade

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// The last release kept no usable entries in the routes table for a modified subscription, or for a tenant's large one.
func TestSubscriptionsThatTheReleaseLeftOutOfTheRoutesTableGetIntoIt(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	current, released := d.Binary, steps.ReleasedBinary(t, harness.LastRelease)
	sent := 0
	wantServed := func() {
		t.Helper()
		d.Publish(harness.Event("CH-2", sent, harness.Change("/p")), harness.Event("CH-1", 1000+sent, harness.Change("/other")))
		sent++
		d.Drain()
		for _, client := range []string{"A", "B"} {
			steps.WantIDs(t, client, d.Read(d.Topic(client)), steps.IDRange(0, sent)...)
		}
	}

	// A new forwarder serves what an old registry accepts.
	d.Binary = released
	old := d.Start("--roles=subscriptions")
	d.Binary = current
	forwarder := d.Start("--roles=forward")
	d.Subscribe("A-1", []string{"CH-1"}, "/other")
	steps.Accept(t, d, "A-1", steps.ModifyType, harness.CreateBody("A-1", []string{"CH-2"}, "/p"))
	steps.MustRun(t, d, "client", "set", "B")
	d.Subscribe("B-1", steps.Numbered("CH-", 1001), "/p")
	wantServed()
	before := steps.RoutesEntries(t, d, "CH-2")

	harness.Check(t, old.Stop(harness.Context(t)))
	d.Start("--roles=subscriptions")
	harness.Eventually(t, func() error {
		entries := steps.RoutesEntries(t, d, "CH-2")
		if len(entries["A-1"]) != 1 || slices.Equal(entries["A-1"], before["A-1"]) || len(entries["B-1"]) != 1 || len(steps.RoutesEntries(t, d, "")) != 2 {
			return fmt.Errorf("the routes table has %q, and had %q", entries, before)
		}
		return nil
	})
	wantServed()

	// An old forwarder still serves them beside the new records.
	harness.Check(t, forwarder.Stop(harness.Context(t)))
	d.Binary = released
	d.Start("--roles=forward")
	wantServed()
}
