package faults

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func randomIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = rand.Text()
	}
	return ids
}

func noisyEvent(handle string, id, bytes int) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", "/p", `{"text":"`+steps.Noise(bytes)+`"}`))
}

func wantTooLarge(t *testing.T, reply harness.Reply, topic string) {
	t.Helper()
	if reply.Reason != "too-large" || !strings.Contains(reply.Detail, topic) || !strings.Contains(reply.Detail, "max.message.bytes") {
		t.Fatalf("the reply is %q %q, want too-large for %s", reply.Reason, reply.Detail, topic)
	}
}

func TestARequestThatOurTopicsCannotStoreIsRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"registry-input", "registry-table"} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t, "A", "B")
			topic, targets := d.Group+"-"+name, randomIDs(3000)
			d.Start()
			d.Subscribe("A-old", targets[1:])
			steps.LimitRecords(t, d, topic, "10000")
			wantTooLarge(t, d.Ask("A-1", d.Create("A-1", targets)), topic)
			d.Unsubscribe("A-old")
			d.Subscribe("B-1", steps.Numbered("a-long-name-that-compresses-well-", 1000))
			steps.CommandSays(t, d, 1, "doctor", "fault topic "+topic+" its max.message.bytes is 10000", "set max.message.bytes=8388608")

			steps.LimitRecords(t, d, topic, "8388608")
			d.Subscribe("A-1", targets)
			d.Publish(harness.Event(targets[0], 1, harness.Change("/p")))
			d.Drain()
			steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
			steps.WantIDs(t, "the dead letters", d.Read(d.DeadLetters()))
		})
	}
}

func TestAVerdictOutlivesAListOfTargetsThatTheRoutesInputRefuses(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.LimitRecords(t, d, d.Group+"-routes-input", "10000")
	targets := randomIDs(1000)
	if reply := d.Ask("A-1", d.Create("A-1", targets)); reply.Reason != "" {
		t.Fatalf("refused: %s", reply.Detail)
	}
	d.Publish(harness.Event(targets[999], 1, harness.Change("/p")))
	d.Drain()
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
}

func TestACmHandleWhoseRowIsFullTakesNoMoreSubscriptions(t *testing.T) {
	d := suite.Deploy(t, "A")
	table := d.Group + "-routes-table"
	d.Start()
	steps.LimitRecords(t, d, table, "3000")
	var reply harness.Reply
	for i := 0; i < 40 && reply.Reason == ""; i++ {
		id := "A:" + steps.Noise(250)
		reply = d.Ask(id, d.Create(id, []string{"CH-1"}))
	}
	wantTooLarge(t, reply, table)
	d.Subscribe("A-2", []string{"CH-2"})
	steps.WantIDs(t, "the dead letters", d.Read(d.DeadLetters()))
}

func TestARequestWaitsForATopicOfOursThatTakesNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"registry-input", "registry-table", "routes-input", "routes-table"} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			topic, r := d.Group+"-"+name, d.Start()
			steps.LimitRecords(t, d, topic, "80")
			d.Publish(d.Create("A-1", []string{"CH-1"}))
			awaitRefusing(t, d, r, topic)
			if replies := d.Read(d.Responses); len(replies) > 0 {
				t.Errorf("a reply was sent: %s", replies[0].Value)
			}

			steps.LimitRecords(t, d, topic, "8388608")
			if reason := harness.Header(d.Await(d.Responses, 1)[0], "ce_reason"); reason != "" {
				t.Fatalf("refused as %s", reason)
			}
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			d.Drain()
			steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
			harness.Check(t, r.AwaitReady(harness.Context(t)))
		})
	}
}

// awaitRefusing waits until /readyz and doctor name the topic and its setting. A dead letter ends the test.
func awaitRefusing(t *testing.T, d *harness.Deployment, r *harness.Replica, topic string) {
	t.Helper()
	harness.EventuallyTrue(t, "/readyz names "+topic, func() bool {
		wantNoDeadLetter(t, d)
		status, body, err := r.Get(harness.Context(t), "/readyz")
		harness.Check(t, err)
		return status == http.StatusServiceUnavailable && strings.Contains(body, topic) && strings.Contains(body, "max.message.bytes")
	})
	steps.CommandSays(t, d, 1, "doctor", "fault topic "+topic+" its max.message.bytes is")
}

func wantNoDeadLetter(t *testing.T, d *harness.Deployment) {
	t.Helper()
	if letters := d.Read(d.DeadLetters()); len(letters) > 0 {
		t.Fatalf("a record was set aside: %s", harness.Header(letters[0], "cmrelay-detail"))
	}
}

func TestAnEventWaitsForATopicOfOursThatRefusesIt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"split", "cache-input", "cache-table"} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			topic, r := d.Group+"-"+name, d.Start("--split-partitions=2")
			d.Subscribe("A-1", []string{"CH-1"})
			steps.CommandSays(t, d, 0, "cache enable CH-1")
			steps.LimitRecords(t, d, topic, "10000")
			d.Publish(noisyEvent("CH-1", 1, 50_000))
			if name == "cache-input" {
				harness.EventuallyTrue(t, "the cache is suspended", func() bool {
					wantNoDeadLetter(t, d)
					return d.Metrics().Sum("cmrelay_client_suspended", `client="(cache)"`, `reason="topic-refusing"`) == 1
				})
				steps.CommandSays(t, d, 1, "doctor", "fault topic "+topic+" its max.message.bytes is")
			} else {
				awaitRefusing(t, d, r, topic)
			}

			steps.LimitRecords(t, d, topic, "8388608")
			steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1)[:1], 1)
			steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", "text")
			wantNoDeadLetter(t, d)
		})
	}
}

func TestCursorsWaitForAHeldTopicThatRefusesThem(t *testing.T) {
	d := suite.Deploy(t, "A")
	held, r := d.Group+"-held", d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	steps.LimitRecords(t, d, held, "80")
	steps.BreakTopic(t, d, "deleted", d.Topic("A"))
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	awaitRefusing(t, d, r, held)
	steps.LimitRecords(t, d, held, "8388608")
	d.Drain()
	d.AddClients("A")
	steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 1)
}

func TestAnEventThatFitsTheSourceOnlyCompressedPassesOurTopics(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start("--split-partitions=2", "--common-topic=")
	d.Subscribe("A-1", []string{"CH-1"}, "/small")
	steps.CommandSays(t, d, 0, "cache enable CH-1")
	edits := []string{harness.Change("/small")}
	for i := range 3 {
		edits = append(edits, harness.Edit("merge", fmt.Sprint("/large", i), `{"text":"`+strings.Repeat("x", 3<<20)+`"}`))
	}
	event := harness.Event("CH-1", 1, edits...)
	event.Topic = d.Source
	producer := d.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(16<<20))
	harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
	d.Drain()
	wantNoDeadLetter(t, d)
	steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 1)
	steps.AwaitCommand(t, d, 0, "cache get CH-1 /small", "leaf")
}

func TestOurTopicsAreMadeUnderACloudsPolicy(t *testing.T) {
	t.Parallel()
	for name, allows := range map[string]func(setting string, value int) bool{
		"small segments and large records are refused": func(setting string, value int) bool {
			return (setting != "segment.bytes" || value >= 50<<20) && (setting != "max.message.bytes" || value <= 8<<20)
		},
		"most settings are fixed": func(setting string, value int) bool {
			return setting == "cleanup.policy" || setting == "retention.ms" || setting == "max.message.bytes" && value <= 8<<20
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			proxy := d.Proxy()
			proxy.CreateTopicPolicy(func(setting, value string) bool {
				number, _ := strconv.Atoi(value)
				return allows(setting, number)
			})
			d.Brokers = []string{proxy.Address()}
			d.Env = append(d.Env, "CMRELAY_SPLIT_PARTITIONS=2")
			r := d.Launch()
			harness.EventuallyTrue(t, "the replica is ready", func() bool {
				status, body, err := r.Get(harness.Context(t), "/readyz")
				if harness.Check(t, err); strings.Contains(body, kerr.PolicyViolation.Message) {
					t.Fatal(body)
				}
				return status == http.StatusOK
			})
			d.Subscribe("A-1", []string{"CH-1"})
			steps.CommandSays(t, d, 0, "cache enable CH-1")
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 1)
			steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", "leaf")
			steps.AwaitTopicConfig(t, d, d.Group+"-cache-input", "max.message.bytes", "8388608")
			steps.CommandSays(t, d, 0, "doctor", "ok topic "+d.Group+"-cache-input", "ok topic "+d.Group+"-cache-table", "which the cluster refuses")
			steps.CommandSays(t, d, 0, "doctor --group "+d.Prefix+"new", "cmrelay will create it; it does without max.message.bytes=")

			proxy.CreateTopicPolicy(func(_, value string) bool { return value != "compact" })
			steps.CommandSays(t, d, 1, "doctor --group "+d.Prefix+"new", "new-registry-table it does not exist, and can't be created", "cleanup.policy=compact is not allowed")
		})
	}
}

func TestDroppedCacheDataHasABoundedLife(t *testing.T) {
	d := suite.Deploy(t)
	d.Start()
	const sixHours = "21600000"
	input, table := d.Group+"-cache-input", d.Group+"-cache-table"
	for topic, want := range map[string]map[string]string{
		input: {"segment.ms": sixHours, "retention.ms": "86400000"},
		table: {"segment.ms": sixHours, "max.compaction.lag.ms": sixHours},
	} {
		described, err := d.Cluster.Admin.DescribeTopicConfigs(harness.Context(t), topic)
		harness.Check(t, err)
		for _, config := range described[0].Configs {
			if config.MaybeValue() == want[config.Key] {
				delete(want, config.Key)
			}
		}
		if len(want) > 0 {
			t.Fatalf("%s lacks %v", topic, want)
		}
	}
	// The release left the brokers' default of a week.
	_, err := d.Cluster.Admin.AlterTopicConfigs(harness.Context(t), []kadm.AlterConfig{{Name: "segment.ms", Value: new("604800000")}}, table)
	harness.Check(t, err)
	steps.AwaitCommand(t, d, 0, "doctor", "warning topic "+table, "dropped data stays readable", "set segment.ms="+sixHours)
}
