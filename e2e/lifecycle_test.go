package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const forwardedTotal = "cps_ncmp_cm_avc_events_forwarded_total"

func forwarded(t *testing.T, r *harness.Replica) float64 {
	t.Helper()
	metrics, err := r.Metrics(harness.Context(t))
	harness.Check(t, err)
	return metrics.Sum(forwardedTotal)
}

// awaitPage waits until a page has this status and holds each of the texts.
func awaitPage(t *testing.T, r *harness.Replica, path string, status int, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		got, body, err := r.Get(harness.Context(t), path)
		if err == nil && (got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) })) {
			return fmt.Errorf("%s answers %d, want %d with %q: %.500s", path, got, status, texts, body)
		}
		return err
	})
}

func awaitLog(t *testing.T, r *harness.Replica, text string) {
	t.Helper()
	harness.EventuallyTrue(t, "the log holds "+text, func() bool { return strings.Contains(strings.ToLower(r.Log()), strings.ToLower(text)) })
}

func groupMembers(t *testing.T, d *harness.Deployment, group string) int {
	t.Helper()
	groups, err := d.Cluster.Admin.DescribeGroups(harness.Context(t), group)
	harness.Check(t, err)
	return len(groups[group].Members)
}

func TestMissingTopicsAtStart(t *testing.T) {
	t.Parallel()
	d := harness.DeployBare(t, suite.Cluster(t))
	d.AddClients("A", "B")
	r := d.Launch()
	for missing := []string{d.Source, d.Common, d.Requests, d.Responses}; len(missing) > 0; missing = missing[2:] {
		awaitPage(t, r, "/readyz", http.StatusServiceUnavailable, missing...)
		awaitPage(t, r, "/healthz", http.StatusOK)
		awaitLog(t, r, missing[0])
		d.CreateTopics(1, missing[:2]...) // fails if cmrelay has had the broker create one
	}
	harness.Check(t, r.AwaitReady(harness.Context(t)))
	subscribeExample(d)
	d.Publish(exampleEvents()...)
	verifyExample(t, d)
}

func TestOwnTopics(t *testing.T) {
	d := deploy(t)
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
	d := deploy(t)
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for id := range 6 {
		event := trafficEvent(id)
		event.Partition = int32(id / 3)
		harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
	}
	// An earlier consumer has committed on partition 0, and never on partition 1.
	commitOffset(t, d, d.Group, d.Source, 0, 2)
	d.Start()
	d.Drain()
	wantIDs(t, "the common topic", d.Read(d.Common), 2, 3, 4, 5)
}

func TestNotificationsOffAndCommonTopicOff(t *testing.T) {
	d := deploy(t, "A")
	r := d.Start("--notifications=false")
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	d.Subscribe("A-1", []string{"CH-1"})
	if members := groupMembers(t, d, d.Group); members > 0 {
		t.Errorf("the forwarder's group has %d members", members)
	}
	harness.Check(t, r.Stop(harness.Context(t)))
	wantIDs(t, "A, with notifications off,", d.Read(d.Topic("A")))

	d.Start("--common-topic=")
	d.Drain()
	wantIDs(t, "A", d.Read(d.Topic("A")), 1)
	wantIDs(t, "the common topic", d.Read(d.Common))
}

func TestSIGTERMFinishesTheBatchAndLeavesTheGroups(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		// Sessions are long, so no member can be gone because its own has run out.
		r := d.Start()
		tr := newTraffic(t, d)
		stop := tr.flow()
		for range 3 {
			tr.awaitProgress()
			harness.Check(t, r.Stop(harness.Context(t)))
			for _, group := range []string{"", "-requests", "-registry", "-routes"} {
				if members := groupMembers(t, d, d.Group+group); members > 0 {
					t.Fatalf("%s still has %d members", d.Group+group, members)
				}
			}
			r = d.Start()
		}
		stop()
		tr.verify(true) // a clean stop repeats nothing in either mode
	})
}

func TestMetricsAndLogs(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start("--common-topic=")
		subscribeExample(d)
		d.Publish(append(exampleEvents(), &kgo.Record{Key: []byte("CH-1"), Value: []byte("{")})...)
		d.Drain()

		d.AwaitMetric(5, forwardedTotal)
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
		awaitPage(t, r, "/actuator/prometheus", http.StatusOK, forwardedTotal)
		awaitPage(t, r, "/goka/query/routes/CH-4", http.StatusOK, "B-52")

		harness.Check(t, r.Stop(harness.Context(t)))
		for line := range strings.Lines(r.Log()) {
			var entry struct{ Level string }
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Level == "ERROR" {
				t.Errorf("want JSON lines, and no error, in the log: %s", line)
			}
		}
	})
}
