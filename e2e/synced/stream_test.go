package synced

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

const shelfModules = "internal/yang/difference/testdata/shelf"

func TestTheStreamCases(t *testing.T) {
	var cases []struct {
		Name, Part   string
		Tree, Expect json.RawMessage
		Filters      []string
		Events       [][]json.RawMessage
		Ordered      bool
	}
	harness.Check(t, json.Unmarshal([]byte(steps.RepositoryFile(t, "internal/yang/difference/testdata/copies.json")), &cases))
	if len(cases) < 6 {
		t.Fatalf("there are only %d cases", len(cases))
	}
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		steps.MustRun(t, d, "schema", "add", shelfModules)
		for i, c := range cases {
			handle, id := fmt.Sprint("CH-", i), fmt.Sprint("A-", i)
			steps.LoadDevice(t, d, handle, string(c.Tree))
			steps.SubscribeSynced(t, d, id, []string{handle}, c.Filters...)
			steps.AwaitSynced(t, d, "A", id, 1)
			for n, edits := range c.Events {
				var texts []string
				for _, edit := range edits {
					texts = append(texts, string(edit))
				}
				d.Publish(harness.Event(handle, n, texts...))
			}
			steps.DrainCache(t, d)
			ordered := func([]string) bool { return c.Ordered }
			records := d.Read(d.Topic("A"))
			if err := differencetest.Compare(steps.CopyOf(t, records, handle), c.Expect, ordered); err != nil {
				t.Errorf("%s: the live copy: %v", c.Name, err)
			}
			if snapshots := strings.Count(strings.Join(steps.DeviceStream(records, handle), "\n"), "snapshot "); snapshots != 1 {
				t.Errorf("%s: the client got %d snapshots", c.Name, snapshots)
			}
			steps.Accept(t, d, id, steps.ResyncType, steps.ResyncBody(id, ""))
			steps.AwaitSynced(t, d, "A", id, 2)
			if err := differencetest.Compare(steps.CopyOf(t, d.Read(d.Topic("A")), handle), c.Expect, ordered); err != nil {
				t.Errorf("%s: a new snapshot: %v", c.Name, err)
			}
		}
	})
}

func TestAChangeIsABinaryCloudEventInOneSpelling(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	const alternateID = "/Net=West/Node=1"
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", alternateID))
	steps.AwaitCommand(t, d, 0, "device get CH-1", alternateID)
	steps.LoadDevice(t, d, "CH-1", `{"site":{"cell":[{"id":"a/b","pci":1,"label":"n"}]}}`)
	a := steps.FollowStreams(t, d, "A")
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1"}, "//pci"), `"syncOnStart":true,"oldValues":true`))
	a.Next("CH-1", `snapshot 1/1 {"site":{"cell":[{"id":"a/b","pci":1}]}}`, "synced A-1")

	set := func(leaf, value string) string { return harness.Edit("update", "/site/cell[@id='a/b']/"+leaf, value) }
	structured := &kgo.Record{
		Key: []byte(alternateID), Headers: harness.Headers("content-type", "application/cloudevents+json", "trace", "t1", "cmrelay-snapshot", "1/1"),
		Value: []byte(`{"specversion":"1.0","id":"3","source":"dmi","type":"change","datacontenttype":"application/json","data":` + harness.Body(set("pci", "2")) + `}`),
	}
	d.Publish(harness.Event("CH-1", 1, set("pci", "1")), harness.Event("CH-1", 2, set("label", `"m"`)))
	d.Drain()
	d.Publish(structured)
	a.Next("CH-1", "event 3")

	records := d.Read(d.Topic("A"))
	change := records[slices.IndexFunc(records, func(r *kgo.Record) bool { return harness.ID(r) == 3 })]
	for name, want := range map[string]string{
		"ce_specversion": "1.0", "ce_source": "dmi", "ce_type": "change", "content-type": "application/json", "trace": "t1",
		"cmrelay-snapshot": "", "cmrelay-alternate-id": alternateID,
		"cmrelay-origin": fmt.Sprintf("%d/%d/%d/CH-1", structured.Partition, structured.Offset, structured.Timestamp.UnixMilli()),
	} {
		if got := harness.Header(change, name); got != want {
			t.Errorf("the header %s is %q, want %q", name, got, want)
		}
	}
	const want = `[{"edit-id":"1","operation":"replace","target":"/site/cell=a%2Fb/pci","path":["site","cell",{"id":"a/b"},"pci"],"value":{"pci":2},"old-value":{"pci":1}}]`
	if got := string(steps.EditsOf(change)); got != want {
		t.Errorf("the edits are %s, want %s", got, want)
	}
}

func TestAnUnloadedDeviceIsSentOnceItHoldsSomething(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	a := steps.FollowStreams(t, d, "A")
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"}, "/p")
	a.Next("CH-1", "synced A-1 CH-1")
	d.Publish(harness.Event("CH-1", 1, harness.Change("/q")), harness.Event("CH-1", 2, harness.Change("/p")))
	a.Next("CH-1", `snapshot 1/1 {"p":{"leaf":1}}`)
	d.Publish(harness.Event("CH-1", 3, harness.Edit("merge", "/p", `{"leaf":2}`)))
	a.Next("CH-1", "event 3")
	steps.DrainCache(t, d)
	steps.LoadDevice(t, d, "CH-1", `{"p":{"leaf":2}}`)
	a.Next("CH-1", `snapshot 1/1 {"p":{"leaf":2}}`)
	steps.MustRun(t, d, "cache", "disable", "CH-1")
	a.Next("CH-1", `snapshot 1/1 {}`)

	var stale []string
	for _, record := range d.Read(d.Topic("A")) {
		if harness.Header(record, "cmrelay-snapshot") != "" {
			stale = append(stale, harness.Header(record, "cmrelay-stale"))
		}
	}
	if !slices.Equal(stale[:3], []string{"unloaded", "", "unloaded"}) {
		t.Errorf("the snapshots are stale for %q", stale)
	}
}

// With "*", even a cm-handle that nothing has named loses no event while its data sync is turned on.
func TestTheFirstEventsOfAnUnknownDeviceAreNotLost(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.SubscribeSynced(t, d, "A-1", []string{"*"})
	for id, leaf := range []string{"a", "b", "c"} {
		d.Publish(harness.Event("NEW", id, harness.Edit("merge", "/", fmt.Sprintf(`{%q:1}`, leaf))))
	}
	const want = `{"a":1,"b":1,"c":1}`
	steps.AwaitCommand(t, d, 0, "cache get NEW", `"a": 1, "b": 1, "c": 1`)
	harness.Eventually(t, func() error {
		return differencetest.Compare(steps.CopyOf(t, d.Read(d.Topic("A")), "NEW"), []byte(want), nil)
	})
}

func TestALongListWithoutKeysHasASnapshotAndTakesThePlaceOfALargeChange(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.MustRun(t, d, "schema", "add", shelfModules)
	var entries []string
	for i := range 15_000 {
		entries = append(entries, fmt.Sprintf(`{"text":"%0100d"}`, i))
	}
	box := func(entries []string) string { return `{"shelf:box":{"log":[` + strings.Join(entries, ",") + `]}}` }
	steps.LoadDevice(t, d, "CH-1", box(entries))
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	steps.AwaitSynced(t, d, "A", "A-1", 1)
	inOrder := func([]string) bool { return true }
	harness.Check(t, differencetest.Compare(steps.CopyOf(t, d.Read(d.Topic("A")), "CH-1"), []byte(box(entries)), inOrder))

	d.Publish(harness.Event("CH-1", 1, harness.Edit("delete", "/shelf:box/log[1]", "")))
	harness.Eventually(t, func() error {
		return differencetest.Compare(steps.CopyOf(t, d.Read(d.Topic("A")), "CH-1"), []byte(box(entries[1:])), inOrder)
	})
	if slices.Contains(steps.DeviceStream(d.Read(d.Topic("A")), "CH-1"), "event 1") {
		t.Error("the change came as one record")
	}
}

// syncTwo gives the client A the snapshots of CH-1 and CH-2, which lie in the region /Net=West.
func syncTwo(t *testing.T, d *harness.Deployment) *steps.Streams {
	t.Helper()
	a := steps.FollowStreams(t, d, "A")
	harness.Check(t, steps.ResultSays(d.Run("cm-handle,alternate-id\nCH-1,/Net=West/Node=1\nCH-2,/Net=West/Node=2\n", "device", "import", "-f", "-"), 0))
	for _, handle := range []string{"CH-1", "CH-2"} {
		steps.LoadDevice(t, d, handle, `{"p":0}`)
	}
	steps.SubscribeSynced(t, d, "A-1", []string{"/Net=West"}, "/p")
	for _, handle := range []string{"CH-1", "CH-2"} {
		a.Next(handle, `snapshot 1/1 {"p":0}`, "synced A-1")
	}
	return a
}

func setLeaf(handle, leaf string, id int) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", "/", fmt.Sprintf(`{%q:%d}`, leaf, id)))
}

func TestABrokenSyncedClientGetsSnapshotsOfWhatChangedAndHoldsUpNobody(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		a, b := syncTwo(t, d), steps.FollowStreams(t, d, "B")
		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(setLeaf("CH-1", "p", 1), setLeaf("CH-2", "q", 2))
		d.AwaitMetric(1, steps.SuspendedGauge)
		steps.AwaitCommand(t, d, 0, "client list", "topic-forbidden")
		steps.SubscribeSynced(t, d, "B-1", []string{"CH-1"}, "/p")
		b.Next("CH-1", `snapshot 1/1 {"p":1}`, "synced B-1")
		d.Publish(setLeaf("CH-1", "p", 3))
		b.Next("CH-1", "event 3")

		mend()
		a.Next("CH-1", `snapshot 1/1 {"p":3}`)
		d.Publish(setLeaf("CH-1", "p", 4), setLeaf("CH-2", "p", 5))
		a.Next("CH-1", "event 4")
		a.Next("CH-2", "event 5")
	})
}

func TestOnlyWhatAltersAClientsPartSendsItAnything(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	a := syncTwo(t, d)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "update", "CH-1", "/Net=West/Node=1", "rack", "7"))
	steps.AwaitCommand(t, d, 0, "device get CH-1", "rack")
	d.Subscribe("B-1", []string{"*"})
	steps.Accept(t, d, "A-1", steps.ModifyType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}, "/p"), `"syncOnStart":true`))
	a.Next("CH-1", "synced A-1")
	steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", `,"targetFilter":["/Net=West/Node=2"]`))
	a.Next("CH-2", "synced A-1", `snapshot 1/1 {"p":0}`, "synced A-1")
	d.Publish(setLeaf("CH-1", "p", 1))
	a.Next("CH-1", "synced A-1", "event 1")

	steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", fmt.Sprintf(`,"from":%q`, time.Now().Add(-time.Hour).Format(time.RFC3339))))
	a.Next("CH-1", `snapshot 1/1 {"p":1}`, "synced A-1")
}

func TestAStreamOfRequestsForOneDeviceRestartsNoOther(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	syncTwo(t, d)
	d.Publish(d.Request(steps.ResyncType, steps.ResyncBody("A-1", "")))
	var last string
	for id := 1; id <= 30; id++ {
		request := d.Request(steps.ResyncType, steps.ResyncBody("A-1", `,"targetFilter":["CH-1"]`))
		last = harness.Header(request, "ce_id")
		d.Publish(request, setLeaf("CH-2", "p", id))
		d.Drain()
	}
	steps.AwaitAnswer(t, d, "A", last)
	steps.DrainCache(t, d)
	lines := strings.Join(steps.DeviceStream(d.Read(d.Topic("A")), "CH-2"), "\n")
	if snapshots, events := strings.Count(lines, "snapshot "), strings.Count(lines, "event "); snapshots != 2 || events != 30 {
		t.Errorf("the other device got %d snapshots and %d changes, want 2 and 30", snapshots, events)
	}
}

func TestAClientChangesBetweenPlainAndSynced(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		proxy := d.Proxy()
		d.Start("--roles=subscriptions,cache")
		proxy.Start("--roles=forward")
		steps.LoadDevice(t, d, "CH-1", `{"p":0}`)
		a, body := steps.FollowStreams(t, d, "A"), harness.CreateBody("A-1", []string{"CH-1"})
		steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(body, `"notices":true`))
		d.Publish(setLeaf("CH-1", "p", 1))
		a.Next("CH-1", "event 1")
		steps.Accept(t, d, "A-1", steps.ResyncType, steps.ResyncBody("A-1", ""))
		a.Next("CH-1", `snapshot 1/1 {"p":1}`, "synced A-1")

		// A copy that the forwarder has in hand must land before the snapshot.
		proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Is(kmsg.Produce, d.Topic("A")) }))
		d.Publish(setLeaf("CH-1", "p", 2))
		proxy.AwaitFaults(1)
		modified := time.Now()
		steps.Accept(t, d, "A-1", steps.ModifyType, steps.WithMembers(body, `"syncOnStart":true`))
		harness.EventuallyTrue(t, "the owner has seen the request", func() bool {
			return slices.ContainsFunc(d.Read(d.Group+"-cache-input"), func(r *kgo.Record) bool {
				return strings.Contains(harness.Header(r, "cmrelay-cache"), `"question"`) && r.Timestamp.After(modified)
			})
		})
		proxy.Intercept(nil)
		a.Next("CH-1", "event 2")
		a.Next("CH-1", `snapshot 1/1 {"p":2}`, "synced A-1")
		d.Publish(setLeaf("CH-1", "p", 3))
		a.Next("CH-1", "event 3")

		steps.Accept(t, d, "A-1", steps.ModifyType, body)
		a.Next("CH-1", "gap A-1 not-synced")
		event := setLeaf("CH-1", "p", 4)
		d.Publish(event)
		a.Next("CH-1", "event 4")
		if !slices.ContainsFunc(d.Read(d.Topic("A")), func(r *kgo.Record) bool { return string(r.Value) == string(event.Value) }) {
			t.Error("the plain client has not got the device's own event")
		}
	})
}

func TestASubscriptionThatEndsBeforeItsSnapshotHoldsUpNoLaterOne(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start("--roles=subscriptions,cache") // Without a forwarder, no barrier is passed.
	steps.LoadDevice(t, d, "CH-1", `{"p":1}`)
	steps.LoadDevice(t, d, "CH-2", `{"p":2}`)
	d.Publish(setLeaf("other", "p", 0))
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	d.Await(d.Group+"-cache-input", 3) // The owner has asked about it.
	d.Unsubscribe("A-1")
	steps.SubscribeSynced(t, d, "A-2", []string{"CH-2"})
	d.Start("--roles=forward")
	steps.AwaitSynced(t, d, "A", "A-2", 1)
	if lines := steps.DeviceStream(d.Read(d.Topic("A")), "CH-1"); !slices.Contains(lines, "ended A-1 deleted") || strings.HasPrefix(lines[0], "snapshot") {
		t.Errorf("the ended subscription's device has %q", lines)
	}
}

func TestATopicThatGrowsOrIsMadeAgainGetsNewSnapshots(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	syncTwo(t, d)
	snapshots := func(want int) {
		t.Helper()
		harness.EventuallyTrue(t, fmt.Sprint("the topic has ", want, " snapshots"), func() bool {
			return len(slices.DeleteFunc(d.Read(d.Topic("A")), func(r *kgo.Record) bool { return harness.Header(r, "cmrelay-snapshot") == "" })) == want
		})
	}
	_, err := d.Cluster.Admin.CreatePartitions(harness.Context(t), 4, d.Topic("A"))
	harness.Check(t, err)
	snapshots(4)
	steps.BreakTopic(t, d, "deleted", d.Topic("A"))()
	snapshots(2)
}

func TestAnyReplicaAnswersForAnyDeviceWhileAnOwnerDoes(t *testing.T) {
	d := suite.Deploy(t)
	front, first := d.Start("--roles=subscriptions,forward"), d.Start("--roles=cache")
	second := d.Start("--roles=cache")
	handles := steps.Numbered("CH-", 8)
	for _, handle := range handles {
		steps.LoadDevice(t, d, handle, fmt.Sprintf(`{"name":%q}`, handle))
	}
	steps.LoadDevice(t, d, "LARGE", harness.Device(3000))
	_, large, err := front.Get(harness.Context(t), steps.CachedPath("LARGE", "/"))
	harness.Check(t, err)
	harness.Check(t, differencetest.Compare([]byte(large), []byte(harness.Device(3000)), nil))
	for _, r := range []*harness.Replica{front, first, second} {
		for _, handle := range handles {
			steps.WantCached(t, r, steps.CachedPath(handle, "/"), http.StatusOK, fmt.Sprintf(`{"name":%q}`, handle))
			steps.WantCached(t, r, steps.CachedPath(handle, "/other"), http.StatusNotFound, `{"status":"404`)
		}
	}
	harness.Check(t, first.Stop(harness.Context(t)))
	for _, handle := range handles {
		steps.AwaitPage(t, front, steps.CachedPath(handle, "/"), http.StatusOK, handle)
	}
	harness.Check(t, second.Stop(harness.Context(t)))
	steps.WantCached(t, front, steps.CachedPath("CH-1", "/"), http.StatusServiceUnavailable, `{"status":"503`)
}
