package subscriptions

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// Nobody takes the lifecycle events here, so each wait for them is in vain, and is counted.
func TestOnlyTheEventsOfAChangingDeviceWaitForTheInventory(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(2, d.Lifecycle)
	forwarder := d.Start("--roles=forward,cache")
	keeper := d.Start("--roles=subscriptions")
	announce := func(kind, handle, alternateID string) {
		d.Publish(harness.LifecycleEvent(d.Lifecycle, kind, handle, alternateID))
	}
	wantLate := func(when string, want float64) {
		t.Helper()
		metrics, err := forwarder.Metrics(harness.Context(t))
		if got := metrics.Sum("cmrelay_inventory_late_total"); got != want || err != nil {
			t.Fatalf("%s, the forwarder has waited in vain %.0f times, %v; want %.0f", when, got, err, want)
		}
	}
	wantStale := func(when string, want bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			result := d.Run("", "cache", "get", "ch-2")
			if strings.Contains(result.Stderr, "late-inventory") != want || result.Code != 0 {
				return fmt.Errorf("%s, cache get says %q", when, result.Stderr)
			}
			return nil
		})
	}
	d.Subscribe("A-1", []string{"/S=W"})
	announce("create", "ch-1", "/S=W/M=1")
	announce("create", "ch-2", "/S=W/M=2")
	steps.LoadDevice(t, d, "ch-2", `{"p":0}`)
	forwardChanges(d, 1, "ch-1", "/p")
	harness.Check(t, keeper.Stop(harness.Context(t)))

	announce("create", "ch-3", "/S=W/M=3")
	announce("update", "ch-2", "/S=W/M=two")
	forwardChanges(d, 2, "ch-1", "/p", "/S=W/M=1", "/p", "stranger", "/p")
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 2, 3)
	wantLate("after events of other devices", 0)

	forwardChanges(d, 5, "ch-3", "/p")
	wantLate("after an event of a new device", 1)
	if notes := d.Read(d.Group + "-losses"); slices.ContainsFunc(notes, func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte(`"trees"`)) }) {
		t.Error("an event that has its cm-handle id has put the trees in doubt")
	}

	forwardChanges(d, 6, "S=W,M=two", "/p")
	wantStale("after an event with an alternate id that is not known yet", true)
	load := func() { harness.Check(t, steps.ResultSays(d.Run(`{"p":1}`, "cache", "load", "ch-2", "-f", "-"), 0)) }
	load()
	wantStale("after a load that more such events may follow", true)

	d.Start("--roles=subscriptions")
	steps.AwaitCommand(t, d, 0, "status", "events were matched against an inventory that lacked lifecycle events")
	load()
	wantStale("after the inventory has caught up, and a load", false)
}
