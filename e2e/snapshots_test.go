package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

const (
	modifyType = "subscriptionModifyRequest"
	resyncType = "subscriptionResyncRequest"
)

// withMembers adds members, given as JSON, to the body of a request.
func withMembers(body, members string) string {
	return strings.Replace(body, `{"data":{`, `{"data":{`+members+",", 1)
}

func resyncBody(id, members string) string {
	return fmt.Sprintf(`{"data":{"subscriptionId":%q%s}}`, id, members)
}

func accept(t *testing.T, d *harness.Deployment, id, ceType, body string) {
	t.Helper()
	reply := d.Ask(id, d.Request(ceType, body))
	if want := strings.Replace(ceType, "Request", "Response", 1); reply.Reason != "" || harness.Header(reply.Record, "ce_type") != want {
		t.Fatalf("%s was answered with the headers %q", body, reply.Record.Headers)
	}
}

func loadDevice(t *testing.T, d *harness.Deployment, handle, data string) {
	t.Helper()
	mustRun(t, d, "cache", "enable", handle)
	harness.Check(t, resultSays(d.Run(data, "cache", "load", handle, "-f", "-"), 0))
}

// describe sums up a record of a client's topic, and gives the device that it is about, if any.
func describe(record *kgo.Record) (handle, text string) {
	if part := harness.Header(record, "cmrelay-snapshot"); part != "" {
		_, value, _ := strings.Cut(string(record.Value), `"value":`)
		return string(record.Key), "snapshot " + part + " " + strings.TrimSuffix(value, "}]}}}}}")
	}
	if harness.Header(record, "cmrelay-repair") != "" {
		return string(record.Key), "repair " + string(editsOf(record))
	}
	if harness.Header(record, "ce_type") != "org.cmrelay.notice" {
		return string(record.Key), fmt.Sprint("event ", harness.ID(record))
	}
	var body struct {
		Data struct {
			Notice, SubscriptionID, CMHandle, Reason string
			Missing                                  []string
		}
	}
	_ = json.Unmarshal(record.Value, &body)
	n := body.Data
	return n.CMHandle, strings.Join(strings.Fields(fmt.Sprintln(n.Notice, n.SubscriptionID, n.Reason, strings.Join(n.Missing, ","))), " ")
}

// deviceStream lists a device's records, among the notices about no device that its partition has.
func deviceStream(records []*kgo.Record, handle string) (lines []string) {
	partition := int32(0)
	for _, record := range records {
		if string(record.Key) == handle {
			partition = record.Partition
		}
	}
	for _, record := range records {
		if about, text := describe(record); about == handle && handle != "" || about == "" && record.Partition == partition {
			lines = append(lines, text)
		}
	}
	return lines
}

// streams follows what one client is told of each device, and remembers how far the test has got.
type streams struct {
	t    *testing.T
	tail *harness.Tail
	seen map[string]int
}

func followStreams(t *testing.T, d *harness.Deployment, client string) *streams {
	return &streams{t, d.Tail(d.Topic(client)), map[string]int{}}
}

// next waits for a device's next records, and checks them. The device "" has only the notices about none.
func (s *streams) next(handle string, want ...string) {
	s.t.Helper()
	var got []string
	harness.Eventually(s.t, func() error {
		got = deviceStream(s.tail.Records(), handle)
		if got = got[min(s.seen[handle], len(got)):]; len(got) < len(want) && slices.Equal(got, want[:len(got)]) {
			return fmt.Errorf("%s has only got %q, want %q", handle, got, want)
		}
		return nil
	})
	if len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		s.t.Fatalf("%s has got %.300q, want %.300q", handle, got, want)
	}
	s.seen[handle] += len(want)
}

func TestASnapshotComesBeforeTheChanges(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		loadDevice(t, d, "CH-1", `{"p":{"x":1},"q":{"y":1}}`)
		d.Subscribe("B-1", []string{"CH-1", "CH-2"})
		events := []*kgo.Record{
			harness.Event("CH-1", 0, harness.Edit("merge", "/p", `{"x":2}`)),
			harness.Event("CH-1", 1, harness.Edit("merge", "/p", `{"x":3}`)),
			harness.Event("CH-1", 2, harness.Edit("merge", "/q", `{"y":2}`)),
		}
		d.Publish(events[0])
		d.Drain()

		a := followStreams(t, d, "A")
		accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}, "/p"), `"syncOnStart":true`))
		a.next("CH-1", `snapshot 1/1 {"p":{"x":2}}`, "synced A-1 CH-2")
		d.Publish(events[1:]...)
		a.next("CH-1", "event 1")

		// The request has turned data sync on, and a device gets its snapshot when it is loaded.
		harness.Check(t, resultSays(d.Run(`{"p":{"z":1},"r":1}`, "cache", "load", "CH-2", "-f", "-"), 0))
		a.next("CH-2", "synced A-1 CH-2", `snapshot 1/1 {"p":{"z":1}}`)

		accept(t, d, "A-1", resyncType, resyncBody("A-1", `,"targetFilter":["CH-1"]`))
		a.next("CH-1", `snapshot 1/1 {"p":{"x":3}}`, "synced A-1")
		a.next("CH-2", "synced A-1")

		accept(t, d, "A-1", modifyType, withMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p", "/q"), `"syncOnStart":true`))
		a.next("CH-1", `snapshot 1/1 {"p":{"x":3},"q":{"y":2}}`, "synced A-1")
		a.next("CH-2", "device-removed A-1", "synced A-1")

		d.Unsubscribe("A-1")
		a.next("CH-1", "ended A-1 deleted")
		wantRecords(t, "a client that asked for none of this", d.Read(d.Topic("B")), events)
	})
}

func TestNoOldEventFollowsASnapshot(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	mustRun(t, d, "schema", "add", labModules)
	const site = `{"lab:site":{"filter":{"rule":[%s]}}}`
	loadDevice(t, d, "ordered", fmt.Sprintf(site, `{"name":"a"}`))
	loadDevice(t, d, "loaded", `{"p":1}`)
	a := followStreams(t, d, "A")
	accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"ordered", "loaded"}), `"syncOnStart":true`))
	a.next("ordered", "snapshot 1/1 "+fmt.Sprintf(site, `{"name":"a"}`), "synced A-1")
	a.next("loaded", `snapshot 1/1 {"p":1}`, "synced A-1")

	// Applied on top of the next snapshots, the first would put b before c again, and the last would undo the load.
	first := func(id int, name string) *kgo.Record {
		return harness.Event("ordered", id, fmt.Sprintf(`{"operation":"insert","where":"first","target":"/site/filter/rule=%[1]s","value":{"rule":[{"name":%[1]q}]}}`, name))
	}
	mend := breakTopic(t, d, "forbidden", d.Topic("A"))
	d.Publish(first(1, "b"), first(2, "c"), harness.Event("loaded", 3, harness.Edit("merge", "/", `{"p":2}`)))
	drainCache(t, d)
	loadDevice(t, d, "loaded", `{"p":3}`)
	accept(t, d, "A-1", resyncType, resyncBody("A-1", ""))
	mend()
	a.next("ordered", "snapshot 1/1 "+fmt.Sprintf(site, `{"name":"c"},{"name":"b"},{"name":"a"}`), "synced A-1")
	a.next("loaded", `snapshot 1/1 {"p":3}`, "synced A-1")
	d.Publish(first(4, "d"))
	a.next("ordered", "event 4")
}

func TestARegionsSnapshotsFollowItsDevices(t *testing.T) {
	d := deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	a := followStreams(t, d, "A")
	accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"/Net=West"}), `"syncOnStart":true`))
	a.next("", "synced A-1")

	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", "/Net=West/Node=1"))
	harness.Eventually(t, func() error { return resultSays(d.Run(`{"p":1}`, "cache", "load", "CH-1", "-f", "-"), 0) })
	a.next("CH-1", "synced A-1", `snapshot 1/1 {"p":1}`)
	harness.Check(t, resultSays(d.Run(`{"p":2}`, "cache", "load", "CH-1", "-f", "-"), 0))
	a.next("CH-1", `repair [{"edit-id":"1","operation":"replace","target":"/p","path":["p"],"value":{"p":2}}]`)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "update", "CH-1", "/Net=East/Node=1"))
	a.next("CH-1", "device-removed A-1")
}

func TestALargeSnapshotComesInPartsThatItsTopicTakes(t *testing.T) {
	d := deploy(t, "A")
	limitRecords(t, d, d.Topic("A"), "20000")
	d.Start()
	loadDevice(t, d, "CH-1", harness.Device(200))
	large := fmt.Sprintf(`{"leaf":%q}`, noise(50_000))
	loadDevice(t, d, "CH-2", large)
	accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"CH-1", "CH-2"}), `"syncOnStart":true`))
	a := followStreams(t, d, "A")
	a.next("CH-2", "gap A-1 too-large", "synced A-1 CH-2")
	records := d.Read(d.Topic("A"))
	harness.Check(t, differencetest.Compare(copyOf(t, records, "CH-1"), []byte(harness.Device(200)), nil))
	if parts := len(deviceStream(records, "CH-1")); parts < 10 {
		t.Errorf("the snapshot has only %d parts", parts)
	}

	accept(t, d, "A-1", resyncType, resyncBody("A-1", `,"targetFilter":["CH-2"]`))
	a.next("CH-2", "gap A-1 too-large", "synced A-1 CH-2")
	limitRecords(t, d, d.Topic("A"), "100000")
	accept(t, d, "A-1", resyncType, resyncBody("A-1", `,"targetFilter":["CH-2"]`))
	a.next("CH-2", "snapshot 1/1 "+large, "synced A-1")
}

func TestModifyLosesAndRepeatsNothing(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-1", []string{"CH-1", "CH-2"}, "/p")
		change := func(handle string, id int) *kgo.Record { return harness.Event(handle, id, harness.Change("/p")) }
		var want []int
		for round := range 10 {
			for id := round * 50; id < round*50+50; id++ {
				if d.Publish(change("CH-1", id)); id%50 == 10 {
					d.Publish(d.Request(modifyType, harness.CreateBody("A-1", []string{fmt.Sprint("CH-", round+3), "CH-1"}, "/p", fmt.Sprint("/q", round))))
				}
				want = append(want, id)
			}
		}
		d.Await(d.Responses, 11)
		d.Drain()

		mend := breakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(change("CH-1", 500), change("CH-2", 1000), change("CH-12", 501))
		d.AwaitMetric(1, suspendedGauge)
		if reply := d.Ask("A-1", d.Request(modifyType, harness.CreateBody("A-1", []string{"CH-2"}, "/a[b"))); reply.Reason == "" {
			t.Error("a broken filter was accepted")
		}
		mend()
		d.Await(d.Topic("A"), 502)
		d.Drain()
		wantIDs(t, "A", d.Read(d.Topic("A")), append(want, 500, 501)...)
	})
}

func TestAReplayDeliversAgainAndGoesOnLive(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("B-1", []string{"CH-1"})
		start := time.Now().Add(-time.Hour).Truncate(time.Second)
		for id, target := range []string{"/p", "/p", "/q", "/p"} {
			event := harness.Event("CH-1", id, harness.Change(target))
			event.Timestamp = start.Add(time.Duration(id) * time.Minute)
			d.Publish(event)
		}
		d.Drain()
		a := followStreams(t, d, "A")
		accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p"), `"notices":true`))
		replay := func(from time.Time) {
			accept(t, d, "A-1", resyncType, resyncBody("A-1", fmt.Sprintf(`,"from":%q`, from.Format(time.RFC3339))))
		}
		replay(start.Add(time.Minute))
		a.next("CH-1", "event 1", "event 3", "synced A-1")
		d.Publish(harness.Event("CH-1", 4, harness.Change("/p")))
		a.next("CH-1", "event 4")

		deleteBefore(t, d, d.Source, d.Read(d.Source)[0].Partition, 3)
		replay(start)
		a.next("CH-1", "event 3", "event 4", "gap A-1 expired", "synced A-1")
		wantIDs(t, "B", d.Read(d.Topic("B")), 0, 1, 2, 3, 4)
	})
}

func TestStopTimeAndExcludedOperations(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	a, body := followStreams(t, d, "A"), harness.CreateBody("A-1", []string{"CH-1"})
	accept(t, d, "A-1", harness.CreateType, withMembers(body, `"notices":true,"excludedOperations":["delete"]`))
	d.Publish(harness.Event("CH-1", 0, harness.Edit("remove", "/p", "")), harness.Event("CH-1", 1, harness.Change("/p"), harness.Edit("delete", "/q", "")))
	a.next("CH-1", "event 1")
	wantValue(t, "the copy", only(t, d.Read(d.Topic("A"))), harness.Body(harness.Change("/p")))

	for wait := time.Second; ; wait *= 2 { // A busy machine may take the request only after its time.
		stop := fmt.Sprintf(`"notices":true,"stopTime":%q`, time.Now().Add(wait).Format(time.RFC3339Nano))
		if reply := d.Ask("A-1", d.Request(modifyType, withMembers(body, stop))); !strings.Contains(reply.Detail, "has passed") {
			break
		}
	}
	a.next("CH-1", "ended A-1 stop-time")
	d.Publish(harness.Event("CH-1", 2, harness.Change("/p")))
	d.Drain()
	wantIDs(t, "A", d.Read(d.Topic("A")), -1, -1, 1)
	accept(t, d, "A-1", harness.CreateType, harness.CreateBody("A-1", []string{"CH-2"}))
}

func TestEveryLossGivesAGapNotice(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		limitRecords(t, d, d.Topic("A"), "10000")
		first := d.Start()
		a := followStreams(t, d, "A")
		accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"CH-1"}, "/p/c"), `"notices":true`))
		good := func(id int) *kgo.Record { return harness.Event("CH-1", id, harness.Change("/p/c")) }
		junk, incomplete := good(1), good(4)
		junk.Value = []byte("{")
		incomplete.Value = []byte(strings.Replace(string(incomplete.Value), `"datastore-changes"`, `"incomplete-update":[null],"datastore-changes"`, 1))
		withheld := harness.Event("CH-1", 2, harness.Edit("merge", "/p", `"{\"c\":"`))
		d.Publish(good(0), junk, withheld, harness.Event("CH-1", 3, harness.Edit("merge", "/p/c", fmt.Sprintf("%q", noise(50_000)))), incomplete, good(5))
		a.next("CH-1", "event 0", "gap A-1 unreadable", "gap A-1 unreadable", "gap A-1 too-large", "event 4", "gap A-1 incomplete-update", "event 5")

		partition := d.Read(d.Source)[0].Partition
		mend := breakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(good(6))
		d.AwaitMetric(1, suspendedGauge)
		d.Drain()
		deleteBefore(t, d, d.Source, partition, 7)
		mend()
		a.next("CH-1", "gap A-1 expired")

		harness.Check(t, first.Stop(harness.Context(t)))
		d.Publish(good(7))
		deleteBefore(t, d, d.Source, partition, 8)
		d.Start()
		a.next("CH-1", "gap A-1 expired")

		breakTopic(t, d, "deleted", d.Topic("A"))()
		followStreams(t, d, "A").next("", "gap A-1 topic-recreated")
	})
}

func TestATreeEndsWithItsDevice(t *testing.T) {
	d := deploy(t, "A")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	mustRun(t, d, "client", "set", "A", "--allow-target", "/Net=West")
	register := func(alternateID string) {
		d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "CH-1", alternateID))
		harness.Eventually(t, func() error { return resultSays(d.Run("", "device", "get", "CH-1"), 0, alternateID) })
	}
	register("/Net=East/Node=1")
	loadDevice(t, d, "CH-1", `{"secret":"east"}`)
	late := harness.Event("CH-1", 1, harness.Edit("merge", "/", `{"secret":"east, and late"}`))
	late.Timestamp = time.Now().Add(-time.Second)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "delete", "CH-1", ""))
	register("/Net=West/Node=1")
	d.Publish(late)
	drainCache(t, d)

	a := followStreams(t, d, "A")
	accept(t, d, "A-1", harness.CreateType, withMembers(harness.CreateBody("A-1", []string{"/Net=West"}), `"syncOnStart":true`))
	a.next("CH-1", "synced A-1 CH-1")
	harness.Check(t, resultSays(d.Run("", "cache", "get", "CH-1"), 3, "no such node"))
	loadDevice(t, d, "CH-1", `{"p":"west"}`)
	harness.Eventually(t, func() error {
		if lines := deviceStream(d.Read(d.Topic("A")), "CH-1"); !slices.Equal(lines, []string{"synced A-1 CH-1", `snapshot 1/1 {"p":"west"}`}) {
			return fmt.Errorf("the tenant has got %q", lines)
		}
		return nil
	})
}
