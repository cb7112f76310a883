package fdn

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Selector is a path in the network that picks devices: a region, or a data job's selector.
type Selector path.Path

// ParseSelectors reads a target, and returns one selector for each side of its "|". It returns none for a plain id.
// Of a path that leaves the grammar, it returns the leading steps if partly is set.
func ParseSelectors(target string, partly bool) []Selector {
	if !partly && !IsPath(target) {
		return nil
	}
	paths, err := path.ParseFilter(withSlashes(target))
	if err != nil || slices.ContainsFunc(paths, path.Path.HasCondition) {
		// An alternate id may have characters that a filter must encode.
		steps, err := new(path.Parser).Parse(target)
		if len(steps) == 0 || err != nil && !partly {
			return nil
		}
		paths = []path.Path{steps}
	}
	var selectors []Selector
	for _, steps := range paths {
		if len(steps) > 0 || partly {
			selectors = append(selectors, Selector(steps))
		}
	}
	return selectors
}

// Region is the leading steps that each name one node. Every device that the selector picks is on, above or below it.
func (s Selector) Region() FDN {
	n := slices.IndexFunc(s, func(step path.Step) bool {
		return step.AnyDepth || len(step.Keys) == 0 || slices.ContainsFunc(step.Keys, func(key path.Key) bool { return key.Any })
	})
	if n < 0 {
		return FDN(s)
	}
	return FDN(s[:n])
}

// Covers reports whether a device is at or below the selector.
func (s Selector) Covers(device FDN) bool {
	rests := device.Rest(path.Path(s))
	return len(rests) == 1 && len(rests[0]) == 0
}

// Reaches reports whether the selector covers a device, or goes on inside it.
func (s Selector) Reaches(device FDN) bool { return len(device.Rest(path.Path(s))) > 0 }
