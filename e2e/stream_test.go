package e2e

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
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

const shelfModules = "../internal/yang/difference/testdata/shelf"

func subscribeSynced(t *testing.T, d *harness.Deployment, id string, targets []string, filters ...string) {
	t.Helper()
	accept(t, d, id, harness.CreateType, withMembers(harness.CreateBody(id, targets, filters...), `"syncOnStart":true`))
}

func editsOf(record *kgo.Record) []byte {
	_, edits, _ := strings.Cut(string(record.Value), `"edit":`)
	return []byte(strings.TrimSuffix(edits, "}}}}}"))
}

// copyOf applies a device's records as a client that only follows path does.
func copyOf(t *testing.T, records []*kgo.Record, handle string) []byte {
	t.Helper()
	client := differencetest.Client{Ordered: func(names []string) bool { return slices.Contains([]string{"rule", "log"}, names[len(names)-1]) }}
	for _, record := range records {
		if string(record.Key) == handle && harness.Header(record, "ce_type") != "org.cmrelay.notice" {
			if err := client.ApplyAll(editsOf(record)); err != nil {
				t.Fatalf("%s at offset %d: %v", handle, record.Offset, err)
			}
		}
	}
	return client.JSON()
}

func awaitSynced(t *testing.T, d *harness.Deployment, client, id string, times int) {
	t.Helper()
	harness.EventuallyTrue(t, id+" is synced", func() bool {
		lines := deviceStream(d.Read(d.Topic(client)), "")
		return len(slices.DeleteFunc(lines, func(line string) bool { return line != "synced "+id })) >= times
	})
}

// awaitAnswer waits for the "synced" that answers a request, by its ce_id.
func awaitAnswer(t *testing.T, d *harness.Deployment, client, request string) {
	t.Helper()
	harness.EventuallyTrue(t, client+"'s request is answered", func() bool {
		return slices.ContainsFunc(d.Read(d.Topic(client)), func(r *kgo.Record) bool { return strings.Contains(string(r.Value), `"requestId":"`+request+`"`) })
	})
}

func TestTheStreamCases(t *testing.T) {
	var cases []struct {
		Name, Part   string
		Tree, Expect json.RawMessage
		Filters      []string
		Events       [][]json.RawMessage
		Ordered      bool
	}
	harness.Check(t, json.Unmarshal([]byte(repositoryFile(t, "internal/yang/difference/testdata/copies.json")), &cases))
	if len(cases) < 6 {
		t.Fatalf("there are only %d cases", len(cases))
	}
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		mustRun(t, d, "schema", "add", shelfModules)
		for i, c := range cases {
			handle, id := fmt.Sprint("CH-", i), fmt.Sprint("A-", i)
			loadDevice(t, d, handle, string(c.Tree))
			subscribeSynced(t, d, id, []string{handle}, c.Filters...)
			awaitSynced(t, d, "A", id, 1)
			for n, edits := range c.Events {
				var texts []string
				for _, edit := range edits {
					texts = append(texts, string(edit))
				}
				d.Publish(harness.Event(handle, n, texts...))
			}
			drainCache(t, d)
			ordered := func([]string) bool { return c.Ordered }
			records := d.Read(d.Topic("A"))
			if err := differencetest.Compare(copyOf(t, records, handle), c.Expect, ordered); err != nil {
				t.Errorf("%s: the live copy: %v", c.Name, err)
			}
			if snapshots := strings.Count(strings.Join(deviceStream(records, handle), "\n"), "snapshot "); snapshots != 1 {
				t.Errorf("%s: the client got %d snapshots", c.Name, snapshots)
			}
			accept(t, d, id, resyncType, resyncBody(id, ""))
			awaitSynced(t, d, "A", id, 2)
			if err := differencetest.Compare(copyOf(t, d.Read(d.Topic("A")), handle), c.Expect, ordered); err != nil {
				t.Errorf("%s: a new snapshot: %v", c.Name, err)
			}
		}
	})
}

func TestAChangeIsABinaryCloudEventInOneSpelling(t *testing.T) {
	d := deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	const alternateID = "/Net=West/Node=1"
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", alternateID))
	awaitCommand(t, d, 0, "device get CH-1", alternateID)
	loadDevice(t, d, "CH-1", `{"site":{"cell":[{"id":"a/b","pci":1,"label":"n"}]}}`)
	a := followStreams(t, d, "A")
	accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"CH-1"}, "//pci"), `"syncOnStart":true,"oldValues":true`))
	a.next("CH-1", `snapshot 1/1 {"site":{"cell":[{"id":"a/b","pci":1}]}}`, "synced A-1")

	set := func(leaf, value string) string { return harness.Edit("update", "/site/cell[@id='a/b']/"+leaf, value) }
	structured := &kgo.Record{
		Key: []byte(alternateID), Headers: harness.Headers("content-type", "application/cloudevents+json", "trace", "t1", "cmrelay-snapshot", "1/1"),
		Value: []byte(`{"specversion":"1.0","id":"3","source":"dmi","type":"change","datacontenttype":"application/json","data":` + harness.Body(set("pci", "2")) + `}`),
	}
	d.Publish(harness.Event("CH-1", 1, set("pci", "1")), harness.Event("CH-1", 2, set("label", `"m"`)))
	d.Drain()
	d.Publish(structured)
	a.next("CH-1", "event 3")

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
	if got := string(editsOf(change)); got != want {
		t.Errorf("the edits are %s, want %s", got, want)
	}
}

func TestAnUnloadedDeviceIsSentOnceItHoldsSomething(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	a := followStreams(t, d, "A")
	subscribeSynced(t, d, "A-1", []string{"CH-1"}, "/p")
	a.next("CH-1", "synced A-1 CH-1")
	d.Publish(harness.Event("CH-1", 1, harness.Change("/q")), harness.Event("CH-1", 2, harness.Change("/p")))
	a.next("CH-1", `snapshot 1/1 {"p":{"leaf":1}}`)
	d.Publish(harness.Event("CH-1", 3, harness.Edit("merge", "/p", `{"leaf":2}`)))
	a.next("CH-1", "event 3")
	drainCache(t, d)
	loadDevice(t, d, "CH-1", `{"p":{"leaf":2}}`)
	a.next("CH-1", `snapshot 1/1 {"p":{"leaf":2}}`)
	mustRun(t, d, "cache", "disable", "CH-1")
	a.next("CH-1", `snapshot 1/1 {}`)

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
	d := deploy(t, "A")
	d.Start()
	subscribeSynced(t, d, "A-1", []string{"*"})
	for id, leaf := range []string{"a", "b", "c"} {
		d.Publish(harness.Event("NEW", id, harness.Edit("merge", "/", fmt.Sprintf(`{%q:1}`, leaf))))
	}
	const want = `{"a":1,"b":1,"c":1}`
	awaitCommand(t, d, 0, "cache get NEW", `"a": 1, "b": 1, "c": 1`)
	harness.Eventually(t, func() error {
		return differencetest.Compare(copyOf(t, d.Read(d.Topic("A")), "NEW"), []byte(want), nil)
	})
}

func TestALongListWithoutKeysHasASnapshotAndTakesThePlaceOfALargeChange(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	mustRun(t, d, "schema", "add", shelfModules)
	var entries []string
	for i := range 15_000 {
		entries = append(entries, fmt.Sprintf(`{"text":"%0100d"}`, i))
	}
	box := func(entries []string) string { return `{"shelf:box":{"log":[` + strings.Join(entries, ",") + `]}}` }
	loadDevice(t, d, "CH-1", box(entries))
	subscribeSynced(t, d, "A-1", []string{"CH-1"})
	awaitSynced(t, d, "A", "A-1", 1)
	inOrder := func([]string) bool { return true }
	harness.Check(t, differencetest.Compare(copyOf(t, d.Read(d.Topic("A")), "CH-1"), []byte(box(entries)), inOrder))

	d.Publish(harness.Event("CH-1", 1, harness.Edit("delete", "/shelf:box/log[1]", "")))
	harness.Eventually(t, func() error {
		return differencetest.Compare(copyOf(t, d.Read(d.Topic("A")), "CH-1"), []byte(box(entries[1:])), inOrder)
	})
	if slices.Contains(deviceStream(d.Read(d.Topic("A")), "CH-1"), "event 1") {
		t.Error("the change came as one record")
	}
}

// syncTwo gives the client A the snapshots of CH-1 and CH-2, which lie in the region /Net=West.
func syncTwo(t *testing.T, d *harness.Deployment) *streams {
	t.Helper()
	a := followStreams(t, d, "A")
	harness.Check(t, resultSays(d.Run("cm-handle,alternate-id\nCH-1,/Net=West/Node=1\nCH-2,/Net=West/Node=2\n", "device", "import", "-f", "-"), 0))
	for _, handle := range []string{"CH-1", "CH-2"} {
		loadDevice(t, d, handle, `{"p":0}`)
	}
	subscribeSynced(t, d, "A-1", []string{"/Net=West"}, "/p")
	for _, handle := range []string{"CH-1", "CH-2"} {
		a.next(handle, `snapshot 1/1 {"p":0}`, "synced A-1")
	}
	return a
}

func setLeaf(handle, leaf string, id int) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", "/", fmt.Sprintf(`{%q:%d}`, leaf, id)))
}

func TestABrokenSyncedClientGetsSnapshotsOfWhatChangedAndHoldsUpNobody(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		a, b := syncTwo(t, d), followStreams(t, d, "B")
		mend := breakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(setLeaf("CH-1", "p", 1), setLeaf("CH-2", "q", 2))
		d.AwaitMetric(1, suspendedGauge)
		awaitCommand(t, d, 0, "client list", "topic-forbidden")
		subscribeSynced(t, d, "B-1", []string{"CH-1"}, "/p")
		b.next("CH-1", `snapshot 1/1 {"p":1}`, "synced B-1")
		d.Publish(setLeaf("CH-1", "p", 3))
		b.next("CH-1", "event 3")

		mend()
		a.next("CH-1", `snapshot 1/1 {"p":3}`)
		d.Publish(setLeaf("CH-1", "p", 4), setLeaf("CH-2", "p", 5))
		a.next("CH-1", "event 4")
		a.next("CH-2", "event 5")
	})
}

func TestOnlyWhatAltersAClientsPartSendsItAnything(t *testing.T) {
	d := deploy(t, "A", "B")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	a := syncTwo(t, d)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "update", "CH-1", "/Net=West/Node=1", "rack", "7"))
	awaitCommand(t, d, 0, "device get CH-1", "rack")
	d.Subscribe("B-1", []string{"*"})
	accept(t, d, "A-1", modifyType, withMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}, "/p"), `"syncOnStart":true`))
	a.next("CH-1", "synced A-1")
	accept(t, d, "A-1", resyncType, resyncBody("A-1", `,"targetFilter":["/Net=West/Node=2"]`))
	a.next("CH-2", "synced A-1", `snapshot 1/1 {"p":0}`, "synced A-1")
	d.Publish(setLeaf("CH-1", "p", 1))
	a.next("CH-1", "synced A-1", "event 1")

	accept(t, d, "A-1", resyncType, resyncBody("A-1", fmt.Sprintf(`,"from":%q`, time.Now().Add(-time.Hour).Format(time.RFC3339))))
	a.next("CH-1", `snapshot 1/1 {"p":1}`, "synced A-1")
}

func TestAStreamOfRequestsForOneDeviceRestartsNoOther(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	syncTwo(t, d)
	d.Publish(d.Request(resyncType, resyncBody("A-1", "")))
	var last string
	for id := 1; id <= 30; id++ {
		request := d.Request(resyncType, resyncBody("A-1", `,"targetFilter":["CH-1"]`))
		last = harness.Header(request, "ce_id")
		d.Publish(request, setLeaf("CH-2", "p", id))
		d.Drain()
	}
	awaitAnswer(t, d, "A", last)
	drainCache(t, d)
	lines := strings.Join(deviceStream(d.Read(d.Topic("A")), "CH-2"), "\n")
	if snapshots, events := strings.Count(lines, "snapshot "), strings.Count(lines, "event "); snapshots != 2 || events != 30 {
		t.Errorf("the other device got %d snapshots and %d changes, want 2 and 30", snapshots, events)
	}
}

func TestAClientChangesBetweenPlainAndSynced(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		proxy := d.Proxy()
		d.Start("--roles=subscriptions,cache")
		proxy.Start("--roles=forward")
		loadDevice(t, d, "CH-1", `{"p":0}`)
		a, body := followStreams(t, d, "A"), harness.CreateBody("A-1", []string{"CH-1"})
		accept(t, d, "A-1", harness.CreateType, withMembers(body, `"notices":true`))
		d.Publish(setLeaf("CH-1", "p", 1))
		a.next("CH-1", "event 1")
		accept(t, d, "A-1", resyncType, resyncBody("A-1", ""))
		a.next("CH-1", `snapshot 1/1 {"p":1}`, "synced A-1")

		// A copy that the forwarder has in hand must land before the snapshot.
		proxy.Intercept(holding(func(call harness.Call) bool { return call.Is(kmsg.Produce, d.Topic("A")) }))
		d.Publish(setLeaf("CH-1", "p", 2))
		proxy.AwaitFaults(1)
		modified := time.Now()
		accept(t, d, "A-1", modifyType, withMembers(body, `"syncOnStart":true`))
		harness.EventuallyTrue(t, "the owner has seen the request", func() bool {
			return slices.ContainsFunc(d.Read(d.Group+"-cache-input"), func(r *kgo.Record) bool {
				return strings.Contains(harness.Header(r, "cmrelay-cache"), `"question"`) && r.Timestamp.After(modified)
			})
		})
		proxy.Intercept(nil)
		a.next("CH-1", "event 2")
		a.next("CH-1", `snapshot 1/1 {"p":2}`, "synced A-1")
		d.Publish(setLeaf("CH-1", "p", 3))
		a.next("CH-1", "event 3")

		accept(t, d, "A-1", modifyType, body)
		a.next("CH-1", "gap A-1 not-synced")
		event := setLeaf("CH-1", "p", 4)
		d.Publish(event)
		a.next("CH-1", "event 4")
		if !slices.ContainsFunc(d.Read(d.Topic("A")), func(r *kgo.Record) bool { return string(r.Value) == string(event.Value) }) {
			t.Error("the plain client has not got the device's own event")
		}
	})
}

func TestASubscriptionThatEndsBeforeItsSnapshotHoldsUpNoLaterOne(t *testing.T) {
	d := deploy(t, "A")
	d.Start("--roles=subscriptions,cache") // Without a forwarder, no barrier is passed.
	loadDevice(t, d, "CH-1", `{"p":1}`)
	loadDevice(t, d, "CH-2", `{"p":2}`)
	d.Publish(setLeaf("other", "p", 0))
	subscribeSynced(t, d, "A-1", []string{"CH-1"})
	d.Await(d.Group+"-cache-input", 3) // The owner has asked about it.
	d.Unsubscribe("A-1")
	subscribeSynced(t, d, "A-2", []string{"CH-2"})
	d.Start("--roles=forward")
	awaitSynced(t, d, "A", "A-2", 1)
	if lines := deviceStream(d.Read(d.Topic("A")), "CH-1"); !slices.Contains(lines, "ended A-1 deleted") || strings.HasPrefix(lines[0], "snapshot") {
		t.Errorf("the ended subscription's device has %q", lines)
	}
}

func TestATopicThatGrowsOrIsMadeAgainGetsNewSnapshots(t *testing.T) {
	d := deploy(t, "A")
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
	breakTopic(t, d, "deleted", d.Topic("A"))()
	snapshots(2)
}

func TestAnyReplicaAnswersForAnyDeviceWhileAnOwnerDoes(t *testing.T) {
	d := deploy(t)
	front, first := d.Start("--roles=subscriptions,forward"), d.Start("--roles=cache")
	second := d.Start("--roles=cache")
	handles := numbered("CH-", 8)
	for _, handle := range handles {
		loadDevice(t, d, handle, fmt.Sprintf(`{"name":%q}`, handle))
	}
	loadDevice(t, d, "LARGE", harness.Device(3000))
	_, large, err := front.Get(harness.Context(t), cachedPath("LARGE", "/"))
	harness.Check(t, err)
	harness.Check(t, differencetest.Compare([]byte(large), []byte(harness.Device(3000)), nil))
	for _, r := range []*harness.Replica{front, first, second} {
		for _, handle := range handles {
			wantCached(t, r, cachedPath(handle, "/"), http.StatusOK, fmt.Sprintf(`{"name":%q}`, handle))
			wantCached(t, r, cachedPath(handle, "/other"), http.StatusNotFound, `{"status":"404`)
		}
	}
	harness.Check(t, first.Stop(harness.Context(t)))
	for _, handle := range handles {
		awaitPage(t, front, cachedPath(handle, "/"), http.StatusOK, handle)
	}
	harness.Check(t, second.Stop(harness.Context(t)))
	wantCached(t, front, cachedPath("CH-1", "/"), http.StatusServiceUnavailable, `{"status":"503`)
}
