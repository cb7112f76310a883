package routing

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// A region is never expanded into a row for each device. Its subscription is filed under the region, and a device looks
// under each region that it lies in. So a request costs the same whatever its region's size.

// selection is one target of a subscription that takes devices by what the inventory knows of them.
type selection struct {
	*registered
	target string
	scopes []int
	// selector is set if the place where the selection is filed doesn't prove that it takes the device.
	selector fdn.Selector
}

// indexKey is where a selection is filed.
type indexKey struct {
	kind indexKind
	text string
}

type indexKind uint8

const (
	inRegion     indexKind = iota // for the devices at or below an FDN
	atFDN                         // for the one device inside which a job's selector goes on
	withProperty                  // by the target's text
	inNetwork                     // for the devices whose FDN starts with a name, as a filter of the target "*" does
	byTarget                      // by the target's text, for a grant, which has no entries in the routes table
)

type selections map[indexKey][]*selection

// selectionsOf files a subscription's targets. It leaves out the plain ids, which the routes table has.
func selectionsOf(r *registered, targets map[string][]int) selections {
	filed := selections{}
	for target, scopes := range targets {
		file := func(kind indexKind, text string, selector fdn.Selector) {
			filed[indexKey{kind, text}] = append(filed[indexKey{kind, text}], &selection{r, target, scopes, selector})
		}
		switch {
		case r.Job != nil:
			for _, selector := range fdn.ParseSelectors(target, true) {
				region := selector.Region().String()
				for above := range fdn.Prefixes(region) {
					if above != region {
						file(atFDN, above, selector)
					}
				}
				file(inRegion, region, selector)
			}
		case target == subscription.AnyTarget:
			for _, name := range r.firstNames(scopes) {
				file(inNetwork, name, nil)
			}
		case isPropertyTarget(target):
			file(withProperty, target, nil)
		default:
			for _, selector := range fdn.ParseSelectors(target, false) {
				if region := selector.Region(); len(region) == len(selector) {
					file(inRegion, region.String(), nil)
				} else {
					file(inRegion, region.String(), selector)
				}
			}
		}
	}
	return filed
}

func (s selections) add(more selections) {
	for at, filed := range more {
		s[at] = append(s[at], filed...)
	}
}

func (s selections) remove(r *registered) {
	for at := range r.selections {
		if s[at] = slices.DeleteFunc(s[at], func(one *selection) bool { return one.registered == r }); len(s[at]) == 0 {
			delete(s, at)
		}
	}
}

// eachOf is each for a cm-handle whose device may be nil. It also visits the selections that name it.
func (s selections) eachOf(handle string, d *device, steps fdn.FDN, visit func(*selection)) {
	named := s[indexKey{byTarget, handle}]
	if d != nil {
		if s.each(d, steps, visit); steps == nil && d.AlternateID != "" {
			named = slices.Concat(named, s[indexKey{byTarget, d.AlternateID}])
		}
	}
	for _, one := range named {
		visit(one)
	}
}

// each visits the selections that take a device.
func (s selections) each(d *device, steps fdn.FDN, visit func(*selection)) {
	if len(s) == 0 {
		return
	}
	look := func(kind indexKind, text string) {
		for _, one := range s[indexKey{kind, text}] {
			if one.selector == nil || one.selector.Covers(steps) || one.Job != nil && one.selector.Reaches(steps) {
				visit(one)
			}
		}
	}
	for name, value := range d.Properties.All() {
		look(withProperty, propertyTarget(name, value))
	}
	if steps == nil {
		return
	}
	spelled := steps.String()
	for region := range fdn.Prefixes(spelled) {
		look(inRegion, region)
	}
	look(atFDN, spelled)
	look(inNetwork, steps[0].Name)
}

// firstNames lists the names with which the filters of some scopes start.
func (r *registered) firstNames(scopes []int) (names []string) {
	for _, scope := range scopes {
		for name := range r.paths[scope]() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// pathsByFirstName parses a scope's filters. A job's are all under "", as each of them is a path in the network.
func pathsByFirstName(filters []string, job bool) map[string][]path.Path {
	byName := map[string][]path.Path{}
	for _, filter := range filters {
		paths, _ := path.ParseFilter(filter) // The request's check has passed it.
		for _, steps := range paths {
			if job {
				byName[""] = append(byName[""], steps)
			} else if len(steps) > 0 {
				byName[steps[0].Name] = append(byName[steps[0].Name], steps)
			}
		}
	}
	return byName
}

// networkFilters turns a scope's paths in the network into ordinary filters for one device. See fdn.FDN.Filters.
func (r *registered) networkFilters(scope int, steps fdn.FDN, targets fdn.Targets) (filters []string, depends dependence) {
	if steps == nil {
		return nil, depends
	}
	name := steps[0].Name
	if r.Job != nil {
		name = ""
	}
	return filtersInDevice(r.paths[scope]()[name], steps, targets)
}

// NetworkFilters gives the ordinary filters that a subscription's path adds on a device, if it is a path in the network.
// One that ends within the alternate id gives just "/".
func NetworkFilters(filter path.Path, steps fdn.FDN) (filters []string) {
	if steps != nil && len(filter) > 0 && filter[0].Name == steps[0].Name {
		filters, _ = filtersInDevice([]path.Path{filter}, steps, fdn.AnyTargets)
	}
	return filters
}

func filtersInDevice(paths []path.Path, steps fdn.FDN, targets fdn.Targets) (filters []string, depends dependence) {
	for _, filter := range paths {
		filters = append(filters, steps.Conditional(filter)...)
		for _, rest := range steps.Rest(filter) {
			if len(rest) == 0 {
				return []string{"/"}, dependence{}
			}
			if filters = append(filters, steps.Filters(rest, targets)...); !rest[0].AnyDepth {
				depends.add(dependence{onKeys: true, onRepeats: steps.Resembles(rest)})
			}
		}
	}
	// A long alternate id can take a filter past its limit, and one such filter must not void the others.
	return slices.DeleteFunc(filters, path.PastLimit), depends
}

// dependence says for which targets a device's shared filters may be wrong: those that are not plain, and those that
// repeat a tail.
type dependence struct{ onKeys, onRepeats bool }

func (d *dependence) add(more dependence) {
	d.onKeys, d.onRepeats = d.onKeys || more.onKeys, d.onRepeats || more.onRepeats
}
