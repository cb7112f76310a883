package subscriptions

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestRequestsReadAgainChangeNothing(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"requests", "registry", "routes"} {
		t.Run(step, func(t *testing.T) {
			d := deployWide(t, "A", "B", "C")
			producer := d.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
			replies := 0
			ask := func(partition int32, request *kgo.Record) {
				request.Partition = partition
				harness.Check(t, producer.ProduceSync(harness.Context(t), request).FirstErr())
				replies++
				steps.WantAccepted(t, d, replies)
			}
			r := d.Start()
			// Partition 0 alone will be read again: an old create of A, and an old delete of B.
			ask(0, d.Create("A-1", []string{"CH-1"}))
			ask(1, d.Delete("A-1"))
			ask(1, d.Create("B-1", []string{"CH-1"}, "/old"))
			ask(0, d.Delete("B-1"))
			ask(1, d.Create("B-1", []string{"CH-1"}, "/new"))
			harness.Check(t, r.Stop(harness.Context(t)))

			input := d.Group + "-" + step + "-input"
			if step == "requests" {
				input = d.Requests
			}
			steps.CommitOffset(t, d, d.Group+"-"+step, input, 0, 0)
			d.Start()
			// This one queues behind those that are read again.
			last := d.Create("C-1", []string{"CH-1"})
			harness.Check(t, producer.ProduceSync(harness.Context(t), last).FirstErr())
			awaitReply(t, d, "C-1", "subscriptionCreateResponse")

			d.Publish(harness.Event("CH-1", 1, harness.Change("/old")), harness.Event("CH-1", 2, harness.Change("/new")))
			d.Drain()
			steps.WantIDs(t, "A", d.Read(d.Topic("A")))
			steps.WantIDs(t, "B", d.Read(d.Topic("B")), 2)
			steps.WantIDs(t, "C", d.Read(d.Topic("C")), 1, 2)
			steps.WantListed(t, d, "B-1", "C-1")
			steps.WantAccepted(t, d, replies) // a reply may be repeated, but not contradicted
		})
	}
}

func awaitReply(t *testing.T, d *harness.Deployment, id, ceType string) {
	t.Helper()
	harness.EventuallyTrue(t, id+" has its "+ceType, func() bool {
		return slices.ContainsFunc(d.Replies().Records(), func(record *kgo.Record) bool {
			return string(record.Key) == id && harness.Header(record, "ce_type") == ceType
		})
	})
}

// Tables are written outside transactions, so no broker stops a woken replica's old row.
func TestAFrozenReplicasLateWriteChangesNoSubscription(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"registry-input", "registry-table", "routes-input", "routes-table"} {
		t.Run(step, func(t *testing.T) {
			d := suite.Deploy(t, "A", "B")
			d.ShortSessions()
			topic := d.Group + "-" + step
			proxy := d.Proxy()
			frozen := proxy.Start()
			proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Is(kmsg.Produce, topic) }))
			d.Publish(d.Create("A-1", []string{"CH-1"}))
			proxy.AwaitFaults(1)
			frozen.Freeze()

			other := d.Start()
			awaitReply(t, d, "A-1", "subscriptionCreateResponse")
			d.Publish(d.Delete("A-1"))
			awaitReply(t, d, "A-1", "subscriptionDeleteResponse")
			d.Subscribe("B-0", []string{"CH-1"}) // the late row knows nothing of this one
			before := len(d.Read(topic))
			proxy.Intercept(nil)
			d.Await(topic, before+1)
			frozen.Thaw()

			for id, subscription := range []string{"B-1", "B-2"} { // the second time, after a cold start
				d.Subscribe(subscription, []string{"CH-2"}) // queues behind the late write
				d.Publish(harness.Event("CH-1", id, harness.Change("/p")))
				d.Drain()
				if id == 0 {
					harness.Check(t, errors.Join(frozen.Stop(harness.Context(t)), other.Stop(harness.Context(t))))
					d.Start()
				}
			}
			steps.WantIDs(t, "A", d.Read(d.Topic("A")))
			if found := steps.Audit(d.Read(d.Topic("B")), []int{0, 1}, ""); len(found.Lost) > 0 {
				t.Errorf("B: %v", found)
			}
			steps.WantListed(t, d, "B-0", "B-1", "B-2")
		})
	}
}

func TestAWokenReplicaSendsNoSecondVerdict(t *testing.T) {
	d := suite.Deploy(t, "B")
	d.ShortSessions()
	proxy := d.Proxy()
	frozen := proxy.Start("--roles=subscriptions")
	frozen.Freeze()
	// It will wake to a request that was refused meanwhile, and is slow to learn that it was replaced.
	proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Key == kmsg.Heartbeat }))
	d.Start()
	if reply := d.Ask("A-1", d.Create("A-1", []string{"CH-1"})); reply.Reason != "topic-missing" {
		t.Fatalf("the first verdict is %q", reply.Reason)
	}
	d.AddClients("A")
	frozen.Thaw()
	stopped := regexp.MustCompile(`a worker stopped.*` + d.Group + `-registry"`)
	harness.EventuallyTrue(t, "its registry has given up", func() bool { return stopped.MatchString(frozen.Log()) })
	frozen.Kill()

	d.Subscribe("B-1", []string{"CH-1"}) // queues behind whatever it sent
	for _, record := range d.Replies().Records() {
		if string(record.Key) == "A-1" && harness.Header(record, "ce_reason") == "" {
			t.Error("A-1 was refused, and then accepted")
		}
	}
	steps.WantListed(t, d, "B-1")
}

// The replica dies right after its first write to each topic on a request's way.
func TestCrashInMidSubscription(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"registry-input", "registry-table", "routes-input", "routes-table", "response"} {
		t.Run(step, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			d.ShortSessions()
			topic := d.Group + "-" + step
			if step == "response" {
				topic = d.Responses
			}
			targets := steps.Numbered("CH-", 1500) // more rows than one batch holds
			proxy := d.Proxy()
			r := proxy.Start()
			crashDuring := func(request *kgo.Record) {
				written := false
				proxy.Intercept(func(call harness.Call) harness.Verdict {
					switch {
					case written:
						return harness.Hold
					case call.Is(kmsg.Produce, topic):
						written = true
						return harness.LoseResponse
					}
					return harness.Pass
				})
				before := len(d.Read(topic))
				d.Publish(request)
				d.Await(topic, before+1)
				r.Kill()
				proxy.Close()
				proxy = d.Proxy()
				r = proxy.Start()
			}
			publish := func(first int) {
				var events []*kgo.Record
				for i, target := range targets {
					events = append(events, harness.Event(target, first+i, harness.Change("/p")))
				}
				d.Publish(events...)
				d.Drain()
			}

			crashDuring(d.Create("A-1", targets))
			awaitReply(t, d, "A-1", "subscriptionCreateResponse")
			publish(0)
			crashDuring(d.Delete("A-1"))
			awaitReply(t, d, "A-1", "subscriptionDeleteResponse")
			publish(len(targets))

			if found := steps.Audit(d.Read(d.Topic("A")), steps.IDRange(0, len(targets)), ""); !found.Clean() {
				t.Error(found)
			}
			steps.WantListed(t, d)
			steps.WantAccepted(t, d, 2)
		})
	}
}
