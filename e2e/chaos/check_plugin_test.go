package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// tell has the plugin read a request about CH-0. A client's request has the same predicates.
func (s *scenario) tell(ceType string, filters ...string) {
	record := &kgo.Record{Headers: harness.Headers("ce_type", ceType), Value: []byte(harness.CreateBody("", []string{"CH-0"}, filters...))}
	s.told = append(s.told, pluginRequestOf(record, s.tick()))
}

// In each scenario, the plugin was already asked for branch 0 of CH-0, which the client names.
func TestCheckFindsWhatThePluginIsLeftWith(t *testing.T) {
	const start, stop = harness.CreateType, harness.DeleteType
	for name, test := range map[string]struct {
		play func(*scenario)
		want counts
	}{
		"nothing in repeats, or in what was stopped": {func(s *scenario) {
			s.unsubscribe(s.subscribe(1))
			s.tell(start, "/p/c0", "/p/c1")
			s.tell(stop, "/p/c1")
			s.tell(stop, "/p/c1")
		}, nil},
		"nothing for a refused create":                 {func(s *scenario) { s.outage(false); s.answer(&s.askFor(1).create, "topic-missing") }, nil},
		"nothing for a deleted device":                 {func(s *scenario) { s.place(placement{deleted: true}); s.tell(stop, "/p/c0") }, nil},
		"nothing for every device while there is none": {func(s *scenario) { s.follow(targets{handles: allHandles}) }, nil},
		"nothing for a whole device":                   {func(s *scenario) { s.subscribe(1).branches = allBranches; s.tell(start, "/") }, nil},

		"a filter never asked for":                   {func(s *scenario) { s.subscribe(1, 2); s.tell(start, "/p/c1") }, counts{notAsked: 1}},
		"a stop while another subscription wants it": {func(s *scenario) { s.unsubscribe(s.subscribe(0)); s.tell(stop, "/p/c0") }, counts{notAsked: 1}},
		"a new device never asked for":               {func(s *scenario) { s.follow(targets{regions: setOf(1)}); s.place(placement{region: 1}) }, counts{notAsked: 1}},

		"no stop after a delete": {func(s *scenario) { s.unsubscribe(s.subscribe(1)); s.tell(start, "/p/c1") }, counts{notStopped: 1}},
		"no stop after a move": {func(s *scenario) {
			s.follow(targets{sites: setOf(1)})
			s.place(placement{site: 1})
			s.tell(start, "/p/c1")
			s.place(placement{})
		}, counts{notStopped: 1}},
		"no stop after a device's delete": {func(s *scenario) { s.place(placement{deleted: true}) }, counts{notStopped: 1}},
		"a start that overtook its stop":  {func(s *scenario) { s.tell(stop, "/p/c1"); s.tell(start, "/p/c1") }, counts{notStopped: 1}},

		"a lost answer that was not asked for again": {func(s *scenario) { s.pending = map[string]bool{s.client.subscriptions[0].id: true} }, counts{leftPending: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			checkBothModes(t, func(s *scenario) {
				s.plugin = true
				s.tell(start, "/p/c0")
				test.play(s)
			}, test.want, test.want)
		})
	}
}
