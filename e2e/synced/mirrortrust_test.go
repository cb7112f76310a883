package synced

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

func TestTheMirrorCommandWaitsForFirstLoadsAndForALiveRelay(t *testing.T) {
	d := suite.Deploy(t, "A")
	server := steps.WithNCMP(t, d)
	var devices []ncmptest.Found
	for i := range 9 {
		handle := fmt.Sprint("gnb-", i)
		devices = append(devices, ncmptest.Ready(handle, "t1", false))
		server.Describe(devices[i], server.CapturedModule())
		// The devices are slow, so that a "synced" which didn't wait for them would come first.
		server.On(ncmptest.Data(handle), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(i) * 100 * time.Millisecond)
			ncmptest.OK(site(i))(w, r)
		})
	}
	server.List(devices...)
	relay := d.Start()
	steps.AwaitCommand(t, d, 0, "device list", "gnb-0", "gnb-1", "gnb-2", "gnb-3", "gnb-4", "gnb-5", "gnb-6", "gnb-7", "gnb-8")
	steps.AwaitCommand(t, d, 0, "schema show t1", "lab-ran")
	prints := func(code int, command string, texts ...string) {
		t.Helper()
		var trees map[string]json.RawMessage
		harness.Check(t, json.Unmarshal([]byte(steps.CommandSays(t, d, code, command+" -o json", texts...).Stdout), &trees))
		for i := range 9 {
			if got := string(trees[fmt.Sprint("gnb-", i)]); got != site(i) {
				t.Fatalf("gnb-%d is %q, want %s", i, got, site(i))
			}
		}
	}
	steps.MustRun(t, d, "subscription", "create", "A-1", "-t", "*", "--sync-on-start")
	prints(0, "mirror A")

	// A device joins that can't be loaded. The topic has nothing of it.
	server.List(append(devices, ncmptest.Ready("down", "t1", false))...)
	server.Describe(ncmptest.Ready("down", "t1", false), server.CapturedModule())
	server.On(ncmptest.Data("down"), server.PluginFails())
	steps.MustRun(t, d, "device", "refresh")
	steps.AwaitCommand(t, d, 0, "device list", "down")
	prints(3, "mirror A", "1 device without a snapshot: down")

	harness.Check(t, relay.Stop(harness.Context(t)))
	prints(3, "mirror A --read-only --max-age 0s", "current only as of")
	if got := steps.CommandSays(t, d, 4, "mirror A --timeout 1s"); got.Stdout != "" {
		t.Errorf("without cmrelay, it prints %s", got.Stdout)
	}
}

func TestAMirrorTellsStaleFromRepairedAndQuietFromDead(t *testing.T) {
	d := deployRealDevice(t)
	relay := d.Start()
	d.awaitSchema()
	m := steps.RunMirror(t, goClient(t, d.Deployment), client.Subscription{ID: "A-1", Heartbeat: time.Second, Predicates: []client.Predicate{{Targets: []string{"ch-1"}}}})
	awaitCurrent := func(stale ...string) {
		t.Helper()
		now := time.Now()
		harness.EventuallyTrue(t, "a later heartbeat has come", func() bool { return m.AsOf().After(now) })
		if got := m.Stale(); !slices.Equal(got, stale) {
			t.Fatalf("%v are stale, want %v", got, stale)
		}
	}
	m.SyncedTo("ch-1 " + site(0))
	d.refuses()
	d.Publish(harness.Event("ch-1", 1, `{"operation":"merge"}`))
	awaitCurrent("ch-1")
	steps.CommandSays(t, d.Deployment, 3, "mirror A --read-only --max-age 0s -o json", site(0), "1 device stale: ch-1")
	steps.CommandSays(t, d.Deployment, 0, "tail A --exit", "gap (unreadable), stale for A-1", "current on partition 0, stale: 1 device, as of 2")
	d.has(1)
	m.AwaitTold("ch-1 gap unreadable", `ch-1 replace /lab-ran:site/cell=4/pci {"pci":1}`, "ch-1 repaired ")
	awaitCurrent()

	// An edit waits while cmrelay is down, and then expires.
	harness.Check(t, relay.Stop(harness.Context(t)))
	down, lost := time.Now(), harness.Event("ch-1", 2, harness.Edit("merge", "/site/cell=4", `{"pci":2}`))
	d.Publish(lost)
	steps.CommandSays(t, d.Deployment, 4, "mirror A --read-only --max-age 0s --timeout 1s")
	if m.AsOf().After(down) {
		t.Fatalf("the mirror is current as of %v, though cmrelay has been down since %v", m.AsOf(), down)
	}
	steps.DeleteBefore(t, d.Deployment, d.Source, lost.Partition, lost.Offset+1)
	d.refuses()
	d.Start()
	awaitCurrent("ch-1")
	d.has(2)
	harness.EventuallyTrue(t, "the device is repaired", func() bool { return len(m.Stale()) == 0 })
	m.SyncedTo("ch-1 " + site(2))
	if requests := d.Read(d.Requests); len(requests) != 2 {
		t.Errorf("there were %d requests, want the mirror's first two", len(requests))
	}
}
