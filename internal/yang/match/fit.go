package match

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// fit holds what has been worked out for one trie under one schema. It is filled as events need it, and all
// goroutines share it. It never points to the Schema itself, so it can be dropped when that is freed.
type fit struct {
	root *schema.Node
	// groups has a chain for each key group, with one link for each list that the group has met.
	groups []atomic.Pointer[keyGroup]

	mu      sync.RWMutex
	hearers map[visit][]int32

	knownOnce sync.Once
	known     map[*node]bool // the ends of the filters that the schema has
}

func newFit(tr *trie, s *schema.Schema) *fit {
	return &fit{root: s.Root, groups: make([]atomic.Pointer[keyGroup], tr.groups)}
}

// group returns a key group with the key names and spellings of one list.
func (f *fit) group(written *keyGroup, list *schema.Node) *keyGroup {
	for chain := &f.groups[written.id]; ; {
		first := chain.Load()
		for g := first; g != nil; g = g.next {
			if g.list == list {
				return g
			}
		}
		g := written.fittedTo(list)
		if g.next = first; chain.CompareAndSwap(first, g) {
			return g
		}
	}
}

func (g *keyGroup) fittedTo(list *schema.Node) *keyGroup {
	fitted := &keyGroup{list: list, listKeys: list.Keys, any: g.any, entries: g.entries}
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
		fitted.entries = orderedMap[entry]{}
		for _, written := range g.entries.items {
			if e := fitted.entries.add(spell(written.value.node)); e.node == nil {
				e.node = written.value.node
			} else {
				e.synonym = &entry{written.value.node, e.synonym}
			}
		}
	}
	fitted.names = path.KeyNames(keys)
	return fitted
}

// fits holds the fits of one trie. A replica has only a handful of schemas.
type fits struct {
	all atomic.Pointer[[]*fit] // replaced under Compiler.fitting, never changed
}

func (fs *fits) list() []*fit {
	if all := fs.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (fs *fits) of(root *schema.Node) *fit {
	for _, f := range fs.list() {
		if f.root == root {
			return f
		}
	}
	return nil
}

func (fs *fits) drop(root *schema.Node) {
	if fs.of(root) != nil {
		rest := slices.DeleteFunc(slices.Clone(fs.list()), func(f *fit) bool { return f.root == root })
		fs.all.Store(&rest)
	}
}

// fit returns the fit of one of the compiler's tries, or nil without a schema.
func (c *Compiler) fit(tr *trie, s *schema.Schema) *fit {
	if s == nil {
		return nil
	}
	if f := tr.fits.of(s.Root); f != nil {
		return f
	}
	c.fitting.Lock()
	defer c.fitting.Unlock()
	if !c.schemas[s.Root] {
		c.schemas[s.Root] = true
		runtime.AddCleanup(s, c.dropFits, s.Root)
	}
	if tr.fits.of(s.Root) == nil {
		all := append(slices.Clone(tr.fits.list()), newFit(tr, s))
		tr.fits.all.Store(&all)
	}
	return tr.fits.of(s.Root)
}

// dropFits forgets a schema that has been freed.
func (c *Compiler) dropFits(root *schema.Node) {
	c.fitting.Lock()
	defer c.fitting.Unlock()
	delete(c.schemas, root)
	c.freed.Add(1)
	c.scopes.each(func(s *Scope) { s.trie.fits.drop(root) })
	c.largeRoutes.each(func(r *largeRoute) {
		if merged := r.merged.Load(); merged != nil {
			merged.fits.drop(root)
		}
	})
}
