package limits

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestLargeSubscriptions(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	targets := steps.Numbered("CH-", 50_000)
	d.Subscribe("A-targets", targets, "/p")
	d.Subscribe("A-filters", []string{"other"}, steps.Numbered("/q/c", 1000)...)
	steps.WantListed(t, d, "A-filters", "A-targets")
	publish := func() {
		var events []*kgo.Record
		for id, target := range targets {
			events = append(events, harness.Event(target, id, harness.Change("/p")))
		}
		d.Publish(append(events, harness.Event("other", len(targets), harness.Change("/q/c999")))...)
		d.Drain()
	}
	publish()
	d.Unsubscribe("A-targets")
	d.Unsubscribe("A-filters")
	steps.WantListed(t, d)
	publish()
	if found := steps.Audit(d.Read(d.Topic("A")), steps.IDRange(0, len(targets)+1), ""); !found.Clean() {
		t.Error(found)
	}
}

func TestTwoThousandClientsOnOneHandle(t *testing.T) {
	t.Parallel()
	// So many topics would slow down every other test on the shared cluster.
	cluster := harness.OwnCluster(t, harness.Options{Real: harness.Real(), Heap: "1g"})
	d := harness.Deploy(t, cluster)
	var topics, ids []string
	var creates, deletes []*kgo.Record
	for _, client := range steps.Numbered("c", 2000) {
		topics, ids = append(topics, d.Topic(client)), append(ids, client+"-1")
		creates, deletes = append(creates, d.Create(client+"-1", []string{"CH-1"})), append(deletes, d.Delete(client+"-1"))
	}
	for some := range slices.Chunk(topics, 250) {
		d.CreateTopics(1, some...)
	}
	d.Start()
	d.Publish(creates...)
	steps.WantAccepted(t, d, len(creates))
	steps.WantListed(t, d, slices.Sorted(slices.Values(ids))...)
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	d.Drain()

	d.Publish(deletes...)
	steps.WantAccepted(t, d, len(creates)+len(deletes))
	steps.WantListed(t, d)
	d.Publish(harness.Event("CH-1", 2, harness.Change("/p")))
	d.Drain()
	ends, err := cluster.Admin.ListEndOffsets(harness.Context(t), topics...)
	harness.Check(t, err)
	for _, topic := range topics {
		if end, _ := ends.Lookup(topic, 0); end.Offset != 1 {
			t.Fatalf("%s has %d records, want 1", topic, end.Offset)
		}
	}
}
