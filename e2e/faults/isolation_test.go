package faults

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func many(handle string, from, to int) (events []*kgo.Record) {
	for id := from; id < to; id++ {
		events = append(events, harness.Event(handle, id, harness.Change("/p")))
	}
	return events
}

func TestATopicThatRefusesEveryCopyIsSuspendedAndLosesNothing(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		const events = 30_000
		r := d.Start()
		d.Subscribe("A-1", []string{"CH-1"}, "/p")
		steps.BreakTopic(t, d, "deleted", d.Topic("A"))
		d.Publish(many("CH-1", 0, events)...)
		d.Drain()
		healthy := steps.NewHealthy(t, d)
		steps.CreateTopics(t, d, 2, 200, d.Topic("A"))
		d.AwaitMetric(1, steps.SuspendedGauge, `client="A"`, "topic-refusing")
		harness.EventuallyTrue(t, "it was tried again", func() bool { return strings.Count(r.Log(), "topic-refusing") > 1 })
		healthy.WantServed()
		d.AwaitMetric(events, steps.HeldGauge, `client="A"`)

		steps.LimitRecords(t, d, d.Topic("A"), "1000000")
		if found := steps.Audit(d.Await(d.Topic("A"), events), steps.IDRange(0, events), ""); !found.Clean() {
			t.Errorf("A: %v", found)
		}
		if letters := d.Read(d.DeadLetters()); len(letters) > 0 {
			t.Errorf("there are %d dead letters", len(letters))
		}
		steps.WantModestMemory(t, r)
	})
}

// Each copy fits only alone, so the topic needs a round trip for each.
func TestATopicThatTakesOneCopyAtATimeOutlastsNoTransaction(t *testing.T) {
	d := suite.Deploy(t)
	const events = 300 // With slow answers, they take seven times as long as a transaction may.
	d.Flags = []string{"--exactly-once", "--session-timeout=4s", "--max-poll-records=5000"}
	steps.CreateTopics(t, d, 1, 450, d.Topic("A"))
	proxy := d.Proxy()
	proxy.Start()
	d.Subscribe("A-1", []string{"CH-1"}, "/p")
	healthy := steps.NewHealthy(t, d)
	var slowly atomic.Bool
	slowly.Store(true)
	proxy.Intercept(func(call harness.Call) harness.Verdict {
		if slowly.Load() && call.Is(kmsg.Produce, d.Topic("A")) {
			return harness.Slow
		}
		return harness.Pass
	})
	d.Publish(many("CH-1", 0, events)...)
	d.Await(d.Topic("A"), 20)
	d.Publish(healthy.Event())
	d.Drain()
	slowly.Store(false)
	copies := d.Await(d.Topic("A"), events)
	if found := steps.Audit(copies, steps.IDRange(0, events), ""); !found.Clean() {
		t.Errorf("A: %v", found)
	}
	healthy.WantAheadOf(copies...)
}

func TestAnEventThatManyTopicsRefuseIsWrittenOnce(t *testing.T) {
	d := steps.DeployForLargeEvents(t, &suite, "--exactly-once")
	clients := steps.Numbered("c", 100)
	steps.CreateTopics(t, d, 1, 1<<20, steps.TopicsOf(d, clients)...)
	r := d.Start()
	steps.SubscribeAll(t, d, clients, "CH-1", func(string) string { return "/padding" })
	healthy := steps.NewHealthy(t, d)
	event := harness.Event("CH-1", 1, steps.Padding(5e6), harness.Edit("merge", "/padding", `"`+steps.Noise(2e6)+`"`))
	steps.PublishCompressed(t, d, event, healthy.Event())
	d.AwaitMetric(float64(len(clients)), "cmrelay_dead_letters_total")
	letters := d.Read(d.DeadLetters())
	healthy.WantAheadOf(letters...)
	if withValue := slices.DeleteFunc(slices.Clone(letters), func(l *kgo.Record) bool { return l.Value == nil }); len(withValue) != 1 {
		t.Fatalf("%d of %d dead letters hold the value", len(withValue), len(letters))
	}
	steps.WantModestMemory(t, r)

	// A replay finds the value in that one letter, when the source no longer has it.
	steps.DeleteBefore(t, d, d.Source, event.Partition, event.Offset+1)
	last := harness.Header(letters[len(letters)-1], "cmrelay-client")
	steps.LimitRecords(t, d, d.Topic(last), "8000000")
	if result := d.Run("", "dead-letters", "replay", "--client", last, "--execute"); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	if got := steps.Only(t, d.Read(d.Topic(last))); !bytes.Equal(got.Value, event.Value) {
		t.Errorf("the replayed copy has %d bytes", len(got.Value))
	}
}

func TestAShortBacklogDoesNotWaitForALongOne(t *testing.T) {
	d := suite.Deploy(t, "long", "short")
	const events = 60_000
	r := d.Start("--common-topic=")
	d.Subscribe("long-1", []string{"CH-1"}, "/p")
	d.Subscribe("short-1", []string{"CH-1"}, "/q")
	harness.Check(t, d.Cluster.Forbid(harness.Context(t), d.Topic("long"), d.Topic("short")))
	d.AwaitMetric(2, steps.SuspendedGauge)
	d.Publish(many("CH-1", 0, events)...)
	d.Publish(harness.Event("CH-1", events, harness.Change("/q")))
	d.Drain()
	// Both are mended while no replica runs, so that they start to catch up together.
	harness.Check(t, r.Stop(harness.Context(t)))
	harness.Check(t, d.Cluster.Permit(harness.Context(t), d.Topic("long"), d.Topic("short")))
	d.Start("--common-topic=")

	short, long := d.Await(d.Topic("short"), 1)[0], d.Await(d.Topic("long"), events)
	if mark := long[events*9/10]; !short.Timestamp.Before(mark.Timestamp) {
		t.Errorf("the single held event came at %v, after nine tenths of the other client's", short.Timestamp)
	}
}

func TestAQuotaSlowsDownAndRepeatsNothing(t *testing.T) {
	if !harness.Real() {
		t.Skip("the embedded broker enforces no quota")
	}
	t.Parallel()
	for _, mode := range []string{"--exactly-once=false", "--exactly-once=true"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const events = 3000
			clients := steps.Numbered("c", 10)
			d := harness.Deploy(t, harness.OwnCluster(t, harness.Options{Real: true}), clients...)
			altered, err := d.Cluster.Admin.AlterClientQuotas(harness.Context(t), []kadm.AlterClientQuotaEntry{{
				Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("cmrelay")}},
				Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
			}})
			harness.Check(t, err)
			harness.Check(t, altered[0].Err)
			r := d.Start(mode, "--session-timeout=10s", "--common-topic=")
			steps.SubscribeAll(t, d, clients, "*", func(string) string { return "/padding" })
			var all []*kgo.Record
			for id := range events {
				all = append(all, harness.Event(fmt.Sprint("CH-", id%40), id, steps.Padding(800)))
			}
			d.Publish(all...)
			d.Drain()

			for _, topic := range steps.TopicsOf(d, clients) {
				if found := steps.Audit(d.Read(topic), steps.IDRange(0, events), ""); !found.Clean() {
					t.Errorf("%s: %v", topic, found)
				}
			}
			if log := r.Log(); strings.Contains(log, "suspended") || !strings.Contains(log, "throttle") || d.Metrics().Sum("cmrelay_throttled_seconds_total") == 0 {
				t.Error("a topic was suspended, or the throttling was not logged and counted")
			}
			steps.WantModestMemory(t, r)
		})
	}
}

func TestEventsThatExpireBeforeTheyAreForwarded(t *testing.T) {
	for _, left := range []int{50, 0} {
		t.Run(fmt.Sprint(left, " left"), func(t *testing.T) {
			suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
				first := d.Start()
				d.Subscribe("A-1", []string{"CH-1"})
				d.Publish(many("CH-1", 0, 100)...)
				d.Drain()
				harness.Check(t, first.Stop(harness.Context(t)))
				d.Publish(many("CH-1", 100, 1000+left)...)
				steps.DeleteBefore(t, d, d.Source, d.Read(d.Source)[0].Partition, 1000)

				r := d.Start()
				d.Drain()
				steps.WantIDs(t, "A", d.Read(d.Topic("A")), append(steps.IDRange(0, 100), steps.IDRange(1000, 1000+left)...)...)
				d.AwaitMetric(900, "cmrelay_source_expired_total")
				steps.AwaitLog(t, r, `"from":100,"to":1000`)
				steps.Only(t, slices.DeleteFunc(d.Read(d.Group+"-losses"), func(note *kgo.Record) bool { return !bytes.HasPrefix(note.Key, []byte("source-expired")) }))
			})
		})
	}
}
