package modules

import (
	"slices"
	"strings"
)

// reference is a statement that names another, as a "uses" names a grouping.
type reference struct{ by, to *statement }

// cycleChecker refuses references that form a cycle or lead too far, so that later steps may follow them freely.
type cycleChecker struct {
	referencesOf func(*statement) []reference
	trail        []*statement
	// lengths has the longest chain from each statement that has been checked.
	lengths map[*statement]int
}

func newCycleChecker(referencesOf func(*statement) []reference) *cycleChecker {
	return &cycleChecker{referencesOf: referencesOf, lengths: map[*statement]int{}}
}

func (c *cycleChecker) check(s *statement) error {
	if len(c.trail)+max(1, c.lengths[s]) > maxDepth {
		return s.errorf("%s is in a chain of references that is longer than the limit of %d", s, maxDepth)
	}
	if c.lengths[s] > 0 {
		return nil
	}
	c.trail = append(c.trail, s)
	longest := 0
	for _, r := range c.referencesOf(s) {
		if i := slices.Index(c.trail, r.to); i >= 0 {
			var names []string
			for _, member := range c.trail[i:] {
				names = append(names, member.argument)
			}
			return r.by.errorf("%s closes a cycle: %s -> %s", r.by, strings.Join(names, " -> "), r.to.argument)
		}
		if err := c.check(r.to); err != nil {
			return err
		}
		longest = max(longest, c.lengths[r.to])
	}
	c.trail, c.lengths[s] = c.trail[:len(c.trail)-1], longest+1
	return nil
}
