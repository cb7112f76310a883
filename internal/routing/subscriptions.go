// Package routing joins a replica's copies of the followed tables, and works out from them who gets what of a device:
// by its cm-handle, its region or its properties, and within each client's grant.
package routing

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// Subscriptions is a replica's copy of the followed tables, joined and compiled.
// goka's views write it, and any goroutine may read it.
type Subscriptions struct {
	registryCopy, routesCopy, schemasCopy, devicesCopy, clientsCopy follow.Copy

	schemas       schema.Table
	keys          path.ListKeys
	compiler      *match.Compiler
	compiled      atomic.Int64    // numbers the subscriptions and the grants
	deviceChanged func(id string) // may be nil
	nobody        joined
	streams       Streams

	mu         sync.RWMutex
	registry   map[string]*registered
	routes     map[string]routed
	revisions  revisions
	devices    devices
	selections selections
	// generation counts the changes of selections, each of which may concern any device.
	generation uint64
	parser     path.Parser // for compiling, which each device needs again in a new generation
	shared     map[string]*joined
	grants     grants
	// These have the live subscriptions by client: all of them by id, those to "*", and their sums.
	byClient   map[string]map[string]*registered
	everywhere map[string][]*registered
	usage      map[string]tenant.Usage
	synced     map[string]int64 // epochs, by cm-handle
}

type registered struct {
	Subscription
	stored []byte
	live   bool
	serial string
	// revision is what its entries name. hasRevisionRecord is as its row says.
	revision          int64
	hasRevisionRecord bool
	number            int // tells it from all others in this copy
	tidyAt            time.Time
	selections        selections
	options           subscription.Options
	excluded          edit.Operations
	sync              stream.Sync
	ended             stream.Reason
	modified          int64
	// asked has the numbers of its requests for snapshots by target, and askedIndex has those targets filed.
	asked      map[string]int64
	askedIndex selections
	// granted is set once its client is registered. isGrant is set if it is no subscription, but a grant.
	granted, isGrant bool
	size             Size
	everywhereScopes []int
	// These have one item for each list of filters. A job without a client has no scopes.
	filters [][]string
	scopes  []*match.Scope
	paths   []func() map[string][]path.Path
}

// NewSubscriptions makes empty tables.
func NewSubscriptions(keys path.ListKeys) *Subscriptions {
	s := &Subscriptions{
		keys: keys, compiler: match.NewCompiler(keys), synced: map[string]int64{}, devices: newDevices(), selections: selections{},
		registry: map[string]*registered{}, routes: map[string]routed{}, shared: map[string]*joined{},
		byClient: map[string]map[string]*registered{}, everywhere: map[string][]*registered{}, usage: map[string]tenant.Usage{},
		revisions: revisions{stored: map[string][]int64{}, filledIn: map[string][]string{}},
		grants:    grants{byClient: map[string]*grant{}, none: noGrant(), selections: selections{}},
	}
	s.registryCopy.Apply, s.routesCopy.Apply = follow.Decoded(s.setRegistration), s.setRoutes
	s.schemasCopy.Apply, s.devicesCopy.Apply = follow.Decoded(s.setSchema), follow.Decoded(s.setDevice)
	s.clientsCopy.Apply = follow.Decoded(s.setClient)
	s.streams.init(s)
	return s
}

// Tables lists the tables that every replica follows, and that the forwarder waits for.
func (s *Subscriptions) Tables(names topics.Names) follow.Tables {
	return follow.Tables{
		{Topic: names.RegistryTable(), Copy: &s.registryCopy},
		{Topic: names.RoutesTable(), Copy: &s.routesCopy},
		{Topic: names.SchemasTable(), Copy: &s.schemasCopy},
		{Topic: names.DevicesTable(), Copy: &s.devicesCopy},
		{Topic: names.ClientsTable(), Copy: &s.clientsCopy},
	}
}

func (s *Subscriptions) setRegistration(id string, row *tables.Registration, stored []byte) (err error) {
	var next *registered
	terms := []subscription.Terms{s.Registration(id).Terms}
	if row != nil {
		if next, err = s.register(id, *row, stored); err != nil {
			return fmt.Errorf("subscription %q: %w", id, err)
		}
		terms = append(terms, row.Terms)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replace(id, next, terms...)
	return nil
}

// replace swaps a subscription, and voids what was compiled for the targets of its old and new terms. s.mu is held.
func (s *Subscriptions) replace(id string, next *registered, terms ...subscription.Terms) {
	old := s.registry[id]
	s.count(old, -1)
	delete(s.registry, id)
	if next != nil {
		s.registry[id] = next
	}
	s.count(next, +1)
	s.fillIn(id)
	s.streams.replace(old, next)
	s.streams.subscriptionChanged(old, next)
	clear(s.shared)
	for _, predicate := range slices.Concat(terms...) {
		for _, target := range predicate.Targets {
			s.invalidate(target)
		}
	}
}

// count adds a subscription to the indexes, or with -1 takes it out.
func (s *Subscriptions) count(r *registered, by int) {
	if r == nil || !r.live {
		return
	}
	if r.Client != "" {
		s.countForClient(r, by)
	}
	if len(r.selections) > 0 {
		s.generation++
	}
	if by > 0 {
		s.selections.add(r.selections)
	} else {
		s.selections.remove(r)
	}
}

func (s *Subscriptions) countForClient(r *registered, by int) {
	client := r.Client
	if s.byClient[client] == nil {
		s.byClient[client] = map[string]*registered{}
	}
	s.byClient[client][r.ID], s.usage[client] = r, s.usage[client].Add(r.size.Usage, by)
	if r.Everywhere {
		if s.everywhere[client] = append(s.everywhere[client], r); by < 0 {
			s.everywhere[client] = slices.DeleteFunc(s.everywhere[client], func(other *registered) bool { return other == r })
		}
		if s.grants.byClient[client] != nil {
			s.grants.changes++
		}
	}
	if by < 0 {
		delete(s.byClient[client], r.ID)
	}
	if len(s.byClient[client]) == 0 {
		delete(s.byClient, client)
		delete(s.everywhere, client)
		delete(s.usage, client)
	}
}

func (s *Subscriptions) register(id string, row tables.Registration, stored []byte) (_ *registered, err error) {
	r := &registered{stored: stored, live: row.Live, serial: strconv.FormatInt(row.Serial, 10), tidyAt: row.TidyAt(), number: int(s.compiled.Add(1))}
	r.revision, r.hasRevisionRecord, r.granted = row.Revision(), row.HasRevisionRecord(), row.Granted
	r.options, r.excluded = row.Options, edit.OperationsOf(row.Options.ExcludedOperations...)
	r.sync, r.ended, r.modified = s.streams.Unserved(id, row.Sync), row.Ended, row.Modified
	if r.asked = r.sync.Snapshots.Numbers(); len(r.asked) > 0 {
		r.askedIndex = indexOf(r.sync.Snapshots.Targets)
	}
	if stopped := row.Live && row.Options.Stopped(time.Now()); stopped || !row.Live {
		r.ID, r.Created = id, row.Created
		if r.Client, _ = subscription.ClientOf(id); stopped {
			r = r.stopped()
		}
		return r, nil
	}
	r.Subscription = Subscription{ID: id, Created: row.Created, Job: row.Job}
	filters, targets := row.Terms.Scopes()
	r.size = sizeOf(filters, targets)
	r.TargetCount, r.FilterCount = r.size.Targets, r.size.Filters
	r.EveryPath = slices.ContainsFunc(filters, func(list []string) bool { return len(list) == 0 })
	if !row.Job.Clientless() {
		if r.Client, err = subscription.ClientOf(id); err != nil {
			return nil, err
		}
	}
	r.filters = filters
	r.everywhereScopes, r.Everywhere = targets[subscription.AnyTarget]
	if err := r.compile(s.compiler); err != nil {
		return nil, err
	}
	r.selections = selectionsOf(r, targets)
	return r, nil
}

// row decodes the row again, because few subscriptions ever need their targets as text.
func (r *registered) row() tables.Registration {
	row, _ := versioned.Unmarshal[tables.Registration](r.stored) // It was decoded when it came.
	return row
}

// compile makes a scope of each list of filters.
func (r *registered) compile(compiler *match.Compiler) error {
	for _, list := range r.filters {
		r.paths = append(r.paths, sync.OnceValue(func() map[string][]path.Path { return pathsByFirstName(list, r.Job != nil) }))
		if r.Client == "" {
			continue
		}
		scope, err := compiler.ScopeWithout(list, r.excluded)
		if err != nil {
			return err
		}
		r.scopes = append(r.scopes, scope)
	}
	return nil
}
