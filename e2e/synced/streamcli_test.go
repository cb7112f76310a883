package synced

import (
	"errors"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestModifyResyncTailAndMirrorCommands(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	mirrors := func(code int, flags, want string, faults ...string) {
		t.Helper()
		if got := steps.CommandSays(t, d, code, "mirror A -o json "+flags, faults...).Stdout; strings.TrimSpace(got) != want {
			t.Fatalf("the mirror is %s, want %s", got, want)
		}
	}
	steps.CommandSays(t, d, 0, "cache enable CH-1 CH-2")
	for _, handle := range []string{"CH-1", "CH-2"} {
		harness.Check(t, steps.ResultSays(d.Run(`{"p":{"c1":{"n":"<1>"},"c2":{"n":2}}}`, "cache", "load", handle), 0))
	}
	steps.CommandSays(t, d, 3, "mirror A", "no subscription with syncOnStart")
	steps.CommandSays(t, d, 3, "subscription modify A-1 -t CH-1", "unknown-id")
	steps.CommandSays(t, d, 0, "subscription create A-1 -t CH-1 -t CH-9 --filter /p/c1 --sync-on-start --stop-time 2099-01-01T01:00:00+01:00", "snapshots and changes of 2 targets")
	steps.CommandSays(t, d, 0, "subscription get A-1", "SYNC ON START yes NOTICES yes STOP TIME 2099-01-01T00:00:00Z")
	mirrors(3, "--read-only", `{"CH-1":{"p":{"c1":{"n":"<1>"}}}}`, "1 device without a snapshot: CH-9")
	steps.CommandSays(t, d, 0, "tail A --exit", "CH-1 snapshot 1/1", "A-1 notice synced on partition 1, without a snapshot of CH-9")

	// What get prints keeps the options through a modify.
	edited := strings.NewReplacer("CH-9", "CH-2", "/p/c1", "/p/c2").Replace(steps.CommandSays(t, d, 0, "subscription get A-1 -o json").Stdout)
	harness.Check(t, steps.ResultSays(d.Run(edited, "subscription", "modify", "-f", "-"), 0, "A-1 accepted"))
	steps.CommandSays(t, d, 0, "subscription get A-1 -o json", strings.TrimSpace(edited))
	steps.CommandSays(t, d, 0, `publish CH-2 --path /p/c2 --value {"n":3}`)
	steps.CommandSays(t, d, 0, "subscription resync A-1 --from start", "the client's changes since 1970")
	const both = `{"CH-1":{"p":{"c2":{"n":2}}},"CH-2":{"p":{"c2":{"n":3}}}}`
	mirrors(0, "--read-only --max-age 1h", both)
	steps.CommandSays(t, d, 0, "tail A --exit --target CH-9", "notice device-removed for A-1")

	// Without the topic's first records, only a resync gives the whole state.
	ends, err := d.Cluster.Admin.ListEndOffsets(harness.Context(t), d.Topic("A"))
	harness.Check(t, err)
	deleted, err := d.Cluster.Admin.DeleteRecords(harness.Context(t), ends.Offsets())
	harness.Check(t, errors.Join(err, deleted.Error()))
	steps.CommandSays(t, d, 3, "mirror A --read-only", "oldest records have expired")
	mirrors(0, "", both)
}

func TestTheMirrorCommandLeavesOutAnEndedSubscriptionsDevices(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.CommandSays(t, d, 0, "subscription create A-1 -t CH-1 --sync-on-start")
	harness.Check(t, steps.ResultSays(d.Run(`{"n":1}`, "cache", "load", "CH-1"), 0))
	steps.AwaitCommand(t, d, 0, "mirror A -o json", `{"CH-1":{"n":1}}`)
	steps.CommandSays(t, d, 0, "subscription delete A-1")
	steps.AwaitCommand(t, d, 0, "tail A --exit", "ended (deleted) on partition 0", "ended (deleted) on partition 1")
	steps.CommandSays(t, d, 0, "subscription create A-2 -t CH-2 --sync-on-start")
	if got := steps.CommandSays(t, d, 3, "mirror A -o json", "without a snapshot: CH-2").Stdout; got != "{}\n" {
		t.Errorf("the mirror is %s", got)
	}
}
