package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestABacklogThatDecompressesToGigabytes(t *testing.T) {
	d := steps.DeployForLargeEvents(t, &suite)
	const events = 150
	d.AddClients("A")
	first := d.Start()
	d.Subscribe("A-1", steps.Numbered("CH-", 6), "/p")
	harness.Check(t, first.Stop(harness.Context(t)))
	value := harness.Event("", 0, harness.Change("/p"), steps.Padding(10e6)).Value
	var backlog []*kgo.Record
	for id := range events {
		backlog = append(backlog, harness.Event(fmt.Sprint("CH-", id%6), id))
		backlog[id].Value = value
	}
	steps.PublishCompressed(t, d, backlog...)

	r := d.Start()
	if found := steps.Audit(d.Await(d.Topic("A"), events), steps.IDRange(0, events), ""); !found.Clean() {
		t.Errorf("A: %v", found)
	}
	steps.WantModestMemory(t, r)
}

func TestManyCutsOfALargeEvent(t *testing.T) {
	for name, size := range map[string]struct{ clients, shared int }{"small": {200, 1}, "large": {60, 10e6}} {
		t.Run(name, func(t *testing.T) {
			d := steps.DeployForLargeEvents(t, &suite, "--compression=zstd")
			clients := steps.Numbered("c", size.clients)
			steps.CreateTopics(t, d, 1, 1<<20, steps.TopicsOf(d, clients)...)
			r := d.Start()
			steps.SubscribeAll(t, d, clients, "CH-1", func(client string) string { return "/" + client + " | /padding" })
			healthy := steps.NewHealthy(t, d)
			edits := []string{steps.Padding(size.shared), strings.Replace(steps.Padding(20e6-size.shared), "padding", "other", 1)}
			for _, client := range clients {
				edits = append(edits, harness.Change("/"+client))
			}
			steps.PublishCompressed(t, d, harness.Event("CH-1", 1, edits...), healthy.Event())
			var copies []*kgo.Record
			for _, i := range []int{0, len(clients) / 2, len(clients) - 1} {
				got := steps.Only(t, d.Await(d.Topic(clients[i]), 1))
				if copies = append(copies, got); string(got.Value) != harness.Body(edits[0], edits[2+i]) {
					t.Errorf("%s has the wrong copy", clients[i])
				}
			}
			d.AwaitMetric(0, steps.HeldGauge)
			if healthy.Await(); name == "large" { // The small copies go in one round.
				healthy.WantAheadOf(copies...)
			}
			steps.WantModestMemory(t, r)
			if allocated := d.Metrics().Sum("go_memstats_alloc_bytes_total"); name == "small" && allocated > 1e9 {
				t.Errorf("%.0f MB were allocated", allocated/1e6)
			}
		})
	}
}
