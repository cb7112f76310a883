package routing

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

// tableTopics has the records of the registry and of the routes table that a replica has yet to read.
type tableTopics struct {
	t                *testing.T
	row              tables.Registration
	routesRows       map[string]tables.Routes
	registry, routes []tableRecord
}

type tableRecord struct {
	key   string
	value []byte
}

func (w *tableTopics) write(outcome tables.Outcome) {
	for key, change := range outcome.Changes {
		record := tableRecord{key: key}
		if w.routesRows[key], _ = w.routesRows[key].Apply(change, 1); len(w.routesRows[key]) > 0 {
			record.value = marshalled(w.t, w.routesRows[key])
		} else {
			delete(w.routesRows, key)
		}
		w.routes = append(w.routes, record)
	}
	w.registry = append(w.registry, tableRecord{"A-1", marshalled(w.t, w.row)})
}

func (w *tableTopics) request(kind subscription.Kind, serial int64, terms subscription.Terms, ownRecords bool) {
	request := &subscription.Request{Kind: kind, ID: "A-1", Terms: terms}
	w.write(w.row.Apply(tables.RegistryInput{Request: request, Position: tables.Position{Offset: serial}, OwnRecords: ownRecords}, serial, time.Now(), allowAll{}))
}

// read takes the two topics in any order, and calls after with each record.
func (w *tableTopics) read(s *Subscriptions, random *rand.Rand, after func()) {
	next := func(records *[]tableRecord, apply follow.Apply) {
		for n := random.IntN(6); n > 0 && len(*records) > 0; n-- {
			check(w.t, apply((*records)[0].key, (*records)[0].value))
			*records = (*records)[1:]
			after()
		}
	}
	for len(w.registry)+len(w.routes) > 0 {
		if random.IntN(8) == 0 {
			next(&w.registry, s.registryCopy.Apply)
		} else {
			next(&w.routes, s.routesCopy.Apply)
		}
	}
}

var someTargets = []string{"CH-1", "CH-2", "CH-3", "*"}

func randomTerms(random *rand.Rand) (terms subscription.Terms) {
	for range 1 + random.IntN(3) {
		terms = append(terms, subscription.Predicate{Targets: []string{someTargets[random.IntN(4)]}, Filters: []string{fmt.Sprint("/f", random.IntN(3))}})
	}
	return terms
}

// wantServed checks that each target has exactly the filters of the registry's row.
func wantServed(t *testing.T, seed uint64, s *Subscriptions) {
	t.Helper()
	terms, _ := s.Terms("A-1")
	filters, scopes := terms.Scopes()
	for _, target := range someTargets {
		var got, want []string
		for _, subscriber := range s.Subscribers(target) {
			got = append(got, subscriber.Filters...)
		}
		for _, scope := range scopes[target] {
			want = append(want, filters[scope]...)
		}
		if routed := s.Route([]byte(target)) != nil; !slices.Equal(got, want) || routed != (want != nil) {
			t.Fatalf("seed %d: %s has %v and a route: %t, and the terms are %v", seed, target, got, routed, terms)
		}
	}
}

func TestAModifyTakesEffectAtOnceWhicheverTableIsAhead(t *testing.T) {
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 0)), NewSubscriptions(path.ListKeys{})
		w := &tableTopics{t: t, routesRows: map[string]tables.Routes{}}
		w.request(subscription.Create, 0, randomTerms(random), random.IntN(2) == 0)
		w.read(s, random, func() {})
		for serial := range int64(1 + random.IntN(4)) {
			w.request(subscription.Modify, serial+1, randomTerms(random), random.IntN(2) == 0)
		}
		w.read(s, random, func() { wantServed(t, seed, s) })
		if len(s.revisions.filledIn) > 0 {
			t.Fatalf("seed %d: the routes table does not serve it alone", seed)
		}

		w.request(subscription.Delete, 9, nil, false)
		w.read(s, random, func() { wantServed(t, seed, s) })
		if len(w.routesRows)+len(s.routes)+len(s.revisions.stored)+len(s.revisions.filledIn) > 0 {
			t.Fatalf("seed %d: a delete leaves %q", seed, slices.Collect(maps.Keys(w.routesRows)))
		}
	}
}

func TestWhatTheLastReleaseStoredIsServedBeforeAndAfterItGetsItsEntries(t *testing.T) {
	for seed := range uint64(50) {
		random, s := rand.New(rand.NewPCG(seed, 0)), NewSubscriptions(path.ListKeys{})
		w := &tableTopics{t: t, routesRows: map[string]tables.Routes{}}
		if terms := randomTerms(random); seed%2 == 0 {
			// That release gave a modified subscription the entries that a create would have.
			w.request(subscription.Create, 3, terms, false)
			w.row.Modified = 6
		} else {
			w.row = tables.Registration{Live: true, Serial: 3, Terms: terms, OwnRecords: true}
		}
		w.registry = []tableRecord{{"A-1", marshalled(t, w.row)}}
		w.read(s, random, func() {})
		if wantServed(t, seed, s); !slices.Equal(s.LackingRevisions(), []string{"A-1"}) {
			t.Fatalf("seed %d: it is not known to lack its entries", seed)
		}

		w.write(w.row.Reroute("A-1"))
		w.read(s, random, func() { wantServed(t, seed, s) })
		for key, entry := range w.row.Routes("A-1") {
			if !slices.Equal(w.routesRows[key], []string{entry}) || len(s.revisions.filledIn) > 0 {
				t.Fatalf("seed %d: the table has %q, and %q is filled in", seed, w.routesRows, s.revisions.filledIn)
			}
		}
	}
}
