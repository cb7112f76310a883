package plugins

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Filter is a subscription's filter or a job's selector, read once for all its devices.
type Filter struct {
	text  string
	job   bool
	paths []path.Path // nil if it has a condition or leaves our grammar, as the selector of a job without a client may
	// depth counts the leading steps that each name one node. It is 0 for a union.
	depth int
}

// NewFilter reads a filter, or with job a selector.
func NewFilter(text string, job bool) Filter {
	f := Filter{text: text, job: job}
	if paths, _ := path.ParseFilter(text); !slices.ContainsFunc(paths, path.Path.HasCondition) {
		f.paths = paths
	}
	for _, step := range slices.Concat(f.paths...) {
		for i := range step.Keys {
			step.Keys[i].Number, step.Keys[i].Module = false, "" // A plugin gets every key in one spelling.
		}
	}
	if selectors := fdn.ParseSelectors(text, true); len(selectors) == 1 {
		f.depth = len(selectors[0].Region())
	}
	return f
}

// Widen gives what a plugin must send for a synced client's filter. The cache can tell that a node starts or stops
// meeting a condition only if it hears of every node that the step may take, and of the leaves that are tested. A request
// outlasts its device's schema, so only "id" counts as a key. Not even that does if the schema, which may be nil, shows
// that the filter names other leaves as keys.
func Widen(filter string, in *schema.Schema) (filters []string) {
	paths, _ := path.ParseFilter(filter) // The request's check has passed it.
	widened, keepID := false, in == nil || match.TestingStep(paths, in) == nil
	for _, steps := range paths {
		for i := range steps {
			for _, leaf := range takeTested(&steps[i], keepID) {
				if widened = true; i < len(steps)-1 {
					filters = append(filters, slices.Concat(steps[:i+1], leaf).String())
				}
			}
		}
		filters = append(filters, steps.String())
	}
	if !widened {
		return []string{filter}
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// takeTested removes the tests from a step, and returns their leaves.
func takeTested(step *path.Step, keepID bool) (leaves []path.Path) {
	for _, test := range step.Condition.Tests() {
		leaves = append(leaves, test.Leaf)
	}
	var keys []path.Key
	for _, key := range step.Keys {
		if key.Name == "" || keepID && key.Name == schema.LikeliestKey || key.Any {
			keys = append(keys, key)
		} else {
			leaves = append(leaves, path.Path{{Module: key.Module, Name: key.Name}})
		}
	}
	step.Keys, step.Condition = keys, nil
	return leaves
}

// Spell visits what a device's plugin is asked for. A predicate's filter starts at the device, and a job's selector at
// the top of the network. What already has the right form is passed on as it was written.
func (f Filter) Spell(format Format, device fdn.FDN, visit func(filter string, relative bool)) {
	inNetwork := func(p path.Path) bool { return f.job || len(p) > 0 && !p[0].AnyDepth && p[0].Name == device[0].Name }
	switch {
	case format == Predicates && (device == nil || !slices.ContainsFunc(f.paths, inNetwork)):
		visit(f.text, false)
		return
	case format == DataJob && f.job && device != nil && f.depth >= len(device):
		visit(f.text, false)
		return
	case device == nil || f.paths == nil:
		visit(f.text, true)
		return
	}
	for _, p := range f.paths {
		rests := []path.Path{p}
		if f.job {
			rests = device.Rest(p)
		} else if format == DataJob || inNetwork(p) {
			rests = below(device, p)
		}
		for _, rest := range rests {
			if format == Predicates {
				visit(rest.String(), false)
			} else {
				visit(selector(path.Path(device), false)+selector(rest, true), false)
			}
		}
	}
}

// below gives what is left of a filter that may start by repeating the last steps of a device's FDN.
func below(device fdn.FDN, filter path.Path) (rests []path.Path) {
	repeats := false
	for i := range device {
		if len(filter) > 0 && !filter[0].AnyDepth && filter[0].Name == device[i].Name {
			repeats, rests = true, append(rests, device[i:].Rest(filter)...)
		}
	}
	if !repeats {
		return []path.Path{filter}
	}
	return rests
}

// selector spells steps as NCMP's selectors do: Name[id="value"].
func selector(steps path.Path, withModules bool) string {
	var text strings.Builder
	for _, step := range steps {
		if text.WriteByte('/'); step.AnyDepth {
			text.WriteByte('/')
		}
		if withModules && step.Module != "" {
			text.WriteString(step.Module + ":")
		}
		text.WriteString(step.Name)
		for _, key := range step.Keys {
			if step.Positional() && len(step.Keys) > 1 || strings.ContainsAny(key.Value, "\r\n") { // A line break ends a selector.
				path.WritePositional(&text, step.Keys)
				step.Keys = nil
				break
			}
		}
		for _, key := range step.Keys {
			name := key.Name
			if name == "" {
				name = "id"
			}
			switch {
			case key.Any:
			case strings.Contains(key.Value, `"`):
				text.WriteString("[" + name + "='" + strings.ReplaceAll(key.Value, "'", "''") + "']")
			default:
				text.WriteString("[" + name + `="` + key.Value + `"]`)
			}
		}
	}
	return text.String()
}
