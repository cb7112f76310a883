package steps

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// WatchHealthy sends events for the client H until the returned function is called, which checks that H got each once.
func WatchHealthy(t *testing.T, d *harness.Deployment) (verify func()) {
	t.Helper()
	d.AddClients("H")
	d.Subscribe("H-1", Numbered("healthy-", 6))
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	producer, tail := d.Client(kgo.DefaultProduceTopic(d.Source)), d.Tail(d.Topic("H"))
	var sent []time.Time
	var sending sync.WaitGroup
	sending.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
			event := harness.Event(fmt.Sprint("healthy-", len(sent)%6), len(sent), harness.Change("/p"))
			sent = append(sent, time.Now())
			if err := producer.ProduceSync(t.Context(), event).FirstErr(); err != nil {
				return
			}
		}
	})
	return func() {
		t.Helper()
		stop()
		sending.Wait()
		harness.EventuallyTrue(t, "H has all its events", func() bool { return len(tail.Records()) >= len(sent) })
		if found := Audit(tail.Records(), IDRange(0, len(sent)), ""); !found.Clean() {
			t.Fatalf("H: %v", found)
		}
		var longest time.Duration
		for _, record := range tail.Records() {
			longest = max(longest, record.Timestamp.Sub(sent[harness.ID(record)]))
		}
		t.Logf("H's longest delay, of %d events: %v", len(sent), longest.Round(time.Millisecond))
	}
}
