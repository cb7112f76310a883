package pages

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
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
	Above, Below             []region
	Rows                     []listedDevice
	Found, All               int
	MoreRegions, MoreDevices steps
	Schemas                  []schema.Tagged
	Plugins                  []plugins.Summary
}

// devices looks at every device once. A sorted index would cost each replica time and memory, whether anybody looks or not.
func (s *Site) devices(v *visit) {
	p := devicesPage{Region: v.id("region"), Search: v.field("q"), All: v.tables.DeviceCount(), Schemas: v.tables.Schemas(), Plugins: s.replica.State().Plugins}
	if steps := fdn.Parse(p.Region); steps != nil {
		p.Region = steps.String()
	}
	regions, handles, matches := newWindow(v.id("regions-after")), newWindow(v.id("after")), searchFor(p.Search)
	for place := range v.tables.Locations() {
		rest, inside := strings.CutPrefix(place.Spelled, p.Region)
		if p.Region != "" && (!inside || rest != "" && rest[0] != '/') || !matches(place) {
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
		return func(p routing.Location) bool { return contains(p.Handle, search) || contains(p.Spelled, search) }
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

type devicePage struct {
	listedDevice
	Regions     []region
	Schema      *schema.Tagged
	Subscribers []subscriber
	Paging      paging
	Path        string
	Window      tree.Window
	// Tree has no State if the owner didn't say.
	Tree        device.Reading
	TreeErr     error
	MoreEntries steps
}

type subscriber struct {
	routing.Subscriber
	Owner client
}

func (s *Site) device(v *visit) {
	id := v.id("handle")
	if _, _, known := v.tables.Facts(id); !known {
		id = strings.TrimSpace(id) // It was typed or pasted.
	}
	if id == "" {
		v.refuse(http.StatusBadRequest, "devices", "Name a cm-handle or an alternate id.")
		return
	}
	p := devicePage{listedDevice: s.deviceOf(v.tables, id), Path: v.field("path")}
	p.Regions = regionsOf(fdn.Parse(p.AlternateID).String())
	schemas := v.tables.Schemas()
	_, facts, _ := v.tables.Facts(id)
	for _, key := range []string{schema.DefaultTag, p.ModuleSetTag, schema.Untagged + facts.Modules} { // The device's own wins.
		if i := slices.IndexFunc(schemas, func(t schema.Tagged) bool { return t.Key() == key }); i >= 0 {
			p.Schema = &schemas[i]
		}
	}
	all, clients := admin.Subscribers(v.tables, p.Handle), s.allClients(v)
	slices.SortStableFunc(all, func(a, b routing.Subscriber) int {
		return cmp.Or(natural(a.Subscription, b.Subscription), strings.Compare(a.Target, b.Target))
	})
	all, p.Paging = pageOf(v, all, pageSize)
	for _, one := range all {
		p.Subscribers = append(p.Subscribers, subscriber{one, clients[one.Client]})
	}
	if p.TreeErr = device.ErrOff; p.DataSync {
		s.readTree(v, &p)
	}
	v.show("devices", "Device "+brief(p.Handle), "device", p)
}

const (
	// shownEntries is how many entries of each list a page shows.
	shownEntries = 20
	// shownTreeBytes leaves room for the indents.
	shownTreeBytes = shownBytes / 4
)

// readTree reads only what the page shows of the device.
func (s *Site) readTree(v *visit, p *devicePage) {
	depth, _ := strconv.Atoi(v.field("depth")) // Anything but a number stands for all levels.
	p.Window = tree.Window{Depth: max(0, depth), Entries: shownEntries, From: v.id("from"), Bytes: shownTreeBytes}
	p.Tree, p.TreeErr = s.replica.ReadCache(v.request.Context(), device.Query{Handle: p.Handle, Path: p.Path, Window: p.Window})
	if p.Window.From != "" {
		p.MoreEntries.First = v.link("from", "") + "#tree"
	}
	if p.Tree.Rest.Next != "" {
		p.MoreEntries.Next = v.link("from", p.Tree.Rest.Next) + "#tree"
	}
}
