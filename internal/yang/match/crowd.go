package match

import (
	"cmp"
	"runtime"
	"slices"
	"sync/atomic"
	"unique"
)

// crowd is the members of a large route, shared by all routes that have just these.
//
// It starts by asking each scope in turn, and merges them into one index once that has cost as much as
// merging will. So a route that is soon replaced, or seldom used, never pays for an index.
type crowd struct {
	members []unique.Handle[member] // by client
	byScope []int32                 // the members' positions, grouped by scope
	starts  []int32                 // where each scope's group starts, and then where the last ends
	filters int64

	walks  atomic.Int64 // of single scopes, since the last attempt to merge
	merged atomic.Pointer[index]
}

const (
	// walksPerFilter is what indexing a filter costs, in walks of one scope for one event.
	walksPerFilter = 10
	// Merged indexes stop being built when they hold budgetPerScope filters for each of a crowd's scopes,
	// counting at most budgetScopes. That bounds their memory, and keeps room for the crowds that gain most.
	budgetPerScope = 2048
	budgetScopes   = 256
)

func newCrowd(members []unique.Handle[member]) *crowd {
	c := &crowd{members: members, byScope: make([]int32, len(members))}
	for i := range c.byScope {
		c.byScope[i] = int32(i)
	}
	slices.SortFunc(c.byScope, func(a, b int32) int {
		return cmp.Compare(members[a].Value().scope.id, members[b].Value().scope.id)
	})
	var last *Scope
	for i, position := range c.byScope {
		if scope := members[position].Value().scope; scope != last {
			c.starts, last = append(c.starts, int32(i)), scope
			c.filters += int64(len(scope.filters)) + 1
		}
	}
	c.starts = append(c.starts, int32(len(members)))
	return c
}

func (c *crowd) scopeCount() int32 { return int32(len(c.starts) - 1) }

// holders returns the positions of the members that have scope number i.
func (c *crowd) holders(i int32) []int32 { return c.byScope[c.starts[i]:c.starts[i+1]] }

func (c *crowd) scope(i int32) *Scope { return c.members[c.holders(i)[0]].Value().scope }

// index returns the merged index, whose owners are the scopes' numbers, or nil if there is none yet.
// One caller builds it, while the others go on without.
func (c *crowd) index(compiler *Compiler) *index {
	scopes := int64(c.scopeCount())
	if scopes == 1 {
		return &c.scope(0).index
	}
	if ix := c.merged.Load(); ix != nil {
		return ix
	}
	due := c.filters * walksPerFilter
	if walks := c.walks.Add(scopes); walks < due || walks-scopes >= due {
		return nil
	}
	if compiler.merged.Load() >= min(scopes, budgetScopes)*budgetPerScope {
		c.walks.Store(0)
		return nil
	}
	compiler.merged.Add(c.filters)
	runtime.AddCleanup(c, func(filters int64) { compiler.merged.Add(-filters) }, c.filters)
	ix := new(index)
	for i := range c.scopeCount() {
		_ = ix.add(c.scope(i).filters, compiler.keys) // they parsed when the scope was made
	}
	c.merged.Store(ix)
	return ix
}
