package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	suspendedGauge = "cmrelay_client_suspended"
	heldGauge      = "cmrelay_client_held_events"
)

// breakTopic deletes or forbids a topic.
func breakTopic(t *testing.T, d *harness.Deployment, how, topic string) (mend func()) {
	t.Helper()
	if how == "deleted" {
		harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), topic))
		// Creating fails if cmrelay has had the broker bring the topic back.
		return func() { d.CreateTopics(2, topic) }
	}
	harness.Check(t, d.Cluster.Forbid(harness.Context(t), topic))
	return func() { harness.Check(t, d.Cluster.Permit(harness.Context(t), topic)) }
}

// awaitResumed waits until a topic has all the traffic so far, and nobody is suspended.
func (tr *traffic) awaitResumed(topic string) {
	tr.t.Helper()
	harness.Eventually(tr.t, func() error {
		if found := tr.audit(topic); len(found.lost) > 0 {
			return fmt.Errorf("%s: %v", topic, found)
		}
		return nil
	})
	tr.d.AwaitMetric(0, suspendedGauge)
	tr.d.AwaitMetric(0, heldGauge)
}

func TestABrokenTopicHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"client deleted", "client forbidden", "common deleted", "common forbidden"} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
				whose, how, _ := strings.Cut(name, " ")
				topic := map[string]string{"client": d.Topic("A"), "common": d.Common}[whose]
				d.Start()
				tr := newTraffic(t, d)
				mend := breakTopic(t, d, how, topic)
				tr.send(300)
				d.Drain()
				if found := tr.audit(d.Topic("B")); len(found.lost) > 0 {
					t.Fatalf("B: %v", found)
				}
				d.AwaitMetric(1, suspendedGauge)
				if whose == "client" {
					d.AwaitMetric(1, suspendedGauge, `client="A"`, map[string]string{"deleted": "missing", "forbidden": "forbidden"}[how])
					d.AwaitMetric(300, heldGauge, `client="A"`)
				}

				// Newer events keep coming while the held ones are delivered.
				stop := tr.flow()
				mend()
				d.AwaitMetric(0, suspendedGauge)
				tr.awaitProgress()
				stop()
				tr.awaitResumed(topic)
				tr.verify(exactlyOnce)
			})
		})
	}
}

// A topic with too few replicas in sync looks well, and refuses every write. One real broker can't be made to do that.
func TestATopicThatRefusesWrites(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--exactly-once=false", "--exactly-once=true"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			d := harness.Deploy(t, harness.OwnCluster(t, harness.Options{}), "A", "B")
			d.ShortSessions()
			r := d.Start(mode, "--log-level=debug")
			tr := newTraffic(t, d)
			fault := d.Cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: d.Topic("A"), Err: kerr.NotEnoughReplicas, Count: -1})
			tr.send(100)
			d.Drain()
			d.AwaitMetric(1, suspendedGauge, "topic-unavailable")
			// The later tries are probes. No copy goes to the topic in a batch, where it would hold up the others.
			harness.EventuallyTrue(t, "it was probed twice", func() bool {
				tr.send(10)
				return strings.Count(r.Log(), "still takes no writes") >= 2
			})
			d.Drain()
			if strings.Contains(r.Log(), "resumed") {
				t.Error("it was resumed while it took no writes")
			}
			if found := tr.audit(d.Topic("B")); len(found.lost) > 0 {
				t.Fatalf("B: %v", found)
			}
			fault.Remove()
			tr.awaitResumed(d.Topic("A"))
			tr.verify(mode == "--exactly-once=true")
		})
	}
}

func TestATopicForbiddenTwiceUnderLoad(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.Start()
		tr := newTraffic(t, d)
		stop := tr.flow()
		for range 2 {
			tr.awaitProgress()
			mend := breakTopic(t, d, "forbidden", d.Topic("A"))
			d.AwaitMetric(1, suspendedGauge, `client="A"`)
			tr.awaitProgress()
			mend()
			d.AwaitMetric(0, suspendedGauge)
		}
		stop()
		tr.awaitResumed(d.Topic("A"))
		tr.verify(exactlyOnce)
	})
}

// The producer knows the topic by then, and has a sequence number for it that the new topic has never seen.
func TestATopicDeletedWhileInUse(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.Start()
		tr := newTraffic(t, d)
		tr.send(100)
		tr.verify(exactlyOnce)
		mend := breakTopic(t, d, "deleted", d.Topic("A"))
		tr.send(100)
		d.Drain()
		d.AwaitMetric(1, suspendedGauge, `client="A"`)
		mend()
		tr.send(100)
		d.Drain()
		d.AwaitMetric(0, suspendedGauge)
		if found := audit(d.Await(d.Topic("A"), 200), idRange(100, 300), ""); !found.clean() {
			t.Error(found)
		}
	})
}

func TestHeldEventsSurviveCrashesAndRebalances(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		first := d.Start()
		tr := newTraffic(t, d)
		mend := breakTopic(t, d, "forbidden", d.Topic("A"))
		stop := tr.flow()
		tr.awaitProgress()

		proxy := d.Proxy()
		second := proxy.Start("--max-poll-records=100")
		awaitForwarding(t, second)
		first.Kill()
		tr.awaitProgress()
		tr.send(2000)
		tr.awaitProgress()

		// The second dies in the middle of catching up, with copies written that it has not committed.
		writes := 0
		proxy.Intercept(holding(func(call harness.Call) bool {
			if call.Is(kmsg.Produce, d.Topic("A")) {
				writes++
			}
			return writes >= 3 && endOfBatch(d)(call)
		}))
		mend()
		proxy.AwaitFaults(1)
		second.Kill()
		proxy.Close()

		d.Launch()
		d.Start()
		tr.awaitProgress()
		stop()
		tr.awaitResumed(d.Topic("A"))
		tr.verify(exactlyOnce)
	})
}

func TestHeldEventsOfADeletedSubscriptionAreDropped(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-kept", []string{"CH-1"}, "/kept")
		d.Subscribe("A-dropped", []string{"CH-1"}, "/dropped")
		mend := breakTopic(t, d, "forbidden", d.Topic("A"))
		kept, dropped := harness.Change("/kept"), harness.Change("/dropped")
		d.Publish(harness.Event("CH-1", 1, dropped), harness.Event("CH-1", 2, kept, dropped), harness.Event("CH-1", 3, kept))
		d.Drain()
		d.Unsubscribe("A-dropped")
		mend()
		// The source is idle: catching up must need no new event.
		wantRecords(t, "A", d.Await(d.Topic("A"), 2), []*kgo.Record{harness.Event("CH-1", 2, kept), harness.Event("CH-1", 3, kept)})
	})
}

func TestHeldEventsThatExpireAreCountedAndLogged(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		mend := breakTopic(t, d, "deleted", d.Topic("A"))
		var events []*kgo.Record
		for id := range 10 {
			events = append(events, harness.Event("CH-1", id, harness.Change("/p")))
		}
		d.Publish(events...)
		d.Drain()

		deleteBefore(t, d, d.Source, events[6].Partition, events[6].Offset)
		mend()
		wantIDs(t, "A", d.Await(d.Topic("A"), 4), 6, 7, 8, 9)
		d.AwaitMetric(6, "cmrelay_held_expired_total", `client="A"`)
		awaitLog(t, r, "expired")
	})
}

// Delay itself is the benchmark's to measure. This shows that the missing topics add no request to a batch.
func TestAHundredMissingTopicsDelayNobody(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		proxy := d.Proxy()
		proxy.Start()
		var topics []string
		var requests []*kgo.Record
		for _, client := range numbered("gone", 100) {
			topics, requests = append(topics, d.Topic(client)), append(requests, d.Create(client+"-1", []string{"*"}))
		}
		d.CreateTopics(1, topics...)
		d.Publish(requests...)
		wantAccepted(t, d, len(requests))
		tr := newTraffic(t, d)
		harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), topics...))
		tr.send(trafficHandles)
		d.Drain()
		d.AwaitMetric(100, suspendedGauge)

		var asked atomic.Int64
		start := time.Now()
		proxy.Intercept(func(call harness.Call) harness.Verdict {
			if slices.ContainsFunc(call.Topics, func(topic string) bool { return slices.Contains(topics, topic) }) {
				asked.Add(1)
			}
			return harness.Pass
		})
		const batches = 50
		for range batches {
			tr.send(trafficHandles)
			d.Await(d.Common, tr.count())
		}
		// Looking now and then whether they are back is allowed, so a slow machine only loosens the bound.
		if n, elapsed := asked.Load(), time.Since(start); float64(n) > 5+2*elapsed.Seconds() {
			t.Errorf("in %d batches and %v, %d requests have named a missing topic", batches, elapsed, n)
		}
		d.Drain()
		tr.verifyNow(exactlyOnce)
		if slices.ContainsFunc(d.Topics(), func(topic string) bool { return slices.Contains(topics, topic) }) {
			t.Error("a deleted topic is back")
		}
	})
}

// The probe relies on the order of a real broker's checks.
func TestATopicWithTooFewReplicasInSync(t *testing.T) {
	if !harness.Real() {
		t.Skip("the embedded broker has no replicas")
	}
	t.Parallel()
	d := harness.Deploy(t, harness.OwnCluster(t, harness.Options{Real: true, Nodes: 3, Heap: "256m"}), "B")
	harness.Check(t, d.Cluster.CreateTopics(harness.Context(t), 2, map[string]string{"min.insync.replicas": "3"}, d.Topic("A")))
	r := d.Start("--exactly-once", "--session-timeout=10s", "--log-level=debug")
	tr := newTraffic(t, d)
	d.AddClients("S")
	loadDevice(t, d, "CH-S", `{"p":{"x":1}}`)
	verifyHealthy := watchHealthy(t, d)
	_ = d.Cluster.Broker(2).Stop(harness.Context(t)) // Java exits with 143 on SIGTERM.
	tr.send(100)
	d.AwaitMetric(1, suspendedGauge, "topic-unavailable")
	awaitLog(t, r, "NOT_ENOUGH_REPLICAS")
	// A's snapshot must not keep S from getting one.
	for _, client := range []string{"A", "S"} {
		accept(t, d, client+"-2", harness.CreateType, withMembers(harness.CreateBody(client+"-2", []string{"CH-S"}), `"syncOnStart":true`))
	}
	d.Await(d.Topic("S"), 1)
	verifyHealthy()

	harness.Check(t, d.Cluster.RestartBroker(harness.Context(t), 2))
	tr.awaitResumed(d.Topic("A"))
	awaitSynced(t, d, "A", "A-2", 1)
	changes := slices.DeleteFunc(d.Read(d.Topic("A")), func(record *kgo.Record) bool {
		return !strings.HasPrefix(string(record.Key), "CH-") || string(record.Key) == "CH-S"
	})
	if found := audit(changes, idRange(0, tr.count()), `"/b/x"`); !found.clean() {
		t.Error(found)
	}
}
