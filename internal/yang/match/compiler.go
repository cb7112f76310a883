package match

import (
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Compiler makes scopes and routes. It is safe for concurrent use.
type Compiler struct {
	keys        path.ListKeys
	seed        maphash.Seed
	scopes      weakCache[Scope]
	largeRoutes weakCache[largeRoute]
	lastID      atomic.Uint64
	// merged counts the filters in all merged tries, to hold them to a budget.
	merged atomic.Int64

	cachesMu sync.Mutex
	schemas  map[*schema.Node]bool // the roots of the schemas that tries have caches for
	freed    atomic.Uint64         // counts the schemas whose caches were dropped
}

// NewCompiler returns a compiler whose routes use keys for the lists that no schema describes.
func NewCompiler(keys path.ListKeys) *Compiler {
	return &Compiler{keys: keys, seed: maphash.MakeSeed(), schemas: map[*schema.Node]bool{}}
}

// Scope is a compiled list of filters.
type Scope struct {
	trie     trie
	id       uint64
	filters  []string // sorted and distinct
	excluded edit.Operations
}

// Scope compiles filters. An empty list stands for every path. Lists of the same filters share one Scope.
func (c *Compiler) Scope(filters []string) (*Scope, error) { return c.ScopeWithout(filters, 0) }

// ScopeWithout is Scope for a subscription that excludes some operations.
func (c *Compiler) ScopeWithout(filters []string, excluded edit.Operations) (*Scope, error) {
	filters = slices.Compact(slices.Sorted(slices.Values(filters)))
	hash := hashAll(c.seed, filters) + uint64(excluded)
	same := func(s *Scope) bool { return s.excluded == excluded && slices.Equal(s.filters, filters) }
	if scope := c.scopes.get(hash); scope != nil && same(scope) {
		return scope, nil
	}
	scope := &Scope{id: c.lastID.Add(1), filters: filters, excluded: excluded}
	if err := scope.trie.add(filters, c.keys); err != nil {
		return nil, err
	}
	return c.scopes.share(hash, scope, same), nil
}

func hashAll[T comparable](seed maphash.Seed, items []T) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, item := range items {
		maphash.WriteComparable(&h, item)
	}
	return h.Sum64()
}

// weakCache finds values by their hash. It holds them weakly, so a value goes when nothing else uses it.
type weakCache[V any] struct {
	mu     sync.Mutex
	byHash map[uint64]weak.Pointer[V]
}

func (w *weakCache[V]) get(hash uint64) *V {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byHash[hash].Value()
}

// share stores value and returns it. If another goroutine has stored an equal value meanwhile, it returns that one.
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

func (w *weakCache[V]) each(visit func(*V)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pointer := range w.byHash {
		if value := pointer.Value(); value != nil {
			visit(value)
		}
	}
}

func (w *weakCache[V]) forget(hash uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHash[hash].Value() == nil {
		delete(w.byHash, hash)
	}
}
