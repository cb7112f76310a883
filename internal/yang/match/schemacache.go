package match

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// schemaCache holds what has been worked out for one trie under one schema. It is filled as events need it, and all
// goroutines share it. It never points to the Schema itself, so it can be dropped when that is freed.
type schemaCache struct {
	root *schema.Node
	// groups has a chain for each key group, with one link for each list that the group has met.
	groups []atomic.Pointer[keyGroup]

	mu      sync.RWMutex
	hearers map[visit][]int32

	knownOnce sync.Once
	known     map[*node]bool // the ends of the filters that the schema has
}

func newSchemaCache(tr *trie, s *schema.Schema) *schemaCache {
	return &schemaCache{root: s.Root, groups: make([]atomic.Pointer[keyGroup], tr.groups)}
}

// group returns a key group with the key names and spellings of one list.
func (sc *schemaCache) group(written *keyGroup, list *schema.Node) *keyGroup {
	for chain := &sc.groups[written.id]; ; {
		first := chain.Load()
		for g := first; g != nil; g = g.next {
			if g.list == list {
				return g
			}
		}
		g := written.forList(list)
		if g.next = first; chain.CompareAndSwap(first, g) {
			return g
		}
	}
}

func (g *keyGroup) forList(list *schema.Node) *keyGroup {
	own := &keyGroup{list: list, listKeys: list.Keys, any: g.any, entries: g.entries}
	keys := make([]path.Key, len(g.names))
	spell := func(n *node) string {
		copy(keys, n.keyedStep.Keys)
		for i := 0; g.positional && i < len(keys); i++ {
			keys[i].Name = "" // The schema's names win over those of --list-keys.
		}
		canonicalize(keys, list, list.Keys)
		return entryKey(keys)
	}
	// Most filters spell their keys canonically, and then the entries are shared.
	if slices.ContainsFunc(g.entries.items, func(e item[entry]) bool { return spell(e.value.node) != e.key }) {
		own.entries = orderedMap[entry]{}
		for _, written := range g.entries.items {
			if e := own.entries.add(spell(written.value.node)); e.node == nil {
				e.node = written.value.node
			} else {
				e.synonym = &entry{written.value.node, e.synonym}
			}
		}
	}
	own.names = path.KeyNames(keys)
	return own
}

// schemaCaches holds those of one trie. A replica has only a handful of schemas.
type schemaCaches struct {
	all atomic.Pointer[[]*schemaCache] // replaced under Compiler.cachesMu, never changed
}

func (cs *schemaCaches) list() []*schemaCache {
	if all := cs.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (cs *schemaCaches) of(root *schema.Node) *schemaCache {
	for _, sc := range cs.list() {
		if sc.root == root {
			return sc
		}
	}
	return nil
}

func (cs *schemaCaches) drop(root *schema.Node) {
	if cs.of(root) != nil {
		rest := slices.DeleteFunc(slices.Clone(cs.list()), func(sc *schemaCache) bool { return sc.root == root })
		cs.all.Store(&rest)
	}
}

// cacheOf returns the cache of one of the compiler's tries, or nil without a schema.
func (c *Compiler) cacheOf(tr *trie, s *schema.Schema) *schemaCache {
	if s == nil {
		return nil
	}
	if sc := tr.caches.of(s.Root); sc != nil {
		return sc
	}
	c.cachesMu.Lock()
	defer c.cachesMu.Unlock()
	if !c.schemas[s.Root] {
		c.schemas[s.Root] = true
		runtime.AddCleanup(s, c.dropCaches, s.Root)
	}
	if tr.caches.of(s.Root) == nil {
		all := append(slices.Clone(tr.caches.list()), newSchemaCache(tr, s))
		tr.caches.all.Store(&all)
	}
	return tr.caches.of(s.Root)
}

// dropCaches forgets a schema that has been freed.
func (c *Compiler) dropCaches(root *schema.Node) {
	c.cachesMu.Lock()
	defer c.cachesMu.Unlock()
	delete(c.schemas, root)
	c.freed.Add(1)
	c.scopes.each(func(s *Scope) { s.trie.caches.drop(root) })
	c.largeRoutes.each(func(r *largeRoute) {
		if merged := r.merged.Load(); merged != nil {
			merged.caches.drop(root)
		}
	})
}
