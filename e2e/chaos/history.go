package main

import (
	"cmp"
	"sync"
	"time"
)

// history is all that one deployment was sent and all that came back. Its times come from one
// monotonic clock, read before each send and after each receipt. So if a receipt has an earlier
// time than a send, it really happened first.
type history struct {
	exactlyOnce        bool
	split              bool // cursors are then in the split topic, where nothing expires
	source, cacheInput string
	events             []event // by id
	clients            []*client
	placements         [handleCount][]placement // each device's lifecycle events, in the order sent
	retentions         []retention              // in the order made

	plugin  bool            // whether there is one
	told    []pluginRequest // in the order read
	pending map[string]bool // whether a subscription id's last reply had pending targets

	changes   [handleCount][]change // in the order in which the run had them
	inputs    [handleCount][]input  // in the order of the cache's input
	followers []*follower
	views     []view

	// What cmrelay said of the copies that it did not deliver.
	expiries, heldExpiries []expiry
	letters                []deadLetter
	late                   []lateInventory
}

// retention is one deletion of a source partition's oldest records.
type retention struct {
	partition int32
	start     int64     // the new log start offset
	committed int64     // the group's offset, read before the deletion
	at        time.Time // just before the deletion
}

// client is the owner of one topic. The common topic is a client with one subscription to everything.
type client struct {
	name, topic   string
	subscriptions []*subscription
	arrivals      []arrival // in the order read
	outages       []*outage
}

// terms are what a subscription asks for.
type terms struct {
	targets
	branches set
	facets   set // of each of the branches; 0 takes them whole. It may have conditional filters too
}

func everywhere(branches ...int) terms {
	return terms{targets: targets{handles: allHandles}, branches: setOf(branches...)}
}

func (t terms) part() (p part) {
	for b := range t.branches.members() {
		p[b] = cmp.Or(t.facets, allFacets)
	}
	return p
}

func (t terms) filters() []string {
	if t.branches == allBranches && t.facets == 0 {
		return nil
	}
	return t.part().filters()
}

type subscription struct {
	id string
	terms
	synced bool
	create request
	delete request // zero until it is sent
}

type request struct {
	sent     time.Time
	replies  []reply       // a crash may repeat one
	answered chan struct{} // closed at the first reply
}

type reply struct {
	seen   time.Time
	reason string // empty when accepted
}

func (r request) accepted() bool { return len(r.replies) > 0 && r.replies[0].reason == "" }
func (r request) refused() bool  { return len(r.replies) > 0 && r.replies[0].reason != "" }

// outage is a time in which a client's topic may have been forbidden, missing or refusing.
type outage struct {
	from, to time.Time
	refusing bool
	// deletedAt is when the topic was surely gone, if it was deleted without being read to its end.
	deletedAt time.Time
	read      int // how many arrivals the client had by then
}

// recorder guards a history while the run writes it.
type recorder struct {
	mu sync.Mutex
	history
	requests map[string]*request // by ce_id
	received map[receipt]bool
}

type receipt struct {
	client *client
	event  int
}

func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// send gives an event its id and time.
func (r *recorder) send(e event) event {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.id, e.sent = len(r.events), time.Now()
	r.events = append(r.events, e)
	return e
}

func (r *recorder) arrive(c *client, a arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.arrivals = append(c.arrivals, a)
	r.received[receipt{c, a.event}] = true
}

func (r *recorder) hasReceived(c *client, event int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.received[receipt{c, event}]
}
