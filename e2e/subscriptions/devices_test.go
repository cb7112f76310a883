package subscriptions

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// forwardChanges sends a change for each pair of a key and a target, with ids that count from first.
func forwardChanges(d *harness.Deployment, first int, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		d.Publish(harness.Event(pair[0], first, harness.Change(pair[1])))
		first++
	}
	d.Drain()
}

func TestCapturedLifecycleEventsAndDataJob(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.CreateTopics(3, d.Lifecycle)
	v1, v2 := steps.CapturedRecords(t, "lifecycle-v1.jsonl", "ncmp-events", d.Lifecycle), steps.CapturedRecords(t, "lifecycle-v2.jsonl", "ncmp-events", d.Lifecycle)
	job := steps.CapturedRecords(t, "data-job.jsonl", "subscription", d.Requests)
	for message, records := range map[string][]*kgo.Record{"lifecycleEvent": slices.Concat(v1, v2), "dataJob": job} {
		for _, record := range records {
			harness.Check(t, steps.CheckMessage(t, message, record))
		}
	}
	d.Publish(slices.Concat(v1, []*kgo.Record{{Topic: d.Lifecycle, Value: []byte("junk")}}, v2[:3])...)
	d.Start()
	steps.AwaitCommand(t, d, 0, "status", "DEVICES 4", "lifecycle "+d.Group+"-lifecycle")

	reply := d.Ask("A-job1", job[0])
	if len(reply.Accepted) != 2 || reply.Reason != "" || harness.Header(reply.Record, "ce_warning") != "" {
		t.Fatalf("the job's reply is %s, with %q", reply.Record.Value, reply.Record.Headers)
	}
	d.Subscribe("B-1", []string{"/SubNetwork=Europe/SubNetwork=West", "/SubNetwork=Asia"})
	const cell = "/GNBDUFunction=1/NRCellDU=2"
	forwardChanges(d, 1, "ch-1", cell, "ch-1", "/ManagedElement=1"+cell, "ch-1", "/GNBCUCPFunction=1", "ch-2", "/p",
		"/SubNetwork=Europe/SubNetwork=East/ManagedElement=node2", "/p", "ch-3", cell, "ch-4", cell, "ch-5", cell)
	steps.CommandSays(t, d, 0, "subscription get A-job1", "DEVICES 2", "SELECTOR /SubNetwork")

	d.Publish(v2[3:]...)
	d.Ask("A-job1", job[1])
	forwardChanges(d, 9, "ch-5", cell, "ch-1", cell)
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 2, 4, 5)
	steps.WantIDs(t, "B", d.Read(d.Topic("B")), 1, 2, 3, 8, 10)

	harness.Check(t, steps.CheckMessage(t, "deadLetter", d.Await(d.DeadLetters(), 1)[0]))
	steps.CommandSays(t, d, 0, "dead-letters list --cause unreadable-lifecycle", d.Lifecycle, "not a lifecycle event")
	steps.CommandSays(t, d, 0, "dead-letters replay --execute", "skipped only the inventory missed it")

	// NCMP takes any id, and such a job's owner reads the common topic.
	reply = d.Ask("job9", &kgo.Record{Topic: d.Requests, Value: []byte(strings.Replace(string(job[0].Value), "A-job1", "job9", 1))})
	if len(reply.Accepted) != 2 || !strings.Contains(harness.Header(reply.Record, "ce_warning"), "no client's topic") {
		t.Errorf("the reply to a job without a client is %s, with %q", reply.Record.Value, reply.Record.Headers)
	}
	steps.CommandSays(t, d, 0, "subscription list", "job9 - "+d.Common+" 2 2 2")
	steps.CommandSays(t, d, 0, "status", "SUBSCRIPTIONS 2", "CLIENTS 1, 0 suspended")
	steps.CommandSays(t, d, 0, "subscription delete job9", "job9 deleted")
}

func TestImportedDevicesComeMoveAndGo(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	r := d.Start()
	importTable := func(table string) {
		t.Helper()
		harness.Check(t, steps.ResultSays(d.Run(table, "device", "import", "-f", "-"), 0, "imported"))
	}
	steps.CommandSays(t, d, 0, "subscription create A-1 --target /S[id='W'] --filter /S/M/Fn", "A-1 has a warning: No known device")
	d.Subscribe("B-1", []string{"@site=w"})
	steps.CommandSays(t, d, 0, "doctor", "warning inventory it is empty", "warning topic "+d.Lifecycle+" it does not exist")

	importTable("cm-handle,alternate-id,site\nch-1,/S=W/M=1,w\nch-2,/S=E/M=2,w\n")
	forwardChanges(d, 1, "ch-1", "/Fn=1", "/S=W/M=1", "/Other", "ch-2", "/Fn=1")
	steps.CommandSays(t, d, 0, "subscription list -o json", `"deviceCount":1`, `"deviceCount":2`)
	steps.CommandSays(t, d, 0, "device get /S=E/M=2", "CM-HANDLE ch-2", "PROPERTIES site=w", "TAKEN BY B-1 as @site=w")
	harness.Check(t, steps.ResultSays(d.Run(harness.Body(harness.Change("/M=1/Fn=1")), "explain", "/S=W/M=1"), 0, "TAKEN BY A-1 as /S[id='W']", "A A-1 1 whole"))
	for page, want := range map[string]string{
		"/goka/query/devices/" + url.PathEscape("/S=W"): "ch-1", "/goka/query/routes/" + url.PathEscape("/S=E/M=2"): "@site=w", "/?handle=ch-2": "by @site=w",
	} {
		if status, body, err := r.Get(harness.Context(t), page); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s lacks %q: %d %v", page, want, status, err)
		}
	}
	before := steps.CommandSays(t, d, 0, "device list /S=W -o json", "ch-1").Stdout

	importTable("cm-handle,alternate-id,site\nch-1,/S=E/M=1,w\nch-2,/S=W/M=2,e\n")
	forwardChanges(d, 4, "ch-1", "/Fn=1", "ch-2", "/Fn=1")
	steps.CommandSays(t, d, 3, "device delete ch-1 ch-9", "there is no device")
	steps.CommandSays(t, d, 0, "device delete ch-1 /S=W/M=2", "deleted 2 devices")
	forwardChanges(d, 6, "ch-1", "/Fn=1", "ch-2", "/Fn=1")
	importTable(before)
	forwardChanges(d, 8, "ch-1", "/Fn=1", "ch-2", "/Fn=1")
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 5, 8)
	steps.WantIDs(t, "B", d.Read(d.Topic("B")), 1, 2, 3, 4, 8)

	steps.CommandSays(t, d, 0, "status", "DEVICES 1", d.Lifecycle+" is missing or forbidden")
	if n := strings.Count(r.Log(), "the lifecycle topic can't be read"); n != 1 {
		t.Errorf("the missing lifecycle topic gave %d warnings", n)
	}
	d.CreateTopics(1, d.Lifecycle)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "ch-3", "/S=W/M=3"))
	d.AwaitMetric(2, "cmrelay_devices")

	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-devices-table"))
	steps.AwaitCommand(t, d, 1, "doctor", "import the devices again")
}

func TestADeviceCountsRightAfterItsLifecycleEvent(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.CreateTopics(3, d.Lifecycle)
		first, second := d.Start(), d.Start()
		d.Subscribe("A-1", []string{"/S=W"})
		d.Subscribe("B-1", []string{"/S=E"})
		var west, east []int
		id := 0
		change := func(kind, handle, alternateID string) int {
			id++
			d.Publish(harness.LifecycleEvent(d.Lifecycle, kind, handle, alternateID))
			d.Publish(harness.Event(handle, id, harness.Change("/p")))
			return id
		}
		forwards := func(r *harness.Replica) bool {
			metrics, err := r.Metrics(harness.Context(t))
			harness.Check(t, err)
			return metrics.Sum("cmrelay_events_total") >= 5
		}
		// It goes on until both replicas have had their share.
		harness.EventuallyTrue(t, "both replicas forward", func() bool {
			var handles []string
			for range 10 {
				handles = append(handles, fmt.Sprint("ch-", id))
				west = append(west, change("create", handles[len(handles)-1], fmt.Sprint("/S=W/M=", id)))
			}
			d.Drain() // A later change of a device also counts for the events that are not yet forwarded.
			for _, handle := range handles[:3] {
				east = append(east, change("update", handle, "/S=E/M="+handle))
			}
			change("delete", handles[3], "")
			d.Drain()
			return len(west) >= 30 && forwards(first) && forwards(second)
		})
		for client, want := range map[string][]int{"A": west, "B": east} {
			if got := slices.Compact(harness.IDs(d.Read(d.Topic(client)))); !slices.Equal(got, want) {
				t.Errorf("%s has the events %v, want %v", client, got, want)
			}
		}
	})
}

func TestForwardingGoesOnWithoutTheSubscriptionsRole(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start("--roles=forward")
	keeper := d.Start("--roles=subscriptions")
	d.Subscribe("A-1", []string{"/S=W"})
	create := func(handle string) {
		d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", handle, "/S=W/M="+handle))
	}
	create("ch-1")
	forwardChanges(d, 1, "ch-1", "/p")
	harness.Check(t, keeper.Stop(harness.Context(t)))

	create("ch-2")
	forwardChanges(d, 2, "ch-1", "/p", "ch-2", "/p")
	d.AwaitMetric(1, "cmrelay_inventory_late_total")

	d.Start("--roles=subscriptions")
	d.AwaitMetric(2*2, "cmrelay_devices")
	harness.Eventually(t, func() error {
		return steps.ResultSays(d.Run("", "status", "-o", "json"), 0, `"topic":"`+d.Lifecycle+`","state":"Stable","members":1,"lag":0`)
	})
	create("ch-3")
	forwardChanges(d, 4, "ch-3", "/p", "ch-2", "/p")
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 2, 4, 5)
}

func TestAnUnreachableLifecyclePartitionIsReported(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	proxy := d.Proxy()
	proxy.Start()
	d.Subscribe("A-1", []string{"ch-1"})
	proxy.Intercept(func(call harness.Call) harness.Verdict {
		if call.Key == kmsg.ListOffsets && slices.Contains(call.Topics, d.Lifecycle) {
			return harness.Cut
		}
		return harness.Pass
	})
	forwardChanges(d, 1, "ch-1", "/p")
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
	d.AwaitMetric(1, "cmrelay_inventory_late_total")
}
