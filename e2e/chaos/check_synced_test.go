package main

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// syncScenario is of a client that is synced on branch 0 of CH-1, which has no schema. It has a snapshot with event 1.
type syncScenario struct {
	scenario
	follower *follower
	sub      *subscription
}

const firstSnapshot = `{"p":{"c0":{"b0":1,"s1":1}}}`

func newSyncScenario() *syncScenario {
	s := &syncScenario{}
	s.client, s.exactlyOnce, s.now = &client{}, true, time.Unix(1, 0)
	s.follower = &follower{client: s.client, grant: terms{branches: allBranches}.part(), oldValues: true, ids: 1}
	s.followers = []*follower{s.follower}
	s.follower.restart()
	s.modify(true, 0)
	s.cache(1)
	s.cache(0)
	s.snapshot(firstSnapshot)
	return s
}

func (s *syncScenario) modify(synced bool, branches ...int) {
	next := s.subscribe(branches...)
	if next.handles, next.synced = setOf(1), synced; s.sub != nil {
		s.sub.delete = next.create
	}
	s.sub = next
}

// cache commits an event, and has it reach the cache.
func (s *syncScenario) cache(branches ...int) event {
	e := s.add(event{handle: 1, branches: setOf(branches...), committed: true, read: s.now})
	s.inputs[1] = append(s.inputs[1], input{epoch: 1, event: e.id, seen: s.tick()})
	s.happen(1, s.data(1).after(e), e.id, e.sent)
	return e
}

func (s *syncScenario) write(headers []string, edits ...string) {
	for i, edit := range edits {
		edits[i] = fmt.Sprintf(`{"edit-id":"%d",%s}`, i+1, edit)
	}
	s.follower.take(&kgo.Record{Key: []byte("CH-1"), Headers: harness.Headers(headers...), Value: []byte(harness.Body(edits...))}, s.tick())
}

func (s *syncScenario) snapshot(data string) { s.firstPart(data, 1) }

func (s *syncScenario) firstPart(data string, parts int) {
	s.write([]string{"cmrelay-snapshot", fmt.Sprint("1/", parts)}, `"operation":"replace","path":[],"value":`+data)
}

func (s *syncScenario) differ(e event, edits ...string) {
	s.write([]string{"ce_id", fmt.Sprint(e.id), "cmrelay-origin", fmt.Sprintf("0/%d/0/CH-1", e.offset)}, edits...)
}

func (s *syncScenario) view(final bool) {
	s.views = append(s.views, view{
		terms: []terms{s.sub.terms}, grant: s.follower.grant, asked: s.tick(), taken: s.tick(), final: final, contents: s.follower.contents(s.events[0].sent),
	})
}

func replaceOwn(old int, e event) string {
	return fmt.Sprintf(`"operation":"replace","path":["p","c0","b0"],"value":{"b0":%d},"old-value":{"b0":%d}`, e.id, old)
}

func createSlot(e event) string {
	return fmt.Sprintf(`"operation":"create","path":["p","c0","s%[1]d"],"value":{"s%[1]d":%d}`, e.setSlot(), e.id)
}

func TestCheckFindsInSyncedClients(t *testing.T) {
	follow := func(s *syncScenario) event {
		e := s.cache(0)
		s.differ(e, replaceOwn(1, e), createSlot(e))
		return e
	}
	repair := func(s *syncScenario) {
		s.write([]string{"cmrelay-repair", "load"}, `"operation":"delete","path":["p","c0","s1"],"old-value":{"s1":1}`)
	}
	copyFromBefore := func(s *syncScenario) {
		s.modify(false, 0)
		e := s.cache(0)
		s.modify(true, 0, 2)
		s.snapshot(`{"p":{"c0":{"b0":2,"s1":1,"s2":2}}}`)
		s.follower.take(e.record(setOf(0)), s.tick())
	}
	for name, test := range map[string]struct {
		play func(*syncScenario)
		want counts
	}{
		"nothing in a right stream": {func(s *syncScenario) { follow(s); s.view(true) }, nil},
		"nothing in changes that a snapshot has": {func(s *syncScenario) {
			s.cache(0)
			s.snapshot(`{"p":{"c0":{"b0":2,"s1":1,"s2":2}}}`)
			s.view(true)
		}, nil},
		"a repeat":          {func(s *syncScenario) { e := follow(s); s.differ(e, replaceOwn(1, e), createSlot(e)) }, counts{notApplicable: 1}},
		"a wrong old-value": {func(s *syncScenario) { e := s.cache(0); s.differ(e, replaceOwn(7, e), createSlot(e)) }, counts{notApplicable: 1}},
		"a missing edit":    {func(s *syncScenario) { e := s.cache(0); s.differ(e, replaceOwn(1, e)) }, counts{wrongTree: 1}},
		"two events in one record": {func(s *syncScenario) {
			first, second := s.cache(0), s.cache(0)
			s.differ(second, replaceOwn(1, second), createSlot(first), createSlot(second))
		}, counts{wrongTree: 1}},
		"a snapshot that goes back": {func(s *syncScenario) { follow(s); s.snapshot(firstSnapshot) }, counts{wrongTree: 1}},
		"another branch":            {func(s *syncScenario) { s.snapshot(`{"p":{"c0":{"b0":1,"s1":1},"c1":{"b1":0,"s0":0}}}`) }, counts{wrongTree: 1}},
		"a leaf outside the grant":  {func(s *syncScenario) { s.follower.grant[0] = setOf(ownFacet) }, counts{wrongTree: 1}},
		"an empty container":        {func(s *syncScenario) { s.snapshot(`{"p":{"c0":{"b0":1,"s1":1},"c1":{}}}`) }, counts{notApplicable: 1}},
		"terms that have ended":     {func(s *syncScenario) { s.modify(true, 1); follow(s) }, counts{wrongPart: 1}},
		"a change within a snapshot": {func(s *syncScenario) {
			s.firstPart(firstSnapshot, 2)
			follow(s)
		}, counts{notApplicable: 1}},
		"a change without a snapshot":         {func(s *syncScenario) { s.follower.restart(); follow(s) }, counts{notApplicable: 1}},
		"a last change that never came":       {func(s *syncScenario) { s.cache(0); s.view(true) }, counts{wrongView: 1}},
		"synced, without an earlier change":   {func(s *syncScenario) { s.cache(0); s.view(false) }, counts{wrongView: 1}},
		"nothing in a change after the sync":  {func(s *syncScenario) { s.view(false); s.cache(0) }, nil},
		"a repair without a load":             {repair, counts{wrongTree: 1}},
		"a plain copy after the snapshot":     {copyFromBefore, counts{copyAfterSnapshot: 1}},
		"nothing in that copy, at least once": {func(s *syncScenario) { s.exactlyOnce = false; copyFromBefore(s) }, nil},
		"nothing in a copy before the gap": {func(s *syncScenario) {
			s.modify(false, 0)
			s.follower.take(s.cache(0).record(setOf(0)), s.tick())
		}, nil},
		"nothing in the repair of a load": {func(s *syncScenario) {
			data, _ := parseTree([]byte(strings.Replace(firstSnapshot, `,"s1":1`, "", 1)), "p")
			s.inputs[1] = append(s.inputs[1], input{epoch: 1, since: math.MaxInt64, event: noEvent, load: &data, seen: s.tick()})
			repair(s)
		}, nil},
		"an event that the cache never got": {func(s *syncScenario) { s.add(event{handle: 1, committed: true}) }, counts{wrongInput: 1}},
		"an event that goes to the next device's tree": {func(s *syncScenario) {
			e := s.cache(0)
			gone := placement{deleted: true, sent: s.tick(), written: s.tick()}
			s.placements[1] = []placement{gone, {sent: s.tick(), written: s.tick()}}
			s.inputs[1][2].epoch += gone.sent.UnixMilli()
			s.snapshot(fmt.Sprintf(`{"p":{"c0":{"b0":%d,"s2":%[1]d}}}`, e.id))
		}, counts{wrongTree: 1}},
		"a tree that outlives its device": {func(s *syncScenario) {
			s.placements[1] = []placement{{deleted: true, sent: s.tick(), written: s.tick()}, {sent: s.tick(), written: s.tick()}}
			follow(s)
		}, counts{wrongInput: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSyncScenario()
			test.play(s)
			res, got := check(&s.history), counts{}
			for f, lines := range res.found {
				got[f] = len(lines)
			}
			if !maps.Equal(got, test.want) || res.failed() != (test.want != nil) {
				t.Errorf("found %v, want %v", res.found, test.want)
			}
		})
	}
}
