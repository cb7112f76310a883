// Package match decides which clients get which parts of an event, and cuts their copies.
//
// A Compiler turns a list of filters into a Scope, and one cm-handle's subscribers into a Route.
// Both are immutable, shared wherever they are equal, and freed by the garbage collector.
//
// A Matcher works in three stages. It runs each edit's target, and if need be its value, through the indexes of
// the route's scopes, which gives findings (walk.go). It joins the findings of each client, and turns them into the
// spans of the event that the client must not see (selection.go, cut.go). It writes one copy for each distinct
// list of spans (matcher.go).
package match

import (
	"cmp"
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unique"
	"weak"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Compiler makes scopes and routes. It is safe for concurrent use.
type Compiler struct {
	keys   path.ListKeys
	seed   maphash.Seed
	scopes weakCache[Scope]
	crowds weakCache[crowd]
	lastID atomic.Uint64
	merged atomic.Int64 // the filters in all crowds' merged indexes
}

// NewCompiler returns a compiler whose routes name positional keys by keys.
func NewCompiler(keys path.ListKeys) *Compiler {
	return &Compiler{keys: keys, seed: maphash.MakeSeed()}
}

// Scope is a compiled list of filters.
type Scope struct {
	index   index
	id      uint64
	filters []string // sorted and distinct
}

// Scope compiles filters. No filters is every path. Lists of the same filters share one Scope.
func (c *Compiler) Scope(filters []string) (*Scope, error) {
	filters = slices.Compact(slices.Sorted(slices.Values(filters)))
	hash := hashAll(c.seed, filters)
	same := func(s *Scope) bool { return slices.Equal(s.filters, filters) }
	if scope := c.scopes.get(hash); scope != nil && same(scope) {
		return scope, nil
	}
	scope := &Scope{id: c.lastID.Add(1), filters: filters}
	if err := scope.index.add(filters, c.keys); err != nil {
		return nil, err
	}
	return c.scopes.share(hash, scope, same), nil
}

// Entry says that a client's subscription has that scope on a cm-handle.
type Entry struct {
	Client, Subscription string
	Scope                *Scope
}

// member is what matching needs of an Entry. It is interned, so that a route spends one word on it.
type member struct {
	client string
	scope  *Scope
}

// Route is the subscribers of one cm-handle.
type Route struct {
	compiler *Compiler
	members  []unique.Handle[member] // by client; nil if there is a crowd
	crowd    *crowd
}

// fewMembers is up to how many members a route just asks each one's scope. That needs no index of its own,
// which half a million different routes could not afford.
const fewMembers = 32

// Route compiles one cm-handle's subscribers, or returns nil for none. It doesn't keep entries.
func (c *Compiler) Route(entries []Entry) *Route {
	if len(entries) == 0 {
		return nil
	}
	members := make([]unique.Handle[member], len(entries))
	for i, entry := range entries {
		members[i] = unique.Make(member{entry.Client, entry.Scope})
	}
	slices.SortFunc(members, func(a, b unique.Handle[member]) int {
		if order := strings.Compare(a.Value().client, b.Value().client); order != 0 {
			return order
		}
		return cmp.Compare(a.Value().scope.id, b.Value().scope.id)
	})
	if members = slices.Compact(members); len(members) <= fewMembers {
		return &Route{compiler: c, members: members}
	}
	hash := hashAll(c.seed, members)
	same := func(other *crowd) bool { return slices.Equal(other.members, members) }
	shared := c.crowds.get(hash)
	if shared == nil || !same(shared) {
		shared = c.crowds.share(hash, newCrowd(members), same)
	}
	return &Route{compiler: c, crowd: shared}
}

func hashAll[T comparable](seed maphash.Seed, items []T) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, item := range items {
		maphash.WriteComparable(&h, item)
	}
	return h.Sum64()
}

// weakCache finds values by hash for as long as something else uses them.
type weakCache[V any] struct {
	mu     sync.Mutex
	byHash map[uint64]weak.Pointer[V]
}

func (w *weakCache[V]) get(hash uint64) *V {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byHash[hash].Value()
}

// share stores value and returns it, unless the same was stored meanwhile.
func (w *weakCache[V]) share(hash uint64, value *V, same func(*V) bool) *V {
	w.mu.Lock()
	defer w.mu.Unlock()
	if other := w.byHash[hash].Value(); other != nil && same(other) {
		return other
	}
	if w.byHash == nil {
		w.byHash = map[uint64]weak.Pointer[V]{}
	}
	w.byHash[hash] = weak.Make(value)
	runtime.AddCleanup(value, w.forget, hash)
	return value
}

func (w *weakCache[V]) forget(hash uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHash[hash].Value() == nil {
		delete(w.byHash, hash)
	}
}
