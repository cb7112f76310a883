package faults

import (
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestALateInventoryIsNotedWhenItBeginsAndEnds(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"the forwarder goes on", "the forwarder is killed"} {
		t.Run(end, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			d.CreateTopics(1, d.Lifecycle)
			forwarder := d.Start("--roles=forward")
			d.Start("--roles=cache")
			keeper := d.Start("--roles=subscriptions")
			steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"/S=W"}), `"notices":true`))
			create := func(handle string) {
				d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", handle, "/S=W/M="+handle))
			}
			change := func(handle string, id int) {
				d.Publish(harness.Event(handle, id, harness.Change("/p")))
				d.Drain()
			}
			wantWrites := func(when string, want int) {
				t.Helper()
				got := 0
				for _, record := range d.Read(d.Group + "-losses") {
					if strings.HasPrefix(string(record.Key), "late-inventory/") {
						got++
					}
				}
				if got != want {
					t.Fatalf("%s, the note was written %d times, want %d", when, got, want)
				}
			}
			awaitGaps := func(want int) {
				harness.EventuallyTrue(t, "A is told", func() bool {
					lines := steps.DeviceStream(d.Read(d.Topic("A")), "")
					return len(slices.DeleteFunc(lines, func(line string) bool { return line != "gap A-1 late-inventory" })) >= want
				})
			}
			create("ch-1")
			change("ch-1", 1)
			harness.Check(t, keeper.Stop(harness.Context(t)))
			create("ch-2")
			wantWrites("before any event was matched late", 0)

			change("ch-2", 2)
			wantWrites("at the first commit", 1)
			change("ch-2", 3)
			awaitGaps(1)
			wantWrites("after another batch", 1)
			steps.CommandSays(t, d, 0, "status", "events are matched against an inventory that lacks lifecycle events")

			if end == "the forwarder is killed" {
				forwarder.Kill()
				d.Launch("--roles=forward")
			}
			d.Start("--roles=subscriptions")
			steps.AwaitCommand(t, d, 0, "status", "events were matched against an inventory that lacked lifecycle events")
			awaitGaps(2)
			wantWrites("once the inventory has caught up", 2)
			if losses := lossesOf(t, d); len(losses) != 1 || losses[0].Kind != "late-inventory" {
				t.Errorf("status has %+v, want one note", losses)
			}
		})
	}
}
