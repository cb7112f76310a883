package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// powerCutCase sets a deployment up. It gives the tails that the cut is to take, and what to do and check after it.
type powerCutCase func(t *testing.T, d *harness.Deployment, away func(*harness.Replica) (back func())) (lost []harness.LogTail, after func())

// The cases share one broker, and one restart of it. A frozen replica doesn't see a partition while that is short.
func TestTopicsThatLoseTheirTails(t *testing.T) {
	t.Parallel()
	cluster := harness.OwnCluster(t, harness.Options{Real: harness.Real(), OnDisk: true})
	var lost []harness.LogTail
	checks := map[string]func(){}
	for _, c := range []struct {
		name, replica, flags string
		prepare              powerCutCase
	}{
		{"the source", "running", "", sourceLosesItsTail},
		{"the source", "frozen", "--exactly-once", sourceLosesItsTail},
		{"the source", "stopped", "--exactly-once --split-partitions=1", sourceLosesItsTail},
		{"our inputs", "running", "", inputsLoseTheirTails},
		{"our inputs", "stopped", "", inputsLoseTheirTails},
		{"our tables", "frozen", "", tablesLoseTheirTails},
		{"our tables", "stopped", "", tablesLoseTheirTails},
	} {
		d := harness.Deploy(t, cluster, "A", "B", "C")
		// A worker can't leave its group while the broker is away, and only a static member needn't wait for its old session.
		d.Flags = append(strings.Fields(c.flags), "--instance-id=one")
		tails, after := c.prepare(t, d, func(r *harness.Replica) func() {
			switch c.replica {
			case "frozen":
				r.Freeze()
				return r.Thaw
			case "stopped":
				harness.Check(t, r.Stop(harness.Context(t)))
				return func() { d.Start() }
			}
			return func() {}
		})
		lost, checks[c.name+" "+c.replica] = append(lost, tails...), after
	}
	harness.Check(t, cluster.CutPower(harness.Context(t), lost...))
	for name, check := range checks {
		t.Log(name) // A deployment belongs to this test, so the checks can't be subtests.
		check()
	}
}

// tailsFromNow gives the present ends of some topics. Those that grow later are then tails to lose.
func tailsFromNow(t *testing.T, d *harness.Deployment, topics ...string) (grown func() []harness.LogTail) {
	t.Helper()
	before, err := d.Cluster.Admin.ListEndOffsets(harness.Context(t), topics...)
	harness.Check(t, errors.Join(err, before.Error()))
	return func() (tails []harness.LogTail) {
		now, err := d.Cluster.Admin.ListEndOffsets(harness.Context(t), topics...)
		harness.Check(t, errors.Join(err, now.Error()))
		for _, end := range before.Offsets().Sorted() {
			if now[end.Topic][end.Partition].Offset > end.At {
				tails = append(tails, harness.LogTail{Topic: end.Topic, Partition: end.Partition, From: end.At})
			}
		}
		return tails
	}
}

// awaitTruncations waits until each tail is noted from its first offset, and checks that no other topic has a loss.
func awaitTruncations(t *testing.T, d *harness.Deployment, tails []harness.LogTail) {
	t.Helper()
	harness.Eventually(t, func() error {
		losses := lossesOf(t, d)
		for _, l := range losses {
			if l.Kind != "truncated" || !slices.ContainsFunc(tails, func(tail harness.LogTail) bool { return tail.Topic == l.Topic }) {
				t.Fatalf("status has %+v, and only %+v were lost", l, tails)
			}
		}
		for _, tail := range tails {
			if !slices.ContainsFunc(losses, func(l notedLoss) bool {
				return l.Topic == tail.Topic && l.Partition == tail.Partition && l.From == tail.From && !l.At.IsZero()
			}) {
				return fmt.Errorf("the loss of %+v is not among %+v", tail, losses)
			}
		}
		if metric := d.Metrics().Sum("cmrelay_truncations"); int(metric) != len(losses) {
			return fmt.Errorf("the metric counts %v of %+v", metric, losses)
		}
		return nil
	})
}

func awaitLine(t *testing.T, d *harness.Deployment, client, handle, line string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := steps.DeviceStream(d.Read(d.Topic(client)), handle); !slices.Contains(got, line) {
			return fmt.Errorf("%s has %q, want %q", client, got, line)
		}
		return nil
	})
}

func setLeaf(handle string, id int) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", "/p", fmt.Sprintf(`{"leaf":%d}`, id)))
}

// Each partition loses two events. They then get none, as many, and more. C is suspended from the first lost event on.
func sourceLosesItsTail(t *testing.T, d *harness.Deployment, away func(*harness.Replica) func()) ([]harness.LogTail, func()) {
	producer, handles := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.ManualPartitioner())), []string{"CH-0", "CH-1", "CH-2"}
	var ids []int
	publish := func(counts ...int) {
		for partition, n := range counts {
			for range n {
				event := setLeaf(handles[partition], len(ids))
				event.Partition, ids = int32(partition), append(ids, len(ids))
				harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
			}
		}
	}
	r := d.Start()
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", handles), `"notices":true`))
	d.Subscribe("C-1", handles)
	steps.LoadDevice(t, d, "CH-2", `{"p":{"leaf":-1}}`)
	publish(2, 2, 2)
	d.Await(d.Topic("C"), len(ids))
	mend := steps.BreakTopic(t, d, "deleted", d.Topic("C"))
	grown := tailsFromNow(t, d, d.Source)
	publish(2, 2, 2)
	d.Drain()
	steps.AwaitCommand(t, d, 0, "cache get CH-2 /p", `"leaf": 11`)
	d.Await(d.Common, len(ids))
	tails, back := grown(), away(r)

	return tails, func() {
		publish(0, 2, 3)
		if r.Alive() != nil {
			steps.CommandSays(t, d, 0, "status", "LOST "+d.Source+"/1 lost its last records: offsets 2 to 3, and any after them (no replica has noticed yet)")
		}
		back()
		awaitTruncations(t, d, tails)
		mend()
		steps.CommandSays(t, d, 0, "doctor", "warning losses "+d.Source+"/2 lost its last records")
		publish(1, 1, 1)
		d.Drain()
		steps.AwaitCommand(t, d, 0, "cache get CH-2 /p", `"leaf": 19`, "stale", "offsets-reset")
		awaitLine(t, d, "A", "", "gap A-1 offsets-reset")
		held := ids[12:]
		if slices.Contains(d.Flags, "--split-partitions=1") { // The split topic still has the lost events.
			held = ids[6:]
		}
		steps.WantIDs(t, "C", d.Await(d.Topic("C"), len(held)), held...)
		steps.WantIDs(t, "the common topic", d.Await(d.Common, len(ids)), ids...)
	}
}

// New requests, devices and edits take the offsets of lost ones, which the rows know.
func inputsLoseTheirTails(t *testing.T, d *harness.Deployment, away func(*harness.Replica) func()) ([]harness.LogTail, func()) {
	d.Env = append(d.Env, "CMRELAY_CLIENT_REQUEST_TOPIC="+steps.RequestTopic(d, "{client}"), "CMRELAY_CLIENT_RESPONSE_TOPIC="+steps.ResponseTopic(d, "{client}"))
	d.CreateTopics(1, steps.RequestTopic(d, "C"), steps.ResponseTopic(d, "C"))
	replies := 0
	tenantAsks := func(request *kgo.Record) {
		request.Topic, replies = steps.RequestTopic(d, "C"), replies+1
		d.Publish(request)
		d.Await(steps.ResponseTopic(d, "C"), replies)
	}
	moveTo := func(site string) {
		harness.Check(t, steps.ResultSays(d.Run("cm-handle,site\nCH-1,"+site+"\n", "device", "import", "-f", "-"), 0))
	}
	r := d.Start()
	steps.MustRun(t, d, "client", "set", "C")
	steps.LoadDevice(t, d, "CH-1", `{"p":{"leaf":0}}`)
	steps.SubscribeSynced(t, d, "B-1", []string{"CH-1"})
	steps.AwaitSynced(t, d, "B", "B-1", 1)
	grown := tailsFromNow(t, d, d.Requests, steps.RequestTopic(d, "C"),
		d.Group+"-registry-input", d.Group+"-routes-input", d.Group+"-replies-input", d.Group+"-devices-input", d.Group+"-cache-input")
	d.Subscribe("A-1", []string{"CH-9"})
	d.Unsubscribe("A-1")
	tenantAsks(d.Create("C-1", []string{"CH-9"}))
	tenantAsks(d.Delete("C-1"))
	moveTo("coast")
	moveTo("hill")
	d.Publish(setLeaf("CH-1", 1), setLeaf("CH-1", 2))
	steps.DrainCache(t, d)
	back := away(r)
	tails := grown()

	return tails, func() {
		back()
		awaitTruncations(t, d, tails)
		moveTo("town")
		d.Subscribe("A-1", []string{"@site=town"})
		tenantAsks(d.Create("C-1", []string{"CH-1"}))
		d.Publish(setLeaf("CH-1", 3))
		steps.DrainCache(t, d)
		steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 3)
		steps.WantIDs(t, "C", d.Await(d.Topic("C"), 1), 3)
		awaitLine(t, d, "B", "CH-1", "event 3")
		awaitLine(t, d, "B", "", "gap B-1 offsets-reset stale")
		steps.LoadDevice(t, d, "CH-1", `{"p":{"leaf":3}}`)
		awaitLine(t, d, "B", "CH-1", "repaired B-1")
		if shared, own := len(d.Read(d.Responses)), len(d.Read(steps.ResponseTopic(d, "C"))); shared != 4 || own != 3 {
			t.Errorf("there are %d and %d replies to 4 and 3 requests", shared, own)
		}
	}
}

func tablesLoseTheirTails(t *testing.T, d *harness.Deployment, away func(*harness.Replica) func()) ([]harness.LogTail, func()) {
	r := d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	steps.LoadDevice(t, d, "CH-1", `{"p":{"leaf":0}}`)
	steps.DrainCache(t, d)
	d.Read(d.Group + "-cache-table")
	registry := d.Group + "-registry-table"
	grown := tailsFromNow(t, d, registry, d.Group+"-cache-table")
	d.Subscribe("B-1", []string{"CH-1"})
	d.Publish(setLeaf("CH-1", 1))
	steps.DrainCache(t, d)
	steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", `"leaf": 1`)
	back := away(r)
	tails := grown()

	return tails, func() {
		d.Publish(&kgo.Record{Topic: registry, Key: []byte("gone")}, &kgo.Record{Topic: registry, Key: []byte("gone")})
		back()
		awaitTruncations(t, d, tails)
		steps.CommandSays(t, d, 1, "doctor", "fault losses "+registry+"/0 lost its last records", "send the create requests again")
		steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", `"leaf": 0`, "stale")
		steps.WantListed(t, d, "A-1")
		d.Publish(setLeaf("CH-1", 2))
		d.Drain()
		d.Subscribe("B-1", []string{"CH-1"})
		d.Publish(setLeaf("CH-1", 3))
		steps.WantIDs(t, "A", d.Await(d.Topic("A"), 3), 1, 2, 3)
		steps.WantIDs(t, "B", d.Await(d.Topic("B"), 2), 1, 3)
	}
}
