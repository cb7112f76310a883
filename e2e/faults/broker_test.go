package faults

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAThousandTransactionsWithoutARecord(t *testing.T) {
	d := suite.Deploy(t)
	proxy := d.Proxy()
	proxy.Start("--exactly-once", "--common-topic=")
	committing := make(chan struct{}, 1)
	proxy.Intercept(func(call harness.Call) harness.Verdict {
		if steps.EndOfBatch(d)(call) && len(committing) == 0 {
			committing <- struct{}{}
		}
		return harness.Pass
	})
	for id := range 1000 {
		d.Publish(steps.TrafficEvent(id))
		select {
		case <-committing:
		case <-harness.Context(t).Done():
			t.Fatalf("batch %d is not committed", id)
		}
	}
	d.Drain()
	d.AwaitMetric(1000, "cmrelay_events_total", `outcome="no-subscriber"`)
}

func TestResponsesLostAfterTheBrokerActed(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		proxy := d.Proxy()
		proxy.Start()
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		keys := []kmsg.Key{kmsg.Produce, kmsg.OffsetCommit}
		if exactlyOnce {
			keys = []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}
		}
		for _, key := range keys {
			for _, inARow := range []int{1, 3} { // the second loses the retries too
				lost, left := proxy.Faults(), inARow
				proxy.Intercept(func(call harness.Call) harness.Verdict {
					if call.Key != key || left == 0 {
						return harness.Pass
					}
					left--
					return harness.LoseResponse
				})
				proxy.AwaitFaults(lost + 1)
				tr.AwaitProgress()
			}
		}
		stop()
		tr.Verify(exactlyOnce)
	})
}

// A broker checks a batch's size before it looks for a repeat, so it may refuse a batch that it has already written.
func TestAWrittenCopyThatIsRefusedWhenSentAgain(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		proxy := d.Proxy()
		proxy.Start("--common-topic=", "--compression=none", "--session-timeout=1m")
		d.Subscribe("A-1", []string{"CH-1"})
		d.Publish(harness.Event("CH-1", 0, steps.Padding(10)))
		d.Drain()

		next := harness.LoseResponse
		proxy.Intercept(func(call harness.Call) harness.Verdict {
			verdict := harness.Pass
			if call.Is(kmsg.Produce, d.Topic("A")) {
				verdict, next = next, harness.Hold
			}
			return verdict
		})
		d.Publish(harness.Event("CH-1", 1, steps.Padding(5000)))
		proxy.AwaitFaults(2)
		steps.LimitRecords(t, d, d.Topic("A"), "2000")
		proxy.Intercept(nil)
		d.Drain()
		d.Publish(harness.Event("CH-1", 2, steps.Padding(10)))
		d.Drain()

		want := []int{0, 1, 2}
		if exactlyOnce {
			want = []int{0, 2}
		}
		steps.WantIDs(t, "A", d.Read(d.Topic("A")), want...)
		steps.WantIDs(t, "the dead-letter topic", d.Read(d.DeadLetters()), 1)
	})
}

func TestBlockedOutput(t *testing.T) {
	const (
		events     = 30_000 // of 10 kB each
		memory     = 200 << 20
		heartbeats = 10
	)
	d := suite.Deploy(t, "A")
	d.ShortSessions()
	proxy := d.Proxy()
	r := proxy.Start("--common-topic=", "--concurrency=1")
	d.Subscribe("A-1", []string{"*"}, "/a")
	var beats atomic.Int64
	proxy.Intercept(steps.Holding(func(call harness.Call) bool {
		if call.Key == kmsg.Heartbeat {
			beats.Add(1)
		}
		return call.Key == kmsg.Produce
	}))
	value := []byte(harness.Body(harness.Change("/a"), harness.Edit("merge", "/b", `"`+strings.Repeat("x", 10_000)+`"`)))
	var backlog []*kgo.Record
	for id := range events {
		event := steps.TrafficEvent(id)
		event.Value = value
		backlog = append(backlog, event)
	}
	d.Publish(backlog...)
	proxy.AwaitFaults(1)
	// The replica's heartbeats are the clock: it has had the time to read the backlog, if it wanted to.
	beats.Store(0)
	harness.EventuallyTrue(t, "the blocked replica keeps sending heartbeats", func() bool { return beats.Load() >= heartbeats })

	for _, path := range []string{"/healthz", "/metrics", "/", "/goka/monitor/"} {
		steps.AwaitPage(t, r, path, http.StatusOK)
	}
	if held := d.Metrics().Sum("go_memstats_sys_bytes"); held == 0 || held > memory {
		t.Errorf("with a backlog of 300 MB the replica has taken %.0f MB", held/(1<<20))
	}
	proxy.Intercept(nil)
	d.DrainHeld()
	if found := steps.Audit(d.Read(d.Topic("A")), steps.IDRange(0, events), `"/b"`); len(found.Lost)+len(found.Reordered)+len(found.Leaked) > 0 {
		t.Error(found)
	}
}

func TestABrokerWithoutTransactionsIsExplained(t *testing.T) {
	t.Parallel()
	const replication, inSync = "transaction.state.log.replication.factor", "transaction.state.log.min.isr"
	cluster := harness.OwnCluster(t, harness.Options{Real: harness.Real(), Properties: map[string]string{replication: "3", inSync: "2"}})
	if !cluster.Real() {
		// This is how Apache Kafka answers when it can't create the transaction log.
		cluster.Fake.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: -1,
			When: func(request kmsg.Request) bool { return request.(*kmsg.FindCoordinatorRequest).CoordinatorType == 1 },
		})
	}
	d := harness.Deploy(t, cluster, "A", "B")
	r := d.Launch("--exactly-once")
	steps.AwaitLog(t, r, replication)
	steps.AwaitPage(t, r, "/readyz", http.StatusServiceUnavailable, replication, inSync)
	harness.Check(t, r.Stop(harness.Context(t)))

	d.Start() // at-least-once needs no transaction
	steps.SubscribeExample(d)
	d.Publish(steps.ExampleEvents()...)
	steps.VerifyExample(t, d)
}
