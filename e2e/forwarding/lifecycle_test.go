package forwarding

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestMissingTopicsAtStart(t *testing.T) {
	t.Parallel()
	d := harness.DeployBare(t, suite.Cluster(t))
	d.AddClients("A", "B")
	r := d.Launch()
	for missing := []string{d.Source, d.Common, d.Requests, d.Responses}; len(missing) > 0; missing = missing[2:] {
		steps.AwaitPage(t, r, "/readyz", http.StatusServiceUnavailable, missing...)
		steps.AwaitPage(t, r, "/healthz", http.StatusOK)
		steps.AwaitLog(t, r, missing[0])
		d.CreateTopics(1, missing[:2]...) // fails if cmrelay has had the broker create one
	}
	harness.Check(t, r.AwaitReady(harness.Context(t)))
	steps.SubscribeExample(d)
	d.Publish(steps.ExampleEvents()...)
	steps.VerifyExample(t, d)
}

func TestOwnTopics(t *testing.T) {
	d := suite.Deploy(t)
	given := d.Topics()
	d.Start()
	own := slices.DeleteFunc(d.Topics(), func(topic string) bool { return slices.Contains(given, topic) })
	configs, err := d.Cluster.Admin.DescribeTopicConfigs(harness.Context(t), own...)
	harness.Check(t, err)
	policies := map[string]string{}
	for _, topic := range configs {
		if !strings.HasPrefix(topic.Name, d.Group+"-") {
			t.Errorf("cmrelay has created %s", topic.Name)
		}
		i := slices.IndexFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "cleanup.policy" })
		policies[strings.TrimPrefix(topic.Name, d.Group+"-")] = topic.Configs[i].MaybeValue()
	}
	for topic, want := range map[string]string{"routes-table": "compact", "registry-table": "compact", "dead-letters": "delete"} {
		if policies[topic] != want {
			t.Errorf("the cleanup policy of %s is %q, want %q", topic, policies[topic], want)
		}
	}
}

func TestWhereForwardingStarts(t *testing.T) {
	d := suite.Deploy(t)
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for id := range 6 {
		event := steps.TrafficEvent(id)
		event.Partition = int32(id / 3)
		harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
	}
	// An earlier consumer has committed on partition 0, and never on partition 1.
	steps.CommitOffset(t, d, d.Group, d.Source, 0, 2)
	d.Start()
	d.Drain()
	steps.WantIDs(t, "the common topic", d.Read(d.Common), 2, 3, 4, 5)
}

func TestNotificationsOffAndCommonTopicOff(t *testing.T) {
	d := suite.Deploy(t, "A")
	r := d.Start("--notifications=false")
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	d.Subscribe("A-1", []string{"CH-1"})
	if members := steps.GroupMembers(t, d, d.Group); members > 0 {
		t.Errorf("the forwarder's group has %d members", members)
	}
	harness.Check(t, r.Stop(harness.Context(t)))
	steps.WantIDs(t, "A, with notifications off,", d.Read(d.Topic("A")))

	d.Start("--common-topic=")
	d.Drain()
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
	steps.WantIDs(t, "the common topic", d.Read(d.Common))
}

func TestSIGTERMFinishesTheBatchAndLeavesTheGroups(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		// Sessions are long, so no member can be gone because its own has run out.
		r := d.Start()
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		for range 3 {
			tr.AwaitProgress()
			harness.Check(t, r.Stop(harness.Context(t)))
			for _, group := range []string{"", "-requests", "-registry", "-routes"} {
				if members := steps.GroupMembers(t, d, d.Group+group); members > 0 {
					t.Fatalf("%s still has %d members", d.Group+group, members)
				}
			}
			r = d.Start()
		}
		stop()
		tr.Verify(true) // a clean stop repeats nothing in either mode
	})
}

func TestMetricsAndLogs(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start("--common-topic=")
		steps.SubscribeExample(d)
		d.Publish(append(steps.ExampleEvents(), &kgo.Record{Key: []byte("CH-1"), Value: []byte("{")})...)
		d.Drain()

		d.AwaitMetric(5, steps.ForwardedTotal)
		d.AwaitMetric(5, "cmrelay_events_total", `outcome="delivered"`)
		d.AwaitMetric(1, "cmrelay_events_total", `outcome="no-subscriber"`)
		d.AwaitMetric(1, "cmrelay_events_total", `outcome="unreadable"`)
		d.AwaitMetric(2, "cmrelay_copies_total", `client="A"`)
		d.AwaitMetric(4, "cmrelay_copies_total", `client="B"`)
		d.AwaitMetric(1, "cmrelay_dead_letters_total", `cause="unreadable"`)
		if d.Metrics().Sum("cps_ncmp_cm_notifications_consume_and_forward_seconds_count") == 0 {
			t.Error("no batch was timed")
		}
		for series := range d.Metrics() {
			if strings.Contains(series, "CH-") {
				t.Errorf("%s has a label for a cm-handle", series)
			}
		}
		steps.AwaitPage(t, r, "/actuator/prometheus", http.StatusOK, steps.ForwardedTotal)
		steps.AwaitPage(t, r, "/goka/query/routes/CH-4", http.StatusOK, "B-52")

		harness.Check(t, r.Stop(harness.Context(t)))
		for line := range strings.Lines(r.Log()) {
			var entry struct{ Level string }
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Level == "ERROR" {
				t.Errorf("want JSON lines, and no error, in the log: %s", line)
			}
		}
	})
}
