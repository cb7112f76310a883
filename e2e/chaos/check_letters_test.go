package main

import (
	"fmt"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// refuse records that the client's topic refuses copies for a second.
func (s *scenario) refuse() {
	s.client.outages = append(s.client.outages, &outage{from: s.tick(), to: s.tick(), refusing: true})
}

// bury reads a dead letter of the client's copy.
func (s *scenario) bury(e event, omitValue bool) *deadLetter {
	record := e.record(allBranches)
	record.Headers = append(record.Headers, harness.Headers("cmrelay-format", "1", "cmrelay-cause", "too-large",
		"cmrelay-source", fmt.Sprint("source/0/", e.offset), "cmrelay-topic", s.client.topic)...)
	if omitValue {
		record.Value, record.Headers = nil, append(record.Headers, harness.Headers("cmrelay-omitted", "value")...)
	}
	s.letters = append(s.letters, deadLetterOf(record, s.tick()))
	return &s.letters[len(s.letters)-1]
}

// In each scenario, the client is owed one event, and then its topic refuses copies.
func TestCheckAcceptsOnlySoundDeadLetters(t *testing.T) {
	unexcused := counts{wrongLetter: 1, lost: 1}
	for name, test := range map[string]struct {
		play func(*scenario, event)
		want counts
	}{
		"a dead letter": {func(s *scenario, e event) { s.bury(e, false) }, counts{deadLettered: 1}},
		"a value in another client's dead letter": {func(s *scenario, e event) {
			s.bury(e, true)
			s.client = &client{name: "B", topic: "to-B", subscriptions: s.client.subscriptions, outages: s.client.outages}
			s.clients = append(s.clients, s.client)
			s.bury(e, false)
		}, counts{deadLettered: 2}},

		"no dead letter":           {func(*scenario, event) {}, counts{lost: 1}},
		"a value that none has":    {func(s *scenario, e event) { s.bury(e, true) }, unexcused},
		"another cause":            {func(s *scenario, e event) { s.bury(e, false).cause = "unreadable" }, unexcused},
		"another topic":            {func(s *scenario, e event) { s.bury(e, false).topic = "to-B" }, unexcused},
		"another source":           {func(s *scenario, e event) { s.bury(e, false).source = "source/0/9" }, unexcused},
		"other bytes":              {func(s *scenario, e event) { s.bury(e, false).digest++ }, unexcused},
		"a topic that took copies": {func(s *scenario, e event) { s.client.outages[0].refusing = false; s.bury(e, false) }, unexcused},
		"an event long after the repair": {func(s *scenario, e event) {
			s.get(e)
			s.now = s.now.Add(staleMetadata)
			s.bury(s.change(0), false)
		}, unexcused},
		"another client's event":   {func(s *scenario, e event) { s.get(e); s.bury(s.change(1), false) }, counts{wrongLetter: 1}},
		"two dead letters":         {func(s *scenario, e event) { s.bury(e, false); s.bury(e, false) }, counts{deadLettered: 1, repeated: 1}},
		"a dead letter and a copy": {func(s *scenario, e event) { s.bury(e, false); s.get(s.change(0), e) }, counts{deadLettered: 1, repeated: 1}},
		"no suspension": {func(s *scenario, _ event) {
			s.changes(lettersPerRefusal)
			s.refuse()
			for _, e := range s.events {
				s.bury(e, false)
			}
		}, counts{deadLettered: lettersPerRefusal + 1, wrongLetter: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			checkBothModes(t, func(s *scenario) { e := s.change(0); s.refuse(); test.play(s, e) }, test.want, test.want)
		})
	}
}
