package cache

import (
	"maps"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// These stand in for the sole root of a tree that has none. No key starts like them.
const (
	noRoot       = "\x00none"
	severalRoots = "\x00several" // A journal counts as one.
)

// roots remembers what each tree has below its progress row, so that tidying needn't read every tree from disk each time.
type roots struct {
	// sole has each tree's only root, by the tree's key. It is nil until it is first needed.
	sole map[string]string
	// changed has the keys of the trees to look at again.
	changed map[string]bool
}

// note takes the key of a row that is written or dropped. A write within a tree's only root changes nothing.
func (r *roots) note(key string, dropped bool) {
	treeKey, rest := cutTree(key)
	if r.changed == nil || r.changed[treeKey] {
		return
	}
	if root, known := r.sole[treeKey]; !known || dropped || rest != "" && !strings.HasPrefix(key, root) {
		r.changed[strings.Clone(treeKey)] = true
	}
}

// soleRoots gives each tree's only root. One goroutine at a time may call it.
func (c *Store) soleRoots() map[Tree]string {
	c.mu.Lock()
	changed, first := c.roots.changed, c.roots.sole == nil
	c.roots.changed = map[string]bool{}
	// Until these trees have been looked at, any of their rows must count as a change.
	maps.DeleteFunc(c.roots.sole, func(key, _ string) bool { return changed[key] })
	c.mu.Unlock()

	found := map[string]string{}
	err := c.View(func(rows tree.Rows) error {
		if first {
			changed = map[string]bool{}
			for _, cached := range Trees(rows) {
				changed[cached.key()] = true
			}
		}
		for key := range changed {
			if _, row := rows.Seek(key, key); row != nil {
				found[key] = soleRoot(rows, key)
			}
		}
		return nil
	})
	if err != nil { // The replica reports files that fail.
		return nil
	}

	c.mu.Lock()
	if first {
		c.roots.sole = found
	} else {
		maps.Copy(c.roots.sole, found)
	}
	c.mu.Unlock()
	all := make(map[Tree]string, len(c.roots.sole))
	for key, root := range c.roots.sole {
		if cached, ok := TreeOf(key); ok {
			all[cached] = root
		}
	}
	return all
}

func soleRoot(rows tree.Rows, treeKey string) string {
	root := noRoot
	for key := range tree.Children(rows, treeKey) {
		if root != noRoot {
			return severalRoots
		}
		root = key
	}
	return root
}
