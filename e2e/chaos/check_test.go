package main

import (
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// scenario writes a history of one client, a second at a time.
type scenario struct {
	history
	client *client
	now    time.Time
}

func (s *scenario) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

// askFor sends a create for branches of CH-0.
func (s *scenario) askFor(branches ...int) *subscription {
	sub := &subscription{terms: terms{targets: targets{handles: setOf(0)}, branches: setOf(branches...)}, create: request{sent: s.tick()}}
	s.client.subscriptions = append(s.client.subscriptions, sub)
	return sub
}

func (s *scenario) answer(r *request, reason string) {
	r.replies = append(r.replies, reply{seen: s.tick(), reason: reason})
}

func (s *scenario) subscribe(branches ...int) *subscription {
	sub := s.askFor(branches...)
	s.answer(&sub.create, "")
	return sub
}

func (s *scenario) unsubscribe(sub *subscription) {
	sub.delete.sent = s.tick()
	s.answer(&sub.delete, "")
}

func (s *scenario) add(e event) event {
	e.id, e.offset, e.sent = len(s.events), int64(len(s.events)), s.tick()
	s.events = append(s.events, e)
	return e
}

// change commits an event of CH-0.
func (s *scenario) change(branches ...int) event {
	return s.add(event{branches: setOf(branches...), committed: true})
}

func (s *scenario) read(record *kgo.Record) {
	s.client.arrivals = append(s.client.arrivals, arrivalOf(record, s.tick()))
}

// get reads whole copies.
func (s *scenario) get(events ...event) {
	for _, e := range events {
		s.read(e.record(allBranches))
	}
}

func (s *scenario) outage(deleted bool) {
	o := &outage{from: s.tick(), read: len(s.client.arrivals)}
	if deleted {
		o.deletedAt = s.tick()
	}
	o.to = s.tick()
	s.client.outages = append(s.client.outages, o)
}

type counts = map[finding]int

// In each scenario, the client already has a subscription to branch 0 of CH-0.
func TestCheckFinds(t *testing.T) {
	for name, test := range map[string]struct {
		play func(*scenario)
		want counts
	}{
		"nothing in cut copies": {func(s *scenario) {
			s.read(s.change(0, 1).record(setOf(0)))
			s.read(s.add(event{branches: setOf(0, 1), nested: setOf(0, 1), committed: true}).record(setOf(0)))
			s.change(1)
			s.add(event{branches: setOf(0)})
		}, nil},
		"nothing when a backlog comes or doesn't": {func(s *scenario) {
			s.change(1)
			sub := s.askFor(1)
			e := s.change(1)
			s.change(1)
			s.answer(&sub.create, "")
			s.get(e)
		}, nil},
		"nothing when a delete cancels, or doesn't": {func(s *scenario) {
			sub := s.subscribe(1)
			e := s.change(1)
			s.change(1)
			s.unsubscribe(sub)
			s.get(e, s.change(0))
		}, nil},
		"nothing in the order of different keys": {func(s *scenario) {
			s.client.subscriptions[0].handles = allHandles
			first := s.add(event{handle: 1, branches: setOf(0), committed: true})
			s.get(s.change(0), first)
		}, nil},
		"nothing in a refusal for a broken topic": {func(s *scenario) {
			sub := s.askFor(1)
			s.outage(false)
			s.answer(&sub.create, "topic-forbidden")
			s.change(1)
		}, nil},

		"a lost event": {func(s *scenario) { s.change(0) }, counts{lost: 1}},
		"a lost edit":  {func(s *scenario) { s.subscribe(1); s.read(s.change(0, 1).record(setOf(0))) }, counts{lost: 1}},
		"a loss before a delete": {func(s *scenario) {
			sub := s.subscribe(1)
			s.change(1)
			s.get(s.change(0))
			s.unsubscribe(sub)
		}, counts{lost: 1}},
		"a loss in an outage": {func(s *scenario) { s.change(0); s.outage(false); s.get(s.change(0)) }, counts{lost: 1}},
		"losses on both sides of a topic's deletion": {func(s *scenario) {
			s.change(0)
			s.get(s.change(0))
			s.change(0) // only this one can have gone with the topic
			s.outage(true)
			s.change(0)
		}, counts{lost: 2, deletedUnread: 1}},

		"a repeat, which is no reordering": {func(s *scenario) { a, b := s.change(0), s.change(0); s.get(a, b, a) }, counts{repeated: 1}},
		"a reordering":                     {func(s *scenario) { a, b := s.change(0), s.change(0); s.get(b, a) }, counts{reordered: 1}},
		"a backlog out of order": {func(s *scenario) {
			backlog := s.change(1)
			s.get(s.change(0))
			s.subscribe(1)
			s.get(backlog)
		}, counts{reorderedNotOwed: 1}},

		"another cm-handle's event": {func(s *scenario) { s.get(s.add(event{handle: 1, branches: setOf(0), committed: true})) }, counts{leaked: 1}},
		"an uncut edit":             {func(s *scenario) { s.get(s.change(0, 1)) }, counts{leaked: 1}},
		"an uncut value":            {func(s *scenario) { s.get(s.add(event{branches: setOf(0, 1), nested: setOf(0, 1), committed: true})) }, counts{leaked: 1}},
		"a copy without an edit":    {func(s *scenario) { s.read(s.change(1).record(0)) }, counts{leaked: 1}},
		"an event after a delete":   {func(s *scenario) { s.unsubscribe(s.subscribe(1)); s.get(s.change(1)) }, counts{leaked: 1}},
		"a copy before a create":    {func(s *scenario) { s.get(s.change(1)); s.subscribe(1) }, counts{leaked: 1}},
		"a copy for a refused create": {func(s *scenario) {
			s.outage(false)
			s.answer(&s.askFor(1).create, "topic-missing")
			s.get(s.change(1))
		}, counts{leaked: 1}},

		"aborted input":             {func(s *scenario) { s.get(s.add(event{branches: setOf(0)})) }, counts{aborted: 1}},
		"a record that nobody sent": {func(s *scenario) { s.read(&kgo.Record{}) }, counts{altered: 1}},
		"an added header": {func(s *scenario) {
			record := s.change(0).record(allBranches)
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "more"})
			s.read(record)
		}, counts{altered: 1}},

		"requests without a reply": {func(s *scenario) { s.askFor(1); s.subscribe(2).delete.sent = s.tick() }, counts{unanswered: 2}},
		"a refusal without cause":  {func(s *scenario) { s.answer(&s.askFor(1).create, "topic-missing") }, counts{wrongReply: 1}},
		"replies that disagree":    {func(s *scenario) { s.answer(&s.subscribe(1).create, "duplicate-id") }, counts{wrongReply: 1}},
	} {
		t.Run(name, func(t *testing.T) { checkBothModes(t, test.play, test.want, test.want) })
	}
}

// checkBothModes plays a scenario, and compares the findings and the verdict of each mode.
func checkBothModes(t *testing.T, play func(*scenario), wantAtLeastOnce, wantExactlyOnce counts) {
	t.Helper()
	s := &scenario{client: &client{name: "A", topic: "to-A"}, now: time.Unix(0, 0)}
	s.source, s.clients = "source", []*client{s.client}
	s.subscribe(0)
	play(s)
	for exactlyOnce, want := range map[bool]counts{false: wantAtLeastOnce, true: wantExactlyOnce} {
		s.exactlyOnce = exactlyOnce
		v, got := check(&s.history), counts{}
		for f, lines := range v.found {
			got[f] = len(lines)
		}
		if !maps.Equal(got, want) {
			t.Errorf("exactly-once %t: found %v, want %v", exactlyOnce, v.found, want)
		}
		fatal := maps.Clone(want)
		for _, f := range []finding{deletedUnread, deadLettered, expired, expiredHeld} {
			delete(fatal, f)
		}
		if !exactlyOnce {
			delete(fatal, repeated)
			delete(fatal, reorderedNotOwed)
		}
		if v.failed() != (len(fatal) > 0) {
			t.Errorf("exactly-once %t: failed is %t with %v", exactlyOnce, v.failed(), want)
		}
	}
}
