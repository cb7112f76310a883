package workload

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestVerifierCatchesEachFault(t *testing.T) {
	const events = 100
	w := build(t, Profile, 10)
	right := deliver(t, w, events)
	first := right[0]
	firstCut := slices.IndexFunc(right, func(d delivery) bool { return d.cut })
	nextOfKey := 1 + slices.IndexFunc(right[1:], func(d delivery) bool {
		return d.client == first.client && bytes.Equal(d.record.Key, first.record.Key)
	})
	nonSubscriber := 0
	for w.subscribers[w.handleOf(0)].has(nonSubscriber) {
		nonSubscriber++
	}
	change := func(at int, edit func(*kgo.Record)) func([]delivery) []delivery {
		return func(all []delivery) []delivery {
			changed := *all[at].record
			edit(&changed)
			all[at].record = &changed
			return all
		}
	}
	add := func(client int, r *kgo.Record) func([]delivery) []delivery {
		return func(all []delivery) []delivery { return append(all, delivery{client: client, record: r}) }
	}
	whole := len(right) - 1 // the last client takes every edit

	for name, tc := range map[string]struct {
		fault func([]delivery) []delivery
		want  Tally
	}{
		"none":     {func(all []delivery) []delivery { return all }, Tally{}},
		"lost":     {func(all []delivery) []delivery { return all[1:] }, Tally{Lost: 1}},
		"repeated": {add(first.client, first.record), Tally{Repeated: 1}},
		"a repeat does not make up for a loss": {
			func(all []delivery) []delivery { return append(all[:len(all)-1], first) }, Tally{Lost: 1, Repeated: 1},
		},
		"reordered": {
			func(all []delivery) []delivery { all[0], all[nextOfKey] = all[nextOfKey], all[0]; return all }, Tally{Reordered: 1},
		},
		"to a client that did not subscribe": {add(nonSubscriber, w.Event(0)), Tally{Leaked: 1}},
		"never sent":                         {add(99, w.Event(events)), Tally{Leaked: 1}},
		"not of the run":                     {add(99, &kgo.Record{Value: []byte("{}")}), Tally{Leaked: 1}},
		"not cut": {change(firstCut, func(r *kgo.Record) {
			number, _ := numberOf(r)
			r.Value = w.Event(number).Value
		}), Tally{Altered: 1}},
		"cut too much":   {change(whole, func(r *kgo.Record) { r.Value = cut(t, r.Value, []string{"/NRCellDU"}) }), Tally{Altered: 1}},
		"another key":    {change(0, func(r *kgo.Record) { r.Key = []byte("other") }), Tally{Altered: 1}},
		"a header fewer": {change(0, func(r *kgo.Record) { r.Headers = r.Headers[:7] }), Tally{Altered: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			v := w.NewVerifier(false)
			v.Expect(events, time.Time{})
			for _, d := range tc.fault(slices.Clone(right)) {
				v.Observe(d.client, []*kgo.Record{d.record}, time.Now())
			}
			got := v.Tally()
			tc.want.Delivered = len(right) - tc.want.Lost
			if got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
			if passes := got.Err(true) == nil; passes != (name == "none") {
				t.Errorf("passes as exactly-once: %v", passes)
			}
			if passes := got.Err(false) == nil; passes != (name == "none" || name == "repeated") {
				t.Errorf("passes as at-least-once: %v", passes)
			}
		})
	}
}

func TestCommonTopicMustGetEveryEventAndAnIgnoredClientNone(t *testing.T) {
	w := build(t, Overlap, 1)
	v := w.NewVerifier(true)
	v.Expect(3, time.Time{})
	v.Ignore(0)
	v.Ignore(1)
	v.Observe(Common, []*kgo.Record{w.Event(0), w.Event(2)}, time.Now())
	if got, want := v.Tally(), (Tally{Delivered: 2, Lost: 1}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDelayCountsFromWhenAnEventWasDue(t *testing.T) {
	w := build(t, Overlap, 1)
	v := w.NewVerifier(false)
	now := time.Now()
	for _, due := range []struct {
		events int
		at     time.Time
	}{{50, time.Time{}}, {98, now.Add(-time.Millisecond)}, {2, now.Add(-time.Second)}} {
		first := v.Expect(due.events, due.at)
		for i := range due.events {
			v.Observe(0, []*kgo.Record{w.Event(first + i)}, now)
		}
	}
	delays := v.TakeDelays()
	if p98, p99 := delays.Quantile(0.98), delays.Quantile(0.99); p98 != time.Millisecond+delayStep || p99 != time.Second+delayStep {
		t.Errorf("p98 is %s and p99 is %s", p98, p99)
	}
	if left := v.TakeDelays().Quantile(1); left != 0 {
		t.Errorf("delays up to %s were left", left)
	}
}

// BenchmarkCopy gives the cost of expecting and checking one copy, with that of making it.
func BenchmarkCopy(b *testing.B) {
	w := build(b, Overlap, 50_000)
	v := w.NewVerifier(true)
	records := make([]*kgo.Record, 1)
	for number := 0; b.Loop(); number++ {
		if number%1000 == 0 {
			v.Expect(1000, time.Time{})
		}
		records[0] = w.Event(number)
		v.Observe(Common, records, time.Time{})
	}
}
