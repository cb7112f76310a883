package synced

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAClientIsToldWhenKeysCannotBeMadeOut(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Start()
	synced, plain := steps.FollowStreams(t, d, "A"), steps.FollowStreams(t, d, "B")
	const data = `{"site":{"cell":[{"code":"4","pci":1}]}}`
	steps.LoadDevice(t, d, "CH-1", data)
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	synced.Next("CH-1", "snapshot 1/1 "+data, "synced A-1")

	// A merge that repeats all old entries changes none of them, and neither does a create.
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/site", `{"cell":[{"code":"4","pci":1},{"code":"5","pci":2}]}`)),
		harness.Event("CH-1", 2, harness.Edit("create", "/site", `{"cell":[{"code":"6","pci":3}]}`)))
	synced.Next("CH-1", "event 1", "event 2")

	steps.Accept(t, d, "B-1", harness.CreateType, steps.WithMembers(harness.CreateBody("B-1", []string{"CH-1"}, "/site/cell=4"), `"notices":true`))
	d.Publish(harness.Event("CH-1", 3, harness.Edit("merge", "/site", `{"cell":[{"code":"4","pci":9}]}`)))
	synced.Next("CH-1", "gap A-1 guessed-keys stale")
	plain.Next("CH-1", "gap B-1 unreadable")
}

func TestTreesAreStaleAfterAnotherConsumerOrALostInventory(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start("--concurrency=1")
	a := steps.FollowStreams(t, d, "A")
	steps.LoadDevice(t, d, "CH-1", `{"p":0}`)
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	a.Next("CH-1", `snapshot 1/1 {"p":0}`, "synced A-1")
	staleUntilLoaded := func(reason string) {
		t.Helper()
		a.Next("CH-1", "gap A-1 "+reason+" stale")
		steps.AwaitCommand(t, d, 0, "cache get CH-1", "stale", reason)
		steps.LoadDevice(t, d, "CH-1", `{"p":0}`)
		a.Next("CH-1", "repaired A-1")
	}

	foreign := d.Client(steps.MemberOptions(d, "ncmp", d.Source)...)
	a.Next("CH-1", "gap A-1 offsets-reset stale")
	steps.LoadDevice(t, d, "CH-1", `{"p":0}`) // It may take the very next event, so this load mends nothing.
	steps.CommandSays(t, d, 0, "cache get CH-1", "stale", "offsets-reset")
	foreign.Close()
	staleUntilLoaded("offsets-reset")
	steps.CommandSays(t, d, 0, "status", "LOST ncmp at 127.0.0.1", "read "+d.Source)

	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-devices-table"))
	staleUntilLoaded("topic-recreated")
}
