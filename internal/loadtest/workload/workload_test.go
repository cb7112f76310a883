package workload

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func build(t testing.TB, kind Kind, handles int) *Workload {
	t.Helper()
	w, err := New(kind, handles, 1)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

type delivery struct {
	client int
	record *kgo.Record
	cut    bool
}

// deliver routes events from the subscriptions' text alone, as a forwarder must. It uses nothing that the verifier does.
func deliver(t *testing.T, w *Workload, events int) []delivery {
	t.Helper()
	byTarget := map[string][]Subscription{}
	for _, s := range w.Subscriptions() {
		for _, target := range s.Targets {
			byTarget[target] = append(byTarget[target], s)
		}
	}
	clients := w.Clients()
	var all []delivery
	for number := range events {
		event := w.Event(number)
		for _, s := range byTarget[string(event.Key)] {
			copied := *event
			copied.Value = cut(t, event.Value, s.Filters)
			all = append(all, delivery{slices.Index(clients, s.Client), &copied, len(copied.Value) < len(event.Value)})
		}
	}
	return all
}

func cut(t *testing.T, value []byte, filters []string) []byte {
	t.Helper()
	start, end := bytes.IndexByte(value, '['), bytes.LastIndexByte(value, ']')
	var edits []json.RawMessage
	if err := json.Unmarshal(value[start:end+1], &edits); err != nil || len(edits) != 3 {
		t.Fatalf("%d edits, error %v, in %s", len(edits), err, value)
	}
	var kept [][]byte
	for _, edit := range edits {
		if slices.ContainsFunc(filters, func(f string) bool { return bytes.Contains(edit, []byte(f[strings.LastIndex(f, "/"):]+"[")) }) {
			kept = append(kept, edit)
		}
	}
	return slices.Concat(value[:start+1], bytes.Join(kept, []byte(",")), value[end:])
}

func TestWorkloadsHaveTheirStatedShape(t *testing.T) {
	for _, tc := range []struct {
		kind            Kind
		clients         int
		copies, cutPart float64
	}{{Overlap, 10, 4.0 / 3, 0}, {Profile, 100, 18.5, 1.0 / 3}} {
		const events = 2000
		w := build(t, tc.kind, 50_000)
		if got := len(w.Subscriptions()); got != tc.clients || len(w.Clients()) != tc.clients {
			t.Errorf("%s: %d subscriptions of %d clients, want %d", tc.kind, got, len(w.Clients()), tc.clients)
		}
		all := deliver(t, w, events)
		copies := float64(len(all))
		if got := copies / events; math.Abs(got/tc.copies-1) > 0.02 {
			t.Errorf("%s: %.2f copies of an event, want %.2f", tc.kind, got, tc.copies)
		}
		whole := slices.DeleteFunc(all, func(d delivery) bool { return d.cut })
		if got := 1 - float64(len(whole))/copies; math.Abs(got-tc.cutPart) > 0.01 {
			t.Errorf("%s: %.3f of the copies are cut, want %.3f", tc.kind, got, tc.cutPart)
		}
	}
}

func TestLargeClientsAreSplitIntoSubscriptionsThatFit(t *testing.T) {
	targets := 0
	for _, s := range build(t, Overlap, 500_000).Subscriptions() {
		if len(s.Targets) > 50_000 {
			t.Errorf("%s has %d targets", s.ID, len(s.Targets))
		}
		targets += len(s.Targets)
	}
	if targets != 666_667 {
		t.Errorf("%d targets in all, want 666667", targets)
	}
}

func TestEventsFollowFromSeedAndNumber(t *testing.T) {
	w := build(t, Overlap, 50_000)
	event := w.Event(7)
	if !json.Valid(event.Value) || len(event.Headers) != 8 {
		t.Errorf("%d headers and the value %s", len(event.Headers), event.Value)
	}
	if again := build(t, Overlap, 50_000).Event(7); !bytes.Equal(event.Value, again.Value) {
		t.Error("the same seed gave another event")
	}
	other, _ := New(Overlap, 50_000, 2)
	if bytes.Equal(event.Value, other.Event(7).Value) || bytes.Equal(event.Value, w.Event(8).Value) {
		t.Error("another seed or number gave the same event")
	}
}

func TestNewRefusesWhatItCannotBuild(t *testing.T) {
	if _, err := New("burst", 10, 1); err == nil {
		t.Error("an unknown kind was accepted")
	}
	for _, handles := range []int{0, maxHandles + 1} {
		if _, err := New(Overlap, handles, 1); err == nil {
			t.Errorf("%d cm-handles were accepted", handles)
		}
	}
}

func BenchmarkEvent(b *testing.B) {
	w := build(b, Overlap, 50_000)
	size := 0
	for number := 0; b.Loop(); number++ {
		size += len(w.Event(number).Value)
	}
	b.ReportMetric(float64(size)/float64(b.N), "value-bytes")
}
