package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func TestCheckFindsFalseClaims(t *testing.T) {
	own := partitionOf(1)
	tell := func(s *syncScenario, partition int32, asOf time.Time, members string) {
		value := fmt.Appendf(nil, `{"data":{"subscriptionId":"","asOf":%q,%s}}`, asOf.Format(time.RFC3339), members)
		s.follower.take(&kgo.Record{Partition: partition, Headers: harness.Headers("ce_type", "org.cmrelay.notice"), Value: value}, s.tick())
	}
	const current = `"notice":"current","staleCount":0,"missingCount":0`
	// The client doesn't get this change.
	miss := func(s *syncScenario, reported bool) {
		e := s.add(event{handle: 1, branches: setOf(0), corrupt: reported, withheld: !reported})
		if !reported {
			e.id = noEvent
		}
		s.happen(1, s.data(1).after(s.events[len(s.events)-1]), e.id, e.sent)
	}
	for name, test := range map[string]struct {
		play           func(*syncScenario)
		checked, found int
	}{
		"a right copy":               {func(s *syncScenario) { tell(s, own, s.tick(), current) }, 1, 0},
		"a corrupt event":            {func(s *syncScenario) { miss(s, true); tell(s, own, s.tick(), current) }, 1, 1},
		"the same, with synced":      {func(s *syncScenario) { miss(s, true); tell(s, own, s.tick(), `"notice":"synced","stale":[]`) }, 1, 1},
		"a withheld event":           {func(s *syncScenario) { miss(s, false); tell(s, own, s.tick(), current) }, 1, 0},
		"an event after asOf":        {func(s *syncScenario) { asOf := s.tick(); miss(s, true); tell(s, own, asOf, current) }, 1, 0},
		"another partition's notice": {func(s *syncScenario) { miss(s, true); tell(s, 1-own, s.tick(), current) }, 0, 0},
		"a device that is counted":   {func(s *syncScenario) { miss(s, true); tell(s, own, s.tick(), `"notice":"current","staleCount":1`) }, 0, 0},
		"a device that is named":     {func(s *syncScenario) { miss(s, true); tell(s, own, s.tick(), `"notice":"synced","stale":["CH-1"]`) }, 0, 0},
		"a load that has later changes": {func(s *syncScenario) {
			miss(s, true)
			asOf := s.tick()
			miss(s, true)
			s.snapshot(`{"p":{"c0":{"b0":3,"s1":1,"s2":2,"s3":3},"c1":{"b1":0,"s0":0}}}`)
			tell(s, own, asOf, current)
		}, 1, 0},
		"a later change that hides only a part": {func(s *syncScenario) {
			miss(s, true)
			s.cache(0)
			s.snapshot(`{"p":{"c0":{"b0":3,"s1":1,"s3":3},"c1":{"b1":0,"s0":0}}}`)
			tell(s, own, s.tick(), current)
		}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s, res := newSyncScenario(), newResult(true)
			s.follower.heartbeat = true
			s.snapshot(`{"p":{"c0":{"b0":1,"s1":1},"c1":{"b1":0,"s0":0}}}`)
			test.play(s)
			res.checkClaims(&s.history, s.follower)
			if checked := res.claims["current"] + res.claims["synced"]; checked != test.checked || len(res.found[falseClaim]) != test.found {
				t.Errorf("checked %d notices and found %v, want %d and %d", checked, res.found, test.checked, test.found)
			}
		})
	}
}
