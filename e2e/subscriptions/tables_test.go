package subscriptions

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func tableTopics(d *harness.Deployment) []string {
	return []string{d.Group + "-registry-table", d.Group + "-routes-table"}
}

func TestTablesMadeAgainLeaveNoGhosts(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"stopped", "running"} {
		t.Run(when, func(t *testing.T) {
			d := suite.Deploy(t, "A", "B")
			d.Flags = []string{"--state-dir=" + t.TempDir()}
			r := d.Start()
			d.Subscribe("A-1", steps.Numbered("CH-", 20)) // more rows than the new table will have
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			d.Drain()
			if when == "stopped" {
				harness.Check(t, r.Stop(harness.Context(t)))
			}
			harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), tableTopics(d)...))
			if when == "stopped" {
				r = d.Start()
			}
			harness.EventuallyTrue(t, "cmrelay has made its tables again", func() bool {
				topics := d.Topics()
				return !slices.ContainsFunc(tableTopics(d), func(table string) bool { return !slices.Contains(topics, table) })
			})
			harness.Check(t, r.AwaitReady(harness.Context(t)))

			d.Subscribe("B-1", []string{"CH-1", "CH-2"})
			d.Publish(harness.Event("CH-1", 2, harness.Change("/p")), harness.Event("CH-3", 3, harness.Change("/p")))
			d.Drain()
			steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
			steps.WantIDs(t, "B", d.Read(d.Topic("B")), 2)
			steps.WantListed(t, d, "B-1")
			d.Subscribe("A-1", []string{"CH-9"}) // other terms, so a ghost would make it a duplicate
		})
	}
}

func TestColdStartOnATableThatEndsOddly(t *testing.T) {
	t.Parallel()
	tombstone := func(topic string) *kgo.Record { return &kgo.Record{Topic: topic, Key: []byte("gone")} }
	endings := map[string]func(t *testing.T, d *harness.Deployment, table string){
		"commit marker": func(t *testing.T, d *harness.Deployment, table string) {
			steps.Transact(t, d, table, kgo.TryCommit, tombstone(table))
		},
		"abort marker": func(t *testing.T, d *harness.Deployment, table string) {
			// Were these read, they would end the subscription.
			steps.Transact(t, d, table, kgo.TryAbort, &kgo.Record{Key: []byte("CH-1")}, &kgo.Record{Key: []byte("A-1")})
		},
		"compacted gap": func(t *testing.T, d *harness.Deployment, table string) {
			var configs []kadm.AlterConfig
			for name, value := range map[string]string{"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0", "min.compaction.lag.ms": "0"} {
				configs = append(configs, kadm.AlterConfig{Name: name, Value: &value})
			}
			results, err := d.Cluster.Admin.AlterTopicConfigs(harness.Context(t), configs, table)
			harness.Check(t, errors.Join(err, results[0].Err))
			d.Publish(tombstone(table), tombstone(table))
			harness.EventuallyTrue(t, "compaction has removed the last records", func() bool {
				// A broker never compacts its newest segment, so fill that with what no reader sees.
				steps.Transact(t, d, table, kgo.TryAbort, tombstone(table))
				if !d.Cluster.Real() {
					d.Cluster.Fake.Compact()
				}
				return !slices.ContainsFunc(d.Read(table), func(r *kgo.Record) bool { return string(r.Key) == "gone" })
			})
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := suite.Cluster(t)
			if !cluster.Real() {
				cluster = harness.OwnCluster(t, harness.Options{}) // kfake compacts all topics or none
			}
			d := harness.Deploy(t, cluster, "A", "B")
			r := d.Start()
			d.Subscribe("A-1", []string{"CH-1"})
			harness.Check(t, r.Stop(harness.Context(t)))
			for _, table := range tableTopics(d) {
				end(t, d, table)
			}

			d.Start()
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			d.Drain()
			steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
			steps.WantListed(t, d, "A-1")
			d.Subscribe("B-1", []string{"CH-1"})
		})
	}
}

func TestForwardingWaitsWhileItsTableIsCutOff(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]kmsg.Key{"rows": {kmsg.Fetch}, "rows and end": {kmsg.Fetch, kmsg.ListOffsets}} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t, "A", "B")
			table := d.Group + "-routes-table"
			d.Start("--roles=subscriptions")
			d.Subscribe("B-1", []string{"CH-1"})
			proxy := d.Proxy()
			proxy.Start("--roles=forward")
			proxy.Intercept(func(call harness.Call) harness.Verdict {
				if slices.Contains(keys, call.Key) && slices.Contains(call.Topics, table) {
					return harness.Cut
				}
				return harness.Pass
			})
			proxy.CutReaders(table)

			d.Subscribe("A-1", []string{"CH-1"})
			d.Unsubscribe("B-1")
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			proxy.AwaitFaults(proxy.Faults() + 3) // each after a pause, in which it could have gone wrong
			if lag, err := d.Cluster.Lag(harness.Context(t), d.Group, d.Source); err != nil || lag != 1 {
				t.Errorf("the lag is %d (%v), want the event still waiting", lag, err)
			}
			proxy.Intercept(nil)
			d.Drain()
			steps.WantIDs(t, "B", d.Read(d.Topic("B")))
			steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
		})
	}
}
