// Package tables holds each table's rows, the changes to them, and a replica's joined copy of them.
package tables

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Subscriptions is a replica's copy of the followed tables, joined and compiled.
// goka's views write it, and any goroutine may read it.
type Subscriptions struct {
	registryCopy, routesCopy, schemasCopy *follow.Copy
	schemas                               schema.Table
	keys                                  path.ListKeys
	compiler                              *match.Compiler

	mu       sync.RWMutex
	registry map[string]*registered
	routes   map[string]routed
	// compiled has compiled rows by their stored form, as many cm-handles have the same subscribers.
	compiled map[string]routed
	clients  map[string]int   // live subscriptions, by client
	synced   map[string]int64 // epochs, by cm-handle
}

type registered struct {
	Subscription
	stored  []byte
	live    bool
	serial  string
	filters [][]string
	scopes  []*match.Scope
	tidyAt  time.Time
}

// routed is compiled when an event first needs it, not once for each version that a cold start reads.
type routed struct {
	stored   []byte
	route    *match.Route
	compiled bool
}

// NewSubscriptions makes empty tables.
func NewSubscriptions(keys path.ListKeys) *Subscriptions {
	s := &Subscriptions{
		keys: keys, compiler: match.NewCompiler(keys), synced: map[string]int64{},
		registry: map[string]*registered{}, routes: map[string]routed{}, compiled: map[string]routed{}, clients: map[string]int{},
	}
	s.registryCopy, s.routesCopy = follow.NewCopy(registryRows{s}, 1), follow.NewCopy(routesRows{s}, 1)
	s.schemasCopy = follow.NewCopy(&s.schemas, 1)
	return s
}

// Tables lists the tables that every replica follows, and that the forwarder waits for.
func (s *Subscriptions) Tables(names topics.Names) follow.Tables {
	return follow.Tables{
		{Topic: names.RegistryTable(), Copy: s.registryCopy},
		{Topic: names.RoutesTable(), Copy: s.routesCopy},
		{Topic: names.SchemasTable(), Copy: s.schemasCopy},
	}
}

// Device is what matching needs to know of a cm-handle.
func (s *Subscriptions) Device(handle []byte) match.Device {
	return match.Device{Named: s.Route(handle), Any: s.Route([]byte(subscription.AnyTarget)), Schema: s.Model(handle).Schema}
}

// Route is a cm-handle's subscribers, or nil. Those to every cm-handle are under subscription.AnyTarget.
func (s *Subscriptions) Route(handle []byte) *match.Route {
	s.mu.RLock()
	row := s.routes[string(handle)]
	s.mu.RUnlock()
	if row.stored == nil || row.compiled {
		return row.route
	}
	return s.compileRow(string(handle))
}

func (s *Subscriptions) compileRow(handle string) *match.Route {
	const remembered = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.routes[handle].stored
	if stored == nil {
		return nil
	}
	row, known := s.compiled[string(stored)]
	if !known {
		var entries []match.Entry
		s.join(stored, func(r *registered, scope int) {
			entries = append(entries, match.Entry{Client: r.Client, Subscription: r.ID, Scope: r.scopes[scope]})
		})
		if row = (routed{stored, s.compiler.Route(entries), true}); len(s.compiled) < remembered {
			s.compiled[jsontree.View(stored)] = row
		}
	}
	s.routes[handle] = row
	return row.route
}

// join visits each scope in a row whose subscription is live in the registry.
func (s *Subscriptions) join(stored []byte, visit func(r *registered, scope int)) {
	routes, _ := versioned.Unmarshal[Routes](stored) // junk routes nothing
	for _, route := range routes {
		id, serial, scopes := parseRoute(route)
		r := s.registry[id]
		if r == nil || !r.live || r.serial != serial {
			continue
		}
		for digits := range strings.SplitSeq(scopes, ",") {
			if scope, err := strconv.Atoi(digits); err == nil && scope >= 0 && scope < len(r.scopes) {
				visit(r, scope)
			}
		}
	}
}

type routesRows struct{ *Subscriptions }

func (s routesRows) Get(handle string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.routes[handle].stored
}

func (s routesRows) Set(handle string, value []byte) error {
	err := versioned.CheckAs[Routes](value)
	if errors.Is(err, versioned.ErrLaterFormat) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.routes[handle] = routed{stored: value}
	} else {
		delete(s.routes, handle)
	}
	if epoch := storedEpoch(value); epoch != 0 {
		s.synced[handle] = epoch
	} else {
		delete(s.synced, handle)
	}
	return nil
}

type registryRows struct{ *Subscriptions }

func (s registryRows) Get(id string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.registry[id]; r != nil {
		return r.stored
	}
	return nil
}

func (s registryRows) Set(id string, value []byte) error {
	before, _ := s.Terms(id)
	row, err := versioned.Unmarshal[Registration](value)
	if errors.Is(err, versioned.ErrLaterFormat) {
		return err
	}
	var next *registered
	if err == nil {
		if next, err = s.compile(id, row, value); err != nil {
			return fmt.Errorf("subscription %q: %w", id, err)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.registry[id]; old != nil && old.live {
		if s.clients[old.Client]--; s.clients[old.Client] == 0 {
			delete(s.clients, old.Client)
		}
	}
	delete(s.registry, id)
	if next != nil {
		s.registry[id] = next
		if next.live {
			s.clients[next.Client]++
		}
	}
	clear(s.compiled)
	for _, predicate := range append(before, row.Terms...) {
		for _, target := range predicate.Targets {
			if routes := s.routes[target]; routes.compiled {
				s.routes[target] = routed{stored: routes.stored}
			}
		}
	}
	return nil
}

func (s registryRows) compile(id string, row Registration, stored []byte) (*registered, error) {
	r := &registered{stored: stored, live: row.Live, serial: strconv.FormatInt(row.Serial, 10), tidyAt: row.tidyAt()}
	if !row.Live {
		return r, nil
	}
	client, err := subscription.ClientOf(id)
	if err != nil {
		return nil, err
	}
	filters, targets := row.Terms.Scopes()
	r.Subscription, r.filters = Subscription{ID: id, Client: client, Created: row.Created, TargetCount: len(targets)}, filters
	_, r.Everywhere = targets[subscription.AnyTarget]
	for _, list := range filters {
		scope, err := s.compiler.Scope(list)
		if err != nil {
			return nil, err
		}
		r.EveryPath = r.EveryPath || len(list) == 0
		r.scopes, r.FilterCount = append(r.scopes, scope), r.FilterCount+len(list)
	}
	return r, nil
}
