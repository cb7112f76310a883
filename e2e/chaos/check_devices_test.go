package main

import (
	"fmt"
	"testing"
	"time"
)

// place writes a lifecycle event of CH-0.
func (s *scenario) place(p placement) {
	p.sent, p.written = s.tick(), s.tick()
	s.placements[0] = append(s.placements[0], p)
}

// follow subscribes to branch 1 of some targets.
func (s *scenario) follow(t targets) *subscription {
	sub := s.subscribe(1)
	sub.targets = t
	return sub
}

// whileLate plays a part of a scenario between a replica's two log lines.
func (s *scenario) whileLate(play func()) {
	const line = `{"time":%q,"msg":%q}` + "\n"
	log := fmt.Sprintf(line, s.tick().Format(time.RFC3339), "lifecycle events are not in the inventory yet, and forwarding goes on without them")
	play()
	log += fmt.Sprintf(line, s.tick().Format(time.RFC3339), "the inventory has caught up, and forwarding waits for lifecycle events again")
	s.late = append(s.late, lateInventories(log, never())...)
}

// In each scenario, the client also has a subscription to branch 1 of region 1 and of site 1.
func TestCheckFollowsDevices(t *testing.T) {
	outside, inRegion, atSite := placement{}, placement{region: 1}, placement{site: 1}
	deleted := placement{region: 1, site: 1, deleted: true}
	for name, test := range map[string]struct {
		play func(*scenario)
		want counts
	}{
		"nothing as a device comes and goes": {func(s *scenario) {
			s.change(1)
			s.place(inRegion)
			s.get(s.change(1))
			s.place(outside)
			s.change(1)
			s.place(atSite)
			s.get(s.change(1))
			s.place(deleted)
			s.read(s.change(0, 1).record(setOf(0)))
		}, nil},
		"nothing when a new device's backlog comes or doesn't": {func(s *scenario) {
			s.change(1)
			e := s.change(1)
			s.place(inRegion)
			s.get(e)
		}, nil},
		"nothing when a move cancels, or doesn't": {func(s *scenario) {
			s.place(inRegion)
			e := s.change(1)
			s.change(1)
			s.place(outside)
			s.get(e)
		}, nil},
		"nothing while a lifecycle event is on its way": {func(s *scenario) {
			for _, p := range []placement{inRegion, outside} {
				s.place(p)
				s.change(1)
				s.get(s.change(1))
				s.placements[0][len(s.placements[0])-1].written = s.tick()
			}
		}, nil},
		"nothing while a replica says that the inventory is late": {func(s *scenario) {
			s.place(inRegion)
			s.change(1)
			s.whileLate(func() { s.place(outside); s.get(s.change(1)); s.place(inRegion); s.change(1) })
		}, nil},

		"losses before and after it is late, and by id meanwhile": {func(s *scenario) {
			s.place(inRegion)
			s.change(1)
			s.get(s.change(0))
			s.whileLate(func() { s.change(0) })
			s.change(1)
		}, counts{lost: 3}},
		"leaks before and after it is late": {func(s *scenario) {
			s.place(inRegion)
			s.place(outside)
			s.get(s.change(1))
			s.whileLate(func() {})
			s.get(s.change(1))
		}, counts{leaked: 2}},
		"a device that was never in the region, while it is late": {func(s *scenario) {
			s.place(outside)
			s.whileLate(func() { s.get(s.change(1)) })
		}, counts{leaked: 1}},

		"a new device's first event lost": {func(s *scenario) { s.place(inRegion); s.change(1) }, counts{lost: 1}},
		"a loss by property":              {func(s *scenario) { s.place(outside); s.place(atSite); s.change(1) }, counts{lost: 1}},
		"a loss after a device came back": {func(s *scenario) { s.place(inRegion); s.place(deleted); s.place(inRegion); s.change(1) }, counts{lost: 1}},
		"a loss in a move within the subscription": {func(s *scenario) {
			s.place(inRegion)
			s.change(1)
			s.place(atSite)
		}, counts{lost: 1}},
		"a loss before a move": {func(s *scenario) {
			s.place(inRegion)
			s.change(1)
			s.get(s.change(0))
			s.place(outside)
		}, counts{lost: 1}},

		"an unknown device's event":        {func(s *scenario) { s.get(s.change(1)) }, counts{leaked: 1}},
		"another region's event":           {func(s *scenario) { s.place(outside); s.get(s.change(1)) }, counts{leaked: 1}},
		"an event after a move":            {func(s *scenario) { s.place(inRegion); s.place(outside); s.get(s.change(1)) }, counts{leaked: 1}},
		"an event after a device's delete": {func(s *scenario) { s.place(atSite); s.place(deleted); s.get(s.change(1)) }, counts{leaked: 1}},
		"a copy before a move":             {func(s *scenario) { s.get(s.change(1)); s.place(inRegion) }, counts{leaked: 1}},
		"an event after a region's delete": {func(s *scenario) {
			s.place(placement{region: 2})
			s.unsubscribe(s.follow(targets{regions: setOf(2)}))
			s.get(s.change(1))
		}, counts{leaked: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			checkBothModes(t, func(s *scenario) {
				s.follow(targets{regions: setOf(1), sites: setOf(1)})
				test.play(s)
			}, test.want, test.want)
		})
	}
}
