package synced

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

func TestASnapshotComesBeforeTheChanges(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		steps.LoadDevice(t, d, "CH-1", `{"p":{"x":1},"q":{"y":1}}`)
		d.Subscribe("B-1", []string{"CH-1", "CH-2"})
		events := []*kgo.Record{
			harness.Event("CH-1", 0, harness.Edit("merge", "/p", `{"x":2}`)),
			harness.Event("CH-1", 1, harness.Edit("merge", "/p", `{"x":3}`)),
			harness.Event("CH-1", 2, harness.Edit("merge", "/q", `{"y":2}`)),
		}
		d.Publish(events[0])
		d.Drain()

		a := steps.FollowStreams(t, d, "A")
		steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}, "/p"), `"syncOnStart":true`))
		a.Next("CH-1", `snapshot 1/1 {"p":{"x":2}}`, "synced A-1 CH-2")
		d.Publish(events[1:]...)
		a.Next("CH-1", "event 1")

		// The request has turned data sync on, and a device gets its snapshot when it is loaded.
		harness.Check(t, steps.ResultSays(d.Run(`{"p":{"z":1},"r":1}`, "cache", "load", "CH-2", "-f", "-"), 0))
		a.Next("CH-2", "synced A-1 CH-2", `snapshot 1/1 {"p":{"z":1}}`)

		steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", `,"targetFilter":["CH-1"]`))
		a.Next("CH-1", `snapshot 1/1 {"p":{"x":3}}`, "synced A-1")
		a.Next("CH-2", "synced A-1")

		steps.Accept(t, d, "A-1", steps.ModifyType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p", "/q"), `"syncOnStart":true`))
		a.Next("CH-1", `snapshot 1/1 {"p":{"x":3},"q":{"y":2}}`, "synced A-1")
		a.Next("CH-2", "device-removed A-1", "synced A-1")

		d.Unsubscribe("A-1")
		a.Next("CH-1", "ended A-1 deleted")
		steps.WantRecords(t, "a client that asked for none of this", d.Read(d.Topic("B")), events)
	})
}

func TestNoOldEventFollowsASnapshot(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.MustRun(t, d, "schema", "add", steps.LabModules)
	const site = `{"lab:site":{"filter":{"rule":[%s]}}}`
	steps.LoadDevice(t, d, "ordered", fmt.Sprintf(site, `{"name":"a"}`))
	steps.LoadDevice(t, d, "loaded", `{"p":1}`)
	a := steps.FollowStreams(t, d, "A")
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"ordered", "loaded"}), `"syncOnStart":true`))
	a.Next("ordered", "snapshot 1/1 "+fmt.Sprintf(site, `{"name":"a"}`), "synced A-1")
	a.Next("loaded", `snapshot 1/1 {"p":1}`, "synced A-1")

	// Applied on top of the next snapshots, the first would put b before c again, and the last would undo the load.
	first := func(id int, name string) *kgo.Record {
		return harness.Event("ordered", id, fmt.Sprintf(`{"operation":"insert","where":"first","target":"/site/filter/rule=%[1]s","value":{"rule":[{"name":%[1]q}]}}`, name))
	}
	mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
	d.Publish(first(1, "b"), first(2, "c"), harness.Event("loaded", 3, harness.Edit("merge", "/", `{"p":2}`)))
	steps.DrainCache(t, d)
	steps.LoadDevice(t, d, "loaded", `{"p":3}`)
	steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", ""))
	mend()
	a.Next("ordered", "snapshot 1/1 "+fmt.Sprintf(site, `{"name":"c"},{"name":"b"},{"name":"a"}`), "synced A-1")
	a.Next("loaded", `snapshot 1/1 {"p":3}`, "synced A-1")
	d.Publish(first(4, "d"))
	a.Next("ordered", "event 4")
}

func TestARegionsSnapshotsFollowItsDevices(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	a := steps.FollowStreams(t, d, "A")
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"/Net=West"}), `"syncOnStart":true`))
	a.Next("", "synced A-1")

	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", "/Net=West/Node=1"))
	harness.Eventually(t, func() error { return steps.ResultSays(d.Run(`{"p":1}`, "cache", "load", "CH-1", "-f", "-"), 0) })
	a.Next("CH-1", "synced A-1", `snapshot 1/1 {"p":1}`)
	harness.Check(t, steps.ResultSays(d.Run(`{"p":2}`, "cache", "load", "CH-1", "-f", "-"), 0))
	a.Next("CH-1", `repair [{"edit-id":"1","operation":"replace","target":"/p","path":["p"],"value":{"p":2}}]`)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "update", "CH-1", "/Net=East/Node=1"))
	a.Next("CH-1", "device-removed A-1")
}

func TestALargeSnapshotComesInPartsThatItsTopicTakes(t *testing.T) {
	d := suite.Deploy(t, "A")
	steps.LimitRecords(t, d, d.Topic("A"), "20000")
	d.Start()
	steps.LoadDevice(t, d, "CH-1", harness.Device(200))
	large := fmt.Sprintf(`{"leaf":%q}`, steps.Noise(50_000))
	steps.LoadDevice(t, d, "CH-2", large)
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}), `"syncOnStart":true`))
	a := steps.FollowStreams(t, d, "A")
	a.Next("CH-2", "gap A-1 too-large", "synced A-1 CH-2")
	records := d.Read(d.Topic("A"))
	harness.Check(t, differencetest.Compare(steps.CopyOf(t, records, "CH-1"), []byte(harness.Device(200)), nil))
	if parts := len(steps.DeviceStream(records, "CH-1")); parts < 10 {
		t.Errorf("the snapshot has only %d parts", parts)
	}

	steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", `,"targetFilter":["CH-2"]`))
	a.Next("CH-2", "gap A-1 too-large", "synced A-1 CH-2")
	steps.LimitRecords(t, d, d.Topic("A"), "100000")
	steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", `,"targetFilter":["CH-2"]`))
	a.Next("CH-2", "snapshot 1/1 "+large, "synced A-1")
}

func TestModifyLosesAndRepeatsNothing(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-1", []string{"CH-1", "CH-2"}, "/p")
		change := func(handle string, id int) *kgo.Record { return harness.Event(handle, id, harness.Change("/p")) }
		var want []int
		for round := range 10 {
			for id := round * 50; id < round*50+50; id++ {
				if d.Publish(change("CH-1", id)); id%50 == 10 {
					d.Publish(d.Request(steps.ModifyType, harness.CreateBody("A-1", []string{fmt.Sprint("CH-", round+3), "CH-1"}, "/p", fmt.Sprint("/q", round))))
				}
				want = append(want, id)
			}
		}
		d.Await(d.Responses, 11)
		d.Drain()

		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(change("CH-1", 500), change("CH-2", 1000), change("CH-12", 501))
		d.AwaitMetric(1, steps.SuspendedGauge)
		if reply := d.Ask("A-1", d.Request(steps.ModifyType, harness.CreateBody("A-1", []string{"CH-2"}, "/a[b"))); reply.Reason == "" {
			t.Error("a broken filter was accepted")
		}
		mend()
		d.Await(d.Topic("A"), 502)
		d.Drain()
		steps.WantIDs(t, "A", d.Read(d.Topic("A")), append(want, 500, 501)...)
	})
}

func TestAReplayDeliversAgainAndGoesOnLive(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("B-1", []string{"CH-1"})
		start := time.Now().Add(-time.Hour).Truncate(time.Second)
		for id, target := range []string{"/p", "/p", "/q", "/p"} {
			event := harness.Event("CH-1", id, harness.Change(target))
			event.Timestamp = start.Add(time.Duration(id) * time.Minute)
			d.Publish(event)
		}
		d.Drain()
		a := steps.FollowStreams(t, d, "A")
		steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p"), `"notices":true`))
		replay := func(from time.Time) {
			steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", fmt.Sprintf(`,"from":%q`, from.Format(time.RFC3339))))
		}
		replay(start.Add(time.Minute))
		a.Next("CH-1", "event 1", "event 3", "synced A-1")
		d.Publish(harness.Event("CH-1", 4, harness.Change("/p")))
		a.Next("CH-1", "event 4")

		steps.DeleteBefore(t, d, d.Source, d.Read(d.Source)[0].Partition, 3)
		replay(start)
		a.Next("CH-1", "event 3", "event 4", "gap A-1 expired", "synced A-1")
		steps.WantIDs(t, "B", d.Read(d.Topic("B")), 0, 1, 2, 3, 4)
	})
}

func TestStopTimeAndExcludedOperations(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	a, body := steps.FollowStreams(t, d, "A"), harness.CreateBody("A-1", []string{"CH-1"})
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(body, `"notices":true,"excludedOperations":["delete"]`))
	d.Publish(harness.Event("CH-1", 0, harness.Edit("remove", "/p", "")), harness.Event("CH-1", 1, harness.Change("/p"), harness.Edit("delete", "/q", "")))
	a.Next("CH-1", "event 1")
	steps.WantValue(t, "the copy", steps.Only(t, d.Read(d.Topic("A"))), harness.Body(harness.Change("/p")))

	for wait := time.Second; ; wait *= 2 { // A busy machine may take the request only after its time.
		stop := fmt.Sprintf(`"notices":true,"stopTime":%q`, time.Now().Add(wait).Format(time.RFC3339Nano))
		if reply := d.Ask("A-1", d.Request(steps.ModifyType, steps.WithMembers(body, stop))); !strings.Contains(reply.Detail, "has passed") {
			break
		}
	}
	a.Next("CH-1", "ended A-1 stop-time")
	d.Publish(harness.Event("CH-1", 2, harness.Change("/p")))
	d.Drain()
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), -1, -1, 1)
	steps.Accept(t, d, "A-1", harness.CreateType, harness.CreateBody("A-1", []string{"CH-2"}))
}

func TestEveryLossGivesAGapNotice(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		steps.LimitRecords(t, d, d.Topic("A"), "10000")
		first := d.Start()
		a := steps.FollowStreams(t, d, "A")
		steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p/c"), `"notices":true`))
		good := func(id int) *kgo.Record { return harness.Event("CH-1", id, harness.Change("/p/c")) }
		junk, incomplete := good(1), good(4)
		junk.Value = []byte("{")
		incomplete.Value = []byte(strings.Replace(string(incomplete.Value), `"datastore-changes"`, `"incomplete-update":[null],"datastore-changes"`, 1))
		withheld := harness.Event("CH-1", 2, harness.Edit("merge", "/p", `"{\"c\":"`))
		d.Publish(good(0), junk, withheld, harness.Event("CH-1", 3, harness.Edit("merge", "/p/c", fmt.Sprintf("%q", steps.Noise(50_000)))), incomplete, good(5))
		a.Next("CH-1", "event 0", "gap A-1 unreadable", "gap A-1 unreadable", "gap A-1 too-large", "event 4", "gap A-1 incomplete-update", "event 5")

		partition := d.Read(d.Source)[0].Partition
		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(good(6))
		d.AwaitMetric(1, steps.SuspendedGauge)
		d.Drain()
		steps.DeleteBefore(t, d, d.Source, partition, 7)
		mend()
		a.Next("CH-1", "gap A-1 expired")

		harness.Check(t, first.Stop(harness.Context(t)))
		d.Publish(good(7))
		steps.DeleteBefore(t, d, d.Source, partition, 8)
		d.Start()
		a.Next("CH-1", "gap A-1 expired")

		steps.BreakTopic(t, d, "deleted", d.Topic("A"))()
		steps.FollowStreams(t, d, "A").Next("", "gap A-1 topic-recreated")
	})
}

func TestATreeEndsWithItsDevice(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	steps.MustRun(t, d, "client", "set", "A", "--allow-target", "/Net=West")
	register := func(alternateID string) {
		d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", alternateID))
		harness.Eventually(t, func() error { return steps.ResultSays(d.Run("", "device", "get", "CH-1"), 0, alternateID) })
	}
	register("/Net=East/Node=1")
	steps.LoadDevice(t, d, "CH-1", `{"secret":"east"}`)
	late := harness.Event("CH-1", 1, harness.Edit("merge", "/", `{"secret":"east, and late"}`))
	late.Timestamp = time.Now().Add(-time.Second)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "delete", "CH-1", ""))
	register("/Net=West/Node=1")
	d.Publish(late)
	steps.DrainCache(t, d)

	a := steps.FollowStreams(t, d, "A")
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"/Net=West"}), `"syncOnStart":true`))
	a.Next("CH-1", "synced A-1 CH-1")
	harness.Check(t, steps.ResultSays(d.Run("", "cache", "get", "CH-1"), 3, "no such node"))
	steps.LoadDevice(t, d, "CH-1", `{"p":"west"}`)
	harness.Eventually(t, func() error {
		if lines := steps.DeviceStream(d.Read(d.Topic("A")), "CH-1"); !slices.Equal(lines, []string{"synced A-1 CH-1", `snapshot 1/1 {"p":"west"}`}) {
			return fmt.Errorf("the tenant has got %q", lines)
		}
		return nil
	})
}
