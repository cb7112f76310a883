package synced

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// realDevice is ch-1 of the captured NCMP, with the synced client A.
type realDevice struct {
	*harness.Deployment
	t      *testing.T
	server *ncmptest.Server
	a      *steps.Streams
}

func site(pci int) string {
	return fmt.Sprintf(`{"lab-ran:site":{"owner":"w","cell":[{"code":"4","pci":%d},{"code":"5","pci":5}]}}`, pci)
}

func repairOf(pci int) string {
	return fmt.Sprintf(`repair [{"edit-id":"1","operation":"replace","target":"/lab-ran:site/cell=4/pci",`+
		`"path":["lab-ran:site","cell",{"code":"4"},"pci"],"value":{"pci":%d}}]`, pci)
}

func deployRealDevice(t *testing.T) *realDevice {
	d := &realDevice{Deployment: suite.Deploy(t, "A"), t: t}
	d.server, d.a = steps.WithNCMP(t, d.Deployment), steps.FollowStreams(t, d.Deployment, "A")
	d.has(0)
	return d
}

// has changes the device without an event.
func (d *realDevice) has(pci int) { d.server.On(ncmptest.Data("ch-1"), ncmptest.OK(site(pci))) }

func (d *realDevice) refuses() {
	d.server.On(ncmptest.Data("ch-1"), ncmptest.Answer(http.StatusBadGateway, `{"message":"the device is down"}`))
}

func (d *realDevice) awaitSchema() {
	steps.AwaitCommand(d.t, d.Deployment, 0, "schema show t1", "lab-ran")
}

func (d *realDevice) sync() {
	d.awaitSchema()
	steps.SubscribeSynced(d.t, d.Deployment, "A-1", []string{"ch-1"})
	d.a.Next("ch-1", "snapshot 1/1 "+site(0), "synced A-1")
}

func (d *realDevice) wantState(r *harness.Replica, syncState, header string) {
	d.t.Helper()
	steps.AwaitPage(d.t, r, "/ncmp/v1/ch/ch-1/state", http.StatusOK, `"`+syncState+`"`)
	response, err := http.Get("http://" + r.Address + steps.CachedPath("ch-1", "/"))
	harness.Check(d.t, err)
	defer response.Body.Close()
	if response.Header.Get("Cmrelay-Stale") != header {
		d.t.Errorf("a read has the headers %v, want Cmrelay-Stale: %s", response.Header, header)
	}
}

func TestADoubtfulEventMakesItsDeviceStaleUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	for reason, value := range map[string]string{
		"unreadable event":        `{"data":`,
		"unreadable edit":         harness.Body(harness.Edit("merge", "/site/cell=4/pci", `{"a":{"b":1}}`)),
		"incomplete-update event": strings.Replace(harness.Body(), `"datastore-changes"`, `"incomplete-update":[null],"datastore-changes"`, 1),
		"partial-update event":    `{"data":{"push-update":{"datastore-contents":{"lab-ran:site":{"cell":[{"code":"5","pci":5}]}}}}}`,
	} {
		t.Run(reason, func(t *testing.T) {
			reason, _, _ := strings.Cut(reason, " ")
			d := deployRealDevice(t)
			r := d.Start()
			d.sync()
			d.wantState(r, "SYNCHRONIZED", "")

			d.refuses()
			event := harness.Event("ch-1", 1)
			event.Value = []byte(value)
			d.Publish(event)
			d.a.Next("ch-1", "gap A-1 "+reason+" stale")
			d.wantState(r, "UNSYNCHRONIZED", reason)
			steps.Accept(t, d.Deployment, "A-1", steps.ResyncType, steps.ResyncBody("A-1", ""))
			d.a.Next("ch-1", "snapshot 1/1 "+site(0)+" "+reason, "synced A-1 stale ch-1")

			d.has(1)
			d.a.Next("ch-1", repairOf(1), "repaired A-1")
			d.wantState(r, "SYNCHRONIZED", "")
		})
	}
}

func TestEventsThatExpireMakeAllDevicesStaleUntilEachIsRepaired(t *testing.T) {
	d := deployRealDevice(t)
	first := d.Start()
	d.sync()
	d.Publish(harness.Event("ch-1", 1, harness.Edit("merge", "/site", `{"owner":"w"}`)))
	steps.DrainCache(t, d.Deployment)
	harness.Check(t, first.Stop(harness.Context(t)))
	lost := harness.Event("ch-1", 2, harness.Edit("merge", "/site/cell=4", `{"pci":1}`))
	d.Publish(lost)
	steps.DeleteBefore(t, d.Deployment, d.Source, lost.Partition, lost.Offset+1)
	d.refuses()

	second := d.Start()
	d.a.Next("ch-1", "gap A-1 expired stale")
	d.wantState(second, "UNSYNCHRONIZED", "expired")
	// The mark outlasts the note, the replica and its folder.
	steps.MustRun(t, d.Deployment, "status", "--clear-losses")
	harness.Check(t, second.Stop(harness.Context(t)))
	third := d.Start()
	steps.Accept(t, d.Deployment, "A-1", steps.ResyncType, steps.ResyncBody("A-1", ""))
	d.a.Next("ch-1", "snapshot 1/1 "+site(0)+" expired", "synced A-1 stale ch-1")

	d.has(1)
	d.a.Next("ch-1", repairOf(1), "repaired A-1")
	d.wantState(third, "SYNCHRONIZED", "")
}

// The first edit still waits in the cache's input when the loss of the second is known. On top of a repair, it would
// put its value back.
func TestARepairWaitsForTheEventsFromBeforeTheLoss(t *testing.T) {
	d := deployRealDevice(t)
	proxy := d.Proxy()
	proxy.Start("--roles=subscriptions,cache")
	forwarder := d.Start("--roles=forward")
	d.sync()
	var looks atomic.Int32
	proxy.Intercept(steps.Holding(func(call harness.Call) bool {
		if call.Is(kmsg.Metadata, d.Group+"-losses") && len(call.Topics) == 2 {
			looks.Add(1)
		}
		return call.Is(kmsg.Fetch, d.Group+"-cache-input") && call.Wait >= 500*time.Millisecond // A look for a truncation waits less.
	}))
	proxy.AwaitFaults(1)
	d.Publish(harness.Event("ch-1", 1, harness.Edit("merge", "/site/cell=4", `{"pci":1}`)))
	d.Drain()
	harness.Check(t, forwarder.Stop(harness.Context(t)))
	lost := harness.Event("ch-1", 2, harness.Edit("merge", "/site/cell=4", `{"pci":2}`))
	d.Publish(lost)
	d.has(2)
	steps.DeleteBefore(t, d.Deployment, d.Source, lost.Partition, lost.Offset+1)
	d.Start("--roles=forward")
	d.a.Next("ch-1", "gap A-1 expired stale")
	looks.Store(0)
	harness.EventuallyTrue(t, "the owner has gone on long enough for a repair", func() bool { return looks.Load() > 5 })
	proxy.Intercept(nil)
	d.a.Next("ch-1", "event 1", repairOf(2), "repaired A-1")
}

// No forwarder has looked at the new offsets yet, so nobody has told the cache of the reset.
func TestOffsetsThatAreResetMakeAllDevicesStale(t *testing.T) {
	d := deployRealDevice(t)
	d.Start("--roles=subscriptions,cache")
	forwarder := d.Start("--roles=forward")
	d.sync()
	harness.Check(t, forwarder.Stop(harness.Context(t)))
	skipped := harness.Event("ch-1", 1, harness.Edit("merge", "/site/cell=4", `{"pci":1}`))
	d.Publish(skipped)
	d.refuses()
	steps.CommitOffset(t, d.Deployment, d.Group, d.Source, skipped.Partition, skipped.Offset+1)

	steps.Accept(t, d.Deployment, "A-1", steps.ResyncType, steps.ResyncBody("A-1", ""))
	harness.EventuallyTrue(t, "the resync is answered", func() bool {
		return strings.Count(strings.Join(steps.DeviceStream(d.Read(d.Topic("A")), ""), ""), "synced") == 2
	})
	if got := strings.Join(steps.DeviceStream(d.Read(d.Topic("A")), ""), ", "); got != "synced A-1, gap A-1 offsets-reset stale, synced A-1 stale ch-1" {
		t.Errorf("the notices are: %s", got)
	}
}

func TestSyncedWaitsForFirstLoadsAndCurrentForTheForwarder(t *testing.T) {
	d := deployRealDevice(t)
	release := make(chan struct{})
	d.server.On(ncmptest.Data("ch-1"), func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			ncmptest.OK(site(0))(w, r)
		case <-r.Context().Done():
		}
	})
	d.Start("--roles=subscriptions,cache")
	forwarder := d.Start("--roles=forward")
	d.awaitSchema()
	tail := d.Tail(d.Topic("A"))
	steps.CommandSays(t, d.Deployment, 3, "subscription create A-0 -t ch-1 --heartbeat 10ms", "at least 1s")
	// NCMP doesn't know the second device, so its first load fails.
	steps.MustRun(t, d.Deployment, "subscription", "create", "A-1", "-t", "ch-1", "-t", "nope", "--sync-on-start", "--heartbeat", "1s")
	current := func(what string, missing int, after time.Time) {
		t.Helper()
		steps.AwaitNotice(t, tail, what, func(n stream.Notice) bool {
			return n.Notice == stream.Current && n.MissingCount == missing && n.StaleCount == 0 && n.AsOf.After(after)
		})
	}
	current("both devices are missing", 2, time.Now())
	d.Publish(harness.Event("ch-1", 1, harness.Edit("merge", "/site", `{"owner":"w"}`)))
	d.a.Next("ch-1", `snapshot 1/1 {"lab-ran:site":{"owner":"w"}}`)
	current("a later heartbeat has come", 2, time.Now())
	close(release)
	d.a.Next("ch-1", "snapshot 1/1 "+site(0), "synced A-1 nope")
	current("one device is missing", 1, time.Now())

	// While an edit waits, no heartbeat may claim a time after it. A read that is answered shows that the cache is at work.
	harness.Check(t, forwarder.Stop(harness.Context(t)))
	edit := harness.Event("ch-1", 2, harness.Edit("merge", "/site/cell=4", `{"pci":1}`))
	d.Publish(edit)
	published, asked := time.Now(), len(d.Read(d.Group+"-cache-input"))
	harness.EventuallyTrue(t, "the partitions are asked again and again", func() bool { return len(d.Read(d.Group+"-cache-input")) > asked+8 })
	d.Start("--roles=forward")
	current("the client is current again", 1, published)
	records := d.Read(d.Topic("A"))
	partitions := map[int32]bool{}
	for i, record := range records {
		for _, n := range steps.Notices(t, []*kgo.Record{record}) {
			partitions[record.Partition] = partitions[record.Partition] || n.Notice == stream.Current
			for _, later := range records[i:] {
				if n.AsOf.After(published) && later.Partition == record.Partition && harness.ID(later) == 2 {
					t.Fatalf("%s has come before an edit of %v", record.Value, published)
				}
			}
		}
	}
	if !partitions[0] || !partitions[1] {
		t.Errorf("the partitions with a heartbeat are %v", partitions)
	}
}

func TestAChangeThatWasNeverReportedIsFound(t *testing.T) {
	d := deployRealDevice(t)
	first := d.Start()
	d.sync()
	steps.CommandSays(t, d.Deployment, 2, "cache verify", "--target")
	steps.CommandSays(t, d.Deployment, 0, "cache verify ch-1", "ch-1: no difference")
	d.has(1)
	steps.CommandSays(t, d.Deployment, 0, "cache verify --target *", `ch-1: repaired 1 difference replace /lab-ran:site/cell=4/pci {"pci":1}, was {"pci":0}`)
	d.a.Next("ch-1", repairOf(1))
	d.refuses()
	steps.CommandSays(t, d.Deployment, 3, "cache verify ch-1 other", "ch-1: not read:", "502", "other: not read: data sync is off", "2 of 2 devices")
	d.wantState(first, "SYNCHRONIZED", "")

	harness.Check(t, first.Stop(harness.Context(t)))
	d.has(2)
	second := d.Start("--verify-interval=1s")
	d.a.Next("ch-1", repairOf(2))
	d.has(3)
	d.a.Next("ch-1", repairOf(3))

	harness.Check(t, second.Stop(harness.Context(t)))
	d.Env = nil
	d.Start()
	steps.CommandSays(t, d.Deployment, 3, "cache verify ch-1", "has no --ncmp-url")
}

// Without NCMP, an operator's load is the repair.
func TestASchemaAfterGuessedKeysAndAnEditThatMayCountTwice(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	a := steps.FollowStreams(t, d, "A")
	const data = `{"lab:site":{"alarms":{"active":[{"fault":1}]}}}`
	steps.LoadDevice(t, d, "CH-1", data)
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	a.Next("CH-1", "snapshot 1/1 "+data, "synced A-1")
	steps.MustRun(t, d, "schema", "add", steps.LabModules)
	a.Next("CH-1", "gap A-1 guessed-keys stale", "snapshot 1/1 "+data+" guessed-keys")
	steps.CommandSays(t, d, 0, "cache get CH-1", "stale", "guessed-keys")
	steps.LoadDevice(t, d, "CH-1", data)
	a.Next("CH-1", "repaired A-1")

	// The device adds an entry to a list without keys. It is read, and only then is the edit forwarded.
	late := harness.Event("CH-1", 1, harness.Edit("create", "/site/alarms", `{"active":[{"fault":1}]}`))
	late.Timestamp = time.Now().Add(-time.Minute)
	d.Publish(late)
	a.Next("CH-1", "event 1", "gap A-1 changed-during-load stale")
}
