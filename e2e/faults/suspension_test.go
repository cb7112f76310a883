package faults

import (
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
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestABrokenTopicHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"client deleted", "client forbidden", "common deleted", "common forbidden"} {
		t.Run(name, func(t *testing.T) {
			suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
				whose, how, _ := strings.Cut(name, " ")
				topic := map[string]string{"client": d.Topic("A"), "common": d.Common}[whose]
				proxy := d.Proxy()
				proxy.Start()
				tr := steps.NewTraffic(t, d)
				mend := steps.BreakTopic(t, d, how, topic)
				tr.Send(200)
				d.Drain()
				d.AwaitMetric(1, steps.SuspendedGauge)

				// From now on, a batch that tried the broken topic again would never end, and B would wait behind it.
				proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Is(kmsg.Produce, topic) }))
				tr.Send(100)
				d.Drain()
				if found := tr.Audit(d.Topic("B")); len(found.Lost) > 0 || proxy.Faults() > 0 {
					t.Fatalf("B: %v; %d writes to the broken topic were tried", found, proxy.Faults())
				}
				proxy.Intercept(nil)
				if whose == "client" {
					d.AwaitMetric(1, steps.SuspendedGauge, `client="A"`, map[string]string{"deleted": "missing", "forbidden": "forbidden"}[how])
					d.AwaitMetric(300, steps.HeldGauge, `client="A"`)
				}

				// Newer events keep coming while the held ones are delivered.
				stop := tr.Flow()
				mend()
				d.AwaitMetric(0, steps.SuspendedGauge)
				tr.AwaitProgress()
				stop()
				tr.AwaitResumed(topic)
				tr.Verify(exactlyOnce)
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
			tr := steps.NewTraffic(t, d)
			fault := d.Cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: d.Topic("A"), Err: kerr.NotEnoughReplicas, Count: -1})
			tr.Send(100)
			d.Drain()
			d.AwaitMetric(1, steps.SuspendedGauge, "topic-unavailable")
			// The later tries are probes. No copy goes to the topic in a batch, where it would hold up the others.
			harness.EventuallyTrue(t, "it was probed twice", func() bool {
				tr.Send(10)
				return strings.Count(r.Log(), "still takes no writes") >= 2
			})
			d.Drain()
			if strings.Contains(r.Log(), "resumed") {
				t.Error("it was resumed while it took no writes")
			}
			if found := tr.Audit(d.Topic("B")); len(found.Lost) > 0 {
				t.Fatalf("B: %v", found)
			}
			fault.Remove()
			tr.AwaitResumed(d.Topic("A"))
			tr.Verify(mode == "--exactly-once=true")
		})
	}
}

func TestATopicForbiddenTwiceUnderLoad(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.Start()
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		for range 2 {
			tr.AwaitProgress()
			mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
			d.AwaitMetric(1, steps.SuspendedGauge, `client="A"`)
			tr.AwaitProgress()
			mend()
			d.AwaitMetric(0, steps.SuspendedGauge)
		}
		stop()
		tr.AwaitResumed(d.Topic("A"))
		tr.Verify(exactlyOnce)
	})
}

// The producer knows the topic by then, and has a sequence number for it that the new topic has never seen.
func TestATopicDeletedWhileInUse(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.Start()
		tr := steps.NewTraffic(t, d)
		tr.Send(100)
		tr.Verify(exactlyOnce)
		mend := steps.BreakTopic(t, d, "deleted", d.Topic("A"))
		tr.Send(100)
		d.Drain()
		d.AwaitMetric(1, steps.SuspendedGauge, `client="A"`)
		mend()
		tr.Send(100)
		d.Drain()
		d.AwaitMetric(0, steps.SuspendedGauge)
		if found := steps.Audit(d.Await(d.Topic("A"), 200), steps.IDRange(100, 300), ""); !found.Clean() {
			t.Error(found)
		}
	})
}

func TestHeldEventsSurviveCrashesAndRebalances(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		first := d.Start()
		tr := steps.NewTraffic(t, d)
		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		stop := tr.Flow()
		tr.AwaitProgress()

		proxy := d.Proxy()
		second := proxy.Start("--max-poll-records=100")
		steps.AwaitForwarding(t, second)
		first.Kill()
		tr.AwaitProgress()
		tr.Send(2000)
		tr.AwaitProgress()

		// The second dies in the middle of catching up, with copies written that it has not committed.
		writes := 0
		proxy.Intercept(steps.Holding(func(call harness.Call) bool {
			if call.Is(kmsg.Produce, d.Topic("A")) {
				writes++
			}
			return writes >= 3 && steps.EndOfBatch(d)(call)
		}))
		mend()
		proxy.AwaitFaults(1)
		second.Kill()
		proxy.Close()

		d.Launch()
		d.Start()
		tr.AwaitProgress()
		stop()
		tr.AwaitResumed(d.Topic("A"))
		tr.Verify(exactlyOnce)
	})
}

func TestHeldEventsOfADeletedSubscriptionAreDropped(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-kept", []string{"CH-1"}, "/kept")
		d.Subscribe("A-dropped", []string{"CH-1"}, "/dropped")
		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		kept, dropped := harness.Change("/kept"), harness.Change("/dropped")
		d.Publish(harness.Event("CH-1", 1, dropped), harness.Event("CH-1", 2, kept, dropped), harness.Event("CH-1", 3, kept))
		d.Drain()
		d.Unsubscribe("A-dropped")
		mend()
		// The source is idle: catching up must need no new event.
		steps.WantRecords(t, "A", d.Await(d.Topic("A"), 2), []*kgo.Record{harness.Event("CH-1", 2, kept), harness.Event("CH-1", 3, kept)})
	})
}

func TestHeldEventsThatExpireAreCountedAndLogged(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		mend := steps.BreakTopic(t, d, "deleted", d.Topic("A"))
		var events []*kgo.Record
		for id := range 10 {
			events = append(events, harness.Event("CH-1", id, harness.Change("/p")))
		}
		d.Publish(events...)
		d.Drain()

		steps.DeleteBefore(t, d, d.Source, events[6].Partition, events[6].Offset)
		mend()
		steps.WantIDs(t, "A", d.Await(d.Topic("A"), 4), 6, 7, 8, 9)
		d.AwaitMetric(6, "cmrelay_held_expired_total", `client="A"`)
		steps.AwaitLog(t, r, "expired")
	})
}

// Delay itself is the benchmark's to measure. This shows that the missing topics add no request to a batch.
func TestAHundredMissingTopicsDelayNobody(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		proxy := d.Proxy()
		proxy.Start()
		var topics []string
		var requests []*kgo.Record
		for _, client := range steps.Numbered("gone", 100) {
			topics, requests = append(topics, d.Topic(client)), append(requests, d.Create(client+"-1", []string{"*"}))
		}
		d.CreateTopics(1, topics...)
		d.Publish(requests...)
		steps.WantAccepted(t, d, len(requests))
		tr := steps.NewTraffic(t, d)
		harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), topics...))
		tr.Send(steps.TrafficHandles)
		d.Drain()
		d.AwaitMetric(100, steps.SuspendedGauge)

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
			tr.Send(steps.TrafficHandles)
			d.Await(d.Common, tr.Count())
		}
		// Looking now and then whether they are back is allowed, so a slow machine only loosens the bound.
		if n, elapsed := asked.Load(), time.Since(start); float64(n) > 5+2*elapsed.Seconds() {
			t.Errorf("in %d batches and %v, %d requests have named a missing topic", batches, elapsed, n)
		}
		d.Drain()
		tr.VerifyNow(exactlyOnce)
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
	tr := steps.NewTraffic(t, d)
	d.AddClients("S")
	steps.LoadDevice(t, d, "CH-S", `{"p":{"x":1}}`)
	healthy := steps.NewHealthy(t, d)
	_ = d.Cluster.Broker(2).Stop(harness.Context(t)) // Java exits with 143 on SIGTERM.
	tr.Send(100)
	d.AwaitMetric(1, steps.SuspendedGauge, "topic-unavailable")
	steps.AwaitLog(t, r, "NOT_ENOUGH_REPLICAS")
	// A's snapshot must not keep S from getting one.
	for _, client := range []string{"A", "S"} {
		steps.Accept(t, d, client+"-2", harness.CreateType, steps.WithMembers(harness.CreateBody(client+"-2", []string{"CH-S"}), `"syncOnStart":true`))
	}
	d.Await(d.Topic("S"), 1)
	healthy.WantServed()

	harness.Check(t, d.Cluster.RestartBroker(harness.Context(t), 2))
	tr.AwaitResumed(d.Topic("A"))
	steps.AwaitSynced(t, d, "A", "A-2", 1)
	changes := slices.DeleteFunc(d.Read(d.Topic("A")), func(record *kgo.Record) bool {
		return !strings.HasPrefix(string(record.Key), "CH-") || string(record.Key) == "CH-S"
	})
	if found := steps.Audit(changes, steps.IDRange(0, tr.Count()), `"/b/x"`); !found.Clean() {
		t.Error(found)
	}
}
