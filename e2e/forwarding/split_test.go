package forwarding

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// awaitSplitForwarded waits until the forwarder has committed all that the splitter has.
func awaitSplitForwarded(t *testing.T, d *harness.Deployment) {
	t.Helper()
	harness.EventuallyTrue(t, "the split topic is forwarded", func() bool {
		lag, err := d.Cluster.Lag(harness.Context(t), d.Group+"-forward", d.Group+"-split")
		return err == nil && lag == 0
	})
}

func wantRefusedStart(t *testing.T, d *harness.Deployment, advice string, flags ...string) {
	t.Helper()
	r := d.Launch(flags...)
	if err := r.Wait(harness.Context(t)); err == nil || !strings.Contains(r.Log(), advice) {
		t.Fatalf("a start with %v ended with %v, and should advise %q:\n%s", flags, err, advice, r.Log())
	}
}

func TestClientsCannotTellThatEventsWereSplit(t *testing.T) {
	t.Parallel()
	for rule, mark := range map[string]func(*kgo.Record, string){
		"header:device": func(r *kgo.Record, handle string) {
			r.Headers = append(r.Headers, harness.Headers("Device", handle)...)
		},
		"json:device": func(r *kgo.Record, handle string) { r.Value = fmt.Appendf(nil, `{"device":%q,%s`, handle, r.Value[1:]) },
	} {
		t.Run(rule, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			d.Start("--split-partitions=4", "--key-rule="+rule)
			d.Subscribe("A-1", steps.Numbered("CH-", 8))
			var events []*kgo.Record
			for id := range 81 {
				event := harness.Event("one key for all", id, harness.Change("/a"))
				if id == 80 {
					event.Value = []byte(`{"no":"edits"}`)
				}
				mark(event, fmt.Sprint("CH-", id%10))
				events = append(events, event)
			}
			d.Publish(events...)
			d.Drain()
			awaitSplitForwarded(t, d)

			copies, newest := d.Read(d.Topic("A")), map[int]int{}
			for _, got := range copies {
				id := harness.ID(got)
				sent, java := events[id], kgo.StickyKeyPartitioner(nil).ForTopic("")
				if !reflect.DeepEqual([]any{got.Key, got.Value, got.Headers}, []any{sent.Key, sent.Value, sent.Headers}) {
					t.Errorf("event %d came as %s %s %s", id, got.Key, got.Headers, got.Value)
				}
				if want := java.Partition(&kgo.Record{Key: fmt.Append(nil, "CH-", id%10)}, 2); int(got.Partition) != want || id < newest[id%10] || id%10 >= 8 {
					t.Errorf("event %d came on partition %d, not %d, or after %d, or unasked", id, got.Partition, want, newest[id%10])
				}
				newest[id%10] = id
			}
			if len(copies) != 64 {
				t.Errorf("%d copies, want 64", len(copies))
			}
			letters, source := d.Read(d.DeadLetters()), fmt.Sprintf("%s/%d/80", d.Source, events[80].Partition)
			if len(letters) != 1 || harness.Header(letters[0], "cmrelay-source") != source || harness.Header(letters[0], "cmrelay-split") != "" {
				t.Errorf("the dead letters are %v, want one from %s", letters, source)
			}
			d.AwaitMetric(81, steps.ForwardedTotal)
		})
	}
}

func TestSplittingKeepsTheGuaranteeAcrossCrashes(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		d.Flags = append(d.Flags, "--split-partitions=6", "--max-poll-records=5")
		replicas := []*harness.Replica{d.Launch(), d.Start()}
		// All on one partition, as from a source that has no other.
		tr := steps.NewTraffic(t, d, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		stop := tr.Flow()
		for kill := range 2 {
			steps.AwaitForwarding(t, replicas[0])
			steps.AwaitForwarding(t, replicas[1])
			replicas[kill].Kill()
			replicas[kill] = d.Launch()
		}
		stop()
		d.Drain()
		awaitSplitForwarded(t, d)
		tr.Verify(exactlyOnce)
	})
}

func TestChangingTheSplitIsRefusedUntilItIsSafe(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.ShortSessions()
	d.Flags = append(d.Flags, "--exactly-once")
	direct := d.Start()
	tr := steps.NewTraffic(t, d)
	stop := tr.Flow()
	wantRefusedStart(t, d, "stop every replica", "--split-partitions=4")

	harness.Check(t, d.Cluster.Forbid(harness.Context(t), d.Topic("A")))
	harness.EventuallyTrue(t, "events are held", func() bool { return d.Metrics().Sum(steps.HeldGauge) > 0 })
	harness.Check(t, direct.Stop(harness.Context(t)))
	wantRefusedStart(t, d, "events are held for "+d.Topic("A"), "--split-partitions=4")
	harness.Check(t, d.Cluster.Permit(harness.Context(t), d.Topic("A")))
	direct = d.Start()
	tr.AwaitProgress()
	d.AwaitMetric(0, steps.SuspendedGauge)
	harness.Check(t, direct.Stop(harness.Context(t)))

	split := d.Start("--split-partitions=4")
	steps.AwaitForwarding(t, split)
	wantRefusedStart(t, d, "--split-partitions 4 --notifications=false")
	wantRefusedStart(t, d, "--split-partitions 4 --notifications=false", "--split-partitions=8")

	// The steps that the refusal gives.
	harness.Check(t, split.Stop(harness.Context(t)))
	draining := d.Start("--split-partitions=4", "--notifications=false")
	awaitSplitForwarded(t, d)
	harness.Check(t, draining.Stop(harness.Context(t)))
	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-split"))
	steps.AwaitForwarding(t, d.Start("--split-partitions=8"))
	stop()
	d.Drain()
	awaitSplitForwarded(t, d)
	tr.Verify(true)
}
