// Package fdn compares paths with a device's alternate id, which is the device's own path in the network.
//
// A device's events have targets that start at the device, or that repeat some last steps of its alternate id. Those
// last steps are called a tail here. An edit's place in the network is the alternate id and then the target, with the
// tail written once.
package fdn

import (
	"iter"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// FDN is an alternate id as steps. It is nil for an id that is no path.
type FDN path.Path

// Parse reads an alternate id in any path spelling, or as 3GPP's "SubNetwork=A,ManagedElement=1".
func Parse(alternateID string) FDN { return ParseWith(new(path.Parser), alternateID) }

// ParseWith is Parse in a parser's memory.
func ParseWith(parser *path.Parser, alternateID string) FDN {
	if !IsPath(alternateID) {
		return nil
	}
	steps, err := parser.Parse(withSlashes(alternateID))
	if err != nil || len(steps) == 0 {
		return nil
	}
	return FDN(steps)
}

// IsPath tells a path from a plain id, such as "ch-1", which would otherwise read as a path of one step.
func IsPath(text string) bool {
	return !strings.HasPrefix(text, "@") && (strings.HasPrefix(text, "/") || strings.Contains(text, "="))
}

// withSlashes respells a 3GPP distinguished name. In any other path, a comma separates the keys of one step.
func withSlashes(text string) string {
	if strings.ContainsAny(text, "/[") || !strings.Contains(text, ",") {
		return text
	}
	steps := strings.Split(text, ",")
	for i, step := range steps {
		if steps[i] = strings.TrimSpace(step); !strings.Contains(step, "=") {
			return text
		}
	}
	return strings.Join(steps, "/")
}

// Respell gives a target that starts as a 3GPP distinguished name with slashes for those commas.
func Respell(target string) string {
	name, rest, hasMore := strings.Cut(strings.TrimLeft(target, "/"), "/")
	if !hasMore {
		return withSlashes(name)
	}
	return withSlashes(name) + "/" + rest
}

// String is the one spelling by which alternate ids are looked up. It has no modules and no names of keys.
func (f FDN) String() string {
	var text strings.Builder
	text.Grow(24 * len(f))
	for _, step := range f {
		text.WriteByte('/')
		text.WriteString(step.Name)
		path.WritePositional(&text, step.Keys)
	}
	return text.String()
}

// Spelled reports whether a text is surely as String would spell it. It is much quicker than parsing.
func Spelled(text string) bool {
	inValue := false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '/' && (i == 0 || inValue):
			inValue = false
		case c == '=' && i > 0 && !inValue:
			inValue = true
		case i == 0, c != '-' && c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z'):
			return false
		}
	}
	return inValue
}

// Prefixes yields the regions that an FDN lies in, from its String: the whole network as "", and at last the FDN itself.
func Prefixes(spelled string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(spelled) {
			if spelled[i] == '/' && !yield(spelled[:i]) {
				return
			}
		}
		yield(spelled)
	}
}

// Rest returns what is left of a filter below the FDN. A "//" can leave several paths. One empty path means that the
// filter ends within the FDN, and so takes all of the device.
func (f FDN) Rest(filter path.Path) []path.Path {
	at := []int{0}
	for i := range f {
		var next []int
		for _, n := range at {
			if n == len(filter) {
				return []path.Path{{}}
			}
			if filter[n].AnyDepth {
				next = append(next, n)
			}
			if takes(&filter[n], &f[i]) {
				next = append(next, n+1)
			}
		}
		if at = slices.Compact(next); len(at) == 0 {
			return nil
		}
	}
	if at[len(at)-1] == len(filter) {
		return []path.Path{{}}
	}
	rests := make([]path.Path, len(at))
	for i, n := range at {
		rests[i] = filter[n:]
	}
	return rests
}

// Conditional returns the filters for a path that has a condition on one of the FDN's own steps, where Rest gives up.
// They are for a device whose data starts with that step, or above it.
func (f FDN) Conditional(filter path.Path) (filters []string) {
	for i := 1; i < len(f) && filter.HasCondition(); i++ {
		for _, rest := range f[:i].Rest(filter) {
			if len(rest) > 0 && !rest[0].AnyDepth && rest[0].Name == f[i].Name && rest[:min(len(rest), len(f)-i)].HasCondition() {
				filters = append(filters, rest.String())
			}
		}
	}
	return filters
}

// takes reports whether a filter's step takes a step of an FDN. Only the device's data can meet a condition.
func takes(filter, step *path.Step) bool {
	if filter.Name != path.AnyName && filter.Name != step.Name || filter.Condition != nil {
		return false
	}
	return len(filter.Keys) == 0 || slices.EqualFunc(filter.Keys, step.Keys, func(want, key path.Key) bool {
		return want.Any || want.Value == key.Value
	})
}

// Targets says which targets a device's filters must be right for.
type Targets uint8

const (
	// PlainTargets pass Plain. Their filters have no keys in the tails, so many devices get the same ones.
	PlainTargets Targets = iota
	// AnyTargets need the device's own keys.
	AnyTargets
	// RepeatingTargets all pass Repeats, so none starts at the device.
	RepeatingTargets
)

// Filters turns what Rest has left into ordinary filters for the device: one for each tail that a target may repeat.
func (f FDN) Filters(rest path.Path, targets Targets) (filters []string) {
	if len(rest) == 0 || rest[0].AnyDepth {
		return []string{rest.String()}
	}
	if targets != RepeatingTargets {
		filters = []string{rest.String()}
	}
	steps := slices.Concat(path.Path(f), rest)
	for i := range f {
		if steps[i].Module = ""; targets == PlainTargets {
			steps[i].Keys = nil
		}
	}
	for i := range f {
		filters = append(filters, steps[i:].String())
	}
	return filters
}

// Plain reports whether a target needs no keys in the tails: wherever it has a tail's names, it has all of that tail
// with the FDN's own keys.
func (f FDN) Plain(target path.Path) bool {
	for i := range f {
		tail, shared := f[i:], 0
		for shared < min(len(tail), len(target)) && tail[shared].Name == target[shared].Name {
			shared++
		}
		if shared < len(tail) && shared < len(target) {
			continue
		}
		for n := range tail {
			if n == len(target) || !takes(&tail[n], &target[n]) {
				return false
			}
		}
	}
	return true
}

// Repeats reports whether a target starts with a tail.
func (f FDN) Repeats(target path.Path) bool { return f.Tail(target) > 0 }

// Tail counts the steps of the longest tail with which a target starts.
func (f FDN) Tail(target path.Path) int {
	for n := min(len(f), len(target)); n > 0; n-- {
		if slices.EqualFunc(f[len(f)-n:], target[:n], func(own, step path.Step) bool { return takes(&own, &step) }) {
			return n
		}
	}
	return 0
}

// Resembles reports whether what Rest has left could take a repeated tail for a node inside the device.
func (f FDN) Resembles(rest path.Path) bool {
	return slices.ContainsFunc(f, func(step path.Step) bool { return rest[0].Name == path.AnyName || rest[0].Name == step.Name })
}
