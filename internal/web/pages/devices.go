package pages

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// region is a node of the network's tree.
type region struct {
	Path, Step string
	Devices    int
}

// listedDevice is what the lists show of one.
type listedDevice struct {
	inventory.Public
	Known, DataSync bool
}

type devicesPage struct {
	Region, Search string
	// Above leads from the top of the network to the region, and Below has the regions in it.
	Above, Below []region
	Rows         []listedDevice
	// Elsewhere counts what the search finds outside the region.
	Found, Elsewhere, All    int
	MoreRegions, MoreDevices steps
	Schemas                  []schema.Tagged
	Plugins                  []plugins.Summary
}

// devices looks at every device once, and allocates nothing for it. No index would serve a search for a part of an id,
// and it would cost each replica time and memory, whether anybody looks or not.
func (s *Site) devices(v *visit) {
	p := devicesPage{Region: v.id("region"), Search: v.field("q"), All: v.tables.DeviceCount(), Schemas: v.tables.Schemas(), Plugins: s.replica.State().Plugins}
	if steps := fdn.Parse(p.Region); steps != nil {
		p.Region = steps.String()
	}
	regions, handles, matches := newWindow(v.id("regions-after")), newWindow(v.id("after")), searchFor(p.Search)
	exists := p.Region == ""
	for place := range v.tables.Locations() {
		rest, inside := strings.CutPrefix(place.Spelled, p.Region)
		inside = p.Region == "" || inside && (rest == "" || rest[0] == '/')
		if exists = exists || inside; !matches(place) {
			continue
		} else if !inside {
			p.Elsewhere++
			continue
		}
		p.Found++
		handles.add(place.Handle)
		if below, isPath := strings.CutPrefix(rest, "/"); isPath {
			if step, _, deeper := strings.Cut(below, "/"); deeper {
				regions.add(step)
			}
		}
	}
	if !exists {
		v.refuse(http.StatusNotFound, "devices", "The inventory has no device in the region "+brief(unescaped(p.Region))+".")
		return
	}
	p.Above = regionsOf(p.Region)
	var names []string
	names, p.MoreRegions = regions.page(v, "regions-after")
	for _, step := range names {
		p.Below = append(p.Below, region{p.Region + "/" + step, step, *regions.counts[step]})
	}
	names, p.MoreDevices = handles.page(v, "after")
	for _, handle := range names {
		p.Rows = append(p.Rows, s.deviceOf(v.tables, handle))
	}
	v.show("devices", "Devices", "devices", p)
}

// searchFor takes a property as a subscription's target has it, or a part of an id.
func searchFor(search string) func(routing.Location) bool {
	property, isProperty := strings.CutPrefix(search, "@")
	wantName, wantValue, hasValue := strings.Cut(property, "=")
	if !isProperty || !hasValue {
		// An FDN is kept with slashes and escapes, and may be typed whole or in part without them.
		typed, spellings := needle{text: search}, []*needle(nil)
		for _, spelling := range []string{search, strings.NewReplacer(", ", "/", ",", "/", " ", "%20").Replace(search), routing.Spelling(search)} {
			if !slices.ContainsFunc(spellings, func(known *needle) bool { return strings.Contains(spelling, known.text) }) {
				spellings = append(spellings, &needle{text: spelling})
			}
		}
		return func(p routing.Location) bool {
			for _, spelling := range spellings {
				if spelling.in(p.Spelled) {
					return true
				}
			}
			return typed.in(p.Handle)
		}
	}
	return func(p routing.Location) bool {
		for name, value := range p.Properties.All() {
			if name == wantName {
				return value == wantValue
			}
		}
		return false
	}
}

// regionsOf lists the regions that lead to an FDN, and then the FDN.
func regionsOf(spelled string) (regions []region) {
	for path := range fdn.Prefixes(spelled) {
		if path != "" {
			regions = append(regions, region{Path: path, Step: path[strings.LastIndexByte(path, '/')+1:]})
		}
	}
	return regions
}

// devicesLink leads to the devices that a target takes. It is empty for a path that stands for several regions.
func devicesLink(target string) string {
	switch selectors := fdn.ParseSelectors(target, false); {
	case target == subscription.AnyTarget:
		return "/devices"
	case strings.HasPrefix(target, "@") && strings.Contains(target, "="):
		return "/devices?q=" + url.QueryEscape(target)
	case len(selectors) == 0:
		return "/device?handle=" + url.QueryEscape(target)
	case len(selectors) == 1 && len(selectors[0].Region()) == len(selectors[0]):
		return "/devices?region=" + url.QueryEscape(selectors[0].Region().String())
	}
	return ""
}

func (s *Site) deviceOf(all *routing.Subscriptions, id string) listedDevice {
	handle, facts, known := all.Facts(id)
	if facts.Plugin == "" && len(s.cfg.Plugins) == 1 {
		facts.Plugin = s.cfg.Plugins[0]
	}
	return listedDevice{facts.Public(handle), known, all.DataSync([]byte(handle)) != 0}
}
