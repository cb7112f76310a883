package faults

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// Slow storage answers a fetch with no records, and tiered storage does so whenever the fetch may not wait.
func TestAnEmptyFetchIsNotTheEnd(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	r := d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	d.Subscribe("B-1", []string{"CH-1"})
	mend := steps.BreakTopic(t, d, "deleted", d.Topic("B"))
	d.Publish(setLeaf("CH-1", 1))
	d.Drain()
	harness.Check(t, r.Stop(harness.Context(t)))
	d.Publish(setLeaf("CH-1", 2))
	mend()

	proxy := d.Proxy()
	var emptied atomic.Int32
	proxy.Intercept(func(call harness.Call) harness.Verdict {
		slow := call.Is(kmsg.Fetch, d.Group+"-registry-table") && len(call.Topics) == 1 && emptied.Add(1) <= 10
		if slow || call.Key == kmsg.Fetch && call.Wait == 0 {
			return harness.NoRecords
		}
		return harness.Pass
	})
	proxy.Start()
	d.DrainHeld()
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 2)
	steps.WantIDs(t, "B", d.Read(d.Topic("B")), 1, 2)
	if emptied.Load() <= 10 {
		t.Errorf("the table was fetched only %d times", emptied.Load())
	}
}

func TestAReplicaThatWasCutOffMissesNoTombstone(t *testing.T) {
	t.Parallel()
	cluster := suite.Cluster(t)
	if !cluster.Real() {
		cluster = harness.OwnCluster(t, harness.Options{}) // kfake compacts all topics or none.
	}
	d := harness.Deploy(t, cluster, "A", "B")
	table, proxy := d.Group+"-registry-table", d.Proxy()
	proxy.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	d.Subscribe("B-1", []string{"CH-1"})
	d.Publish(setLeaf("CH-1", 1))
	d.Drain()
	var configs []kadm.AlterConfig
	for name, value := range map[string]string{"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0", "min.compaction.lag.ms": "0"} {
		configs = append(configs, kadm.AlterConfig{Name: name, Value: &value})
	}
	results, err := cluster.Admin.AlterTopicConfigs(harness.Context(t), configs, table)
	harness.Check(t, errors.Join(err, results[0].Err))

	proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Is(kmsg.Fetch, table) }))
	proxy.CutReaders(table)
	d.Publish(&kgo.Record{Topic: table, Key: []byte("A-1")})
	harness.EventuallyTrue(t, "compaction has removed the tombstone", func() bool {
		d.Publish(&kgo.Record{Topic: table, Key: []byte("filler"), Value: []byte("junk")}) // A broker never compacts its newest segment.
		if !cluster.Real() {
			cluster.Fake.Compact()
		}
		return !slices.ContainsFunc(d.Read(table), func(r *kgo.Record) bool { return string(r.Key) == "A-1" })
	})
	proxy.Intercept(nil)
	d.Publish(setLeaf("CH-1", 2))
	d.Drain()
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
	steps.WantIDs(t, "B", d.Read(d.Topic("B")), 1, 2)
}
