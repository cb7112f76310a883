package steps

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// Healthy is the client H, which another client's trouble must not hold up. It subscribes to /healthy of CH-1.
// The troubled client's events are of that device too, so both share a partition and a worker.
type Healthy struct {
	t      *testing.T
	d      *harness.Deployment
	events int
}

// NewHealthy subscribes H, so a replica must be running.
func NewHealthy(t *testing.T, d *harness.Deployment) *Healthy {
	t.Helper()
	d.AddClients("H")
	d.Subscribe("H-1", []string{"CH-1"}, "/healthy")
	return &Healthy{t: t, d: d}
}

// Event makes H's next event, for the test to publish.
func (h *Healthy) Event() *kgo.Record {
	h.events++
	return harness.Event("CH-1", h.events-1, harness.Change("/healthy"))
}

// Await waits until H has each of its events once, and returns the last copy.
func (h *Healthy) Await() *kgo.Record {
	h.t.Helper()
	copies := h.d.Await(h.d.Topic("H"), h.events)
	if found := Audit(copies, IDRange(0, h.events), ""); !found.Clean() {
		h.t.Fatalf("H: %v", found)
	}
	return copies[len(copies)-1]
}

// WantServed checks that H has each of some events as soon as it is committed, so that none was held.
// It is for trouble that lasts until the test ends it.
func (h *Healthy) WantServed() {
	h.t.Helper()
	for range 3 {
		h.d.Publish(h.Event())
		h.d.Drain()
		WantIDs(h.t, "H", h.d.Read(h.d.Topic("H")), IDRange(0, h.events)...)
	}
}

// WantAheadOf checks that H's last copy was written before the last of these records, which came of earlier events.
// It is for trouble that passes by itself. Only the order counts, so the machine's speed doesn't.
func (h *Healthy) WantAheadOf(records ...*kgo.Record) {
	h.t.Helper()
	written := h.Await().Timestamp
	for _, record := range records {
		if written.Before(record.Timestamp) {
			return
		}
	}
	h.t.Errorf("H's copy has waited for all of %d records of others", len(records))
}
