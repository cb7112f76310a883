package pages

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// shownEntries is how many entries of each list a page shows.
	shownEntries = 20
	// shownTreeBytes leaves room for the indents.
	shownTreeBytes = shownBytes / 4
	// verifyPatience is how long a page waits for a device to be read.
	verifyPatience = 30 * time.Second
)

type devicePage struct {
	listedDevice
	Regions     []region
	Schema      *schema.Tagged
	Subscribers []subscriber
	Paging      paging

	Path   string
	Window tree.Window
	// Tree has no State if the owner didn't say. Its Node is shown unless there is a Level, or nodes that a filter has Found.
	Tree        device.Reading
	Level       *device.Level
	Found       *findings
	TreeErr     error
	Remedy      string
	MoreEntries steps
}

// subscriber is one subscription, with all the ways in which it takes a device.
type subscriber struct {
	Subscription, Client string
	Targets, Filters     []string
	EveryPath            bool
	// CutTo has the paths of a grant that narrows the filters.
	CutTo []string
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
	s.suspensions.refresh()
	if p.TreeErr = device.ErrOff; p.DataSync {
		p.TreeErr = s.readTree(v, &p)
	}
	if p.Tree.State != "" && (p.Tree.State != device.Synced || p.Tree.Failure != "") {
		p.Remedy = diagnose.Remedy(p.Tree.Status, s.cfg.NCMP.URL != "")
	}
	clients := s.allClients(v)
	p.Subscribers, p.Paging = pageOf(v, subscribersOf(v.tables, p.Handle), pageSize)
	for i := range p.Subscribers {
		one := &p.Subscribers[i]
		one.Owner, one.CutTo = clients[one.Client], admin.CutTo(v.tables, one.Client, one.Filters)
	}
	v.show("devices", "Device "+brief(p.Handle), "device", p)
}

func subscribersOf(tables *routing.Subscriptions, handle string) (all []subscriber) {
	ways := admin.Subscribers(tables, handle)
	slices.SortStableFunc(ways, func(a, b routing.Subscriber) int {
		return cmp.Or(natural(a.Subscription, b.Subscription), strings.Compare(a.Target, b.Target))
	})
	for _, way := range ways {
		if len(all) == 0 || all[len(all)-1].Subscription != way.Subscription {
			all = append(all, subscriber{Subscription: way.Subscription, Client: way.Client})
		}
		one := &all[len(all)-1]
		one.Targets = slices.Compact(append(one.Targets, cmp.Or(way.Target, handle)))
		one.Filters = append(one.Filters, way.Filters...)
		slices.Sort(one.Filters)
		if one.Filters, one.EveryPath = slices.Compact(one.Filters), one.EveryPath || len(way.Filters) == 0; one.EveryPath {
			one.Filters = nil
		}
	}
	return all
}

// readTree reads only what the page shows of the device.
func (s *Site) readTree(v *visit, p *devicePage) error {
	ctx := v.request.Context()
	d, err := s.replica.Deployment(ctx)
	if err != nil {
		return err
	}
	depth, _ := strconv.Atoi(v.field("depth")) // Anything but a number stands for all levels.
	p.Window = tree.Window{Depth: max(0, depth), Entries: shownEntries, From: v.id("from"), Bytes: shownTreeBytes}
	switch {
	case p.Path == "" && depth <= 0:
		p.Level = new(device.Level)
		*p.Level, p.Tree, err = d.Reader().ReadLevel(ctx, p.Handle, v.id("node"), p.Window)
	case isSearch(p.Path):
		found := &finder{most: shownEntries}
		if err = d.Query(ctx, p.Path, []string{p.Handle}, found); errors.Is(err, errEnough) {
			err = nil
		}
		p.Found, p.Tree.Status = &found.findings, found.at.Status
	default:
		p.Tree, err = d.Reader().Read(ctx, device.Query{Handle: p.Handle, Path: p.Path, Window: p.Window})
	}
	if errors.Is(err, device.ErrInvalid) && p.Tree.State == "" { // A mistyped path says nothing of the tree's state.
		p.Tree.Status, _ = d.TreeStatus(ctx, p.Handle)
	}
	p.MoreEntries = v.steps("from", p.Tree.Rest.Next, "#tree")
	return err
}

// isSearch tells a filter that may take nodes in many places from the path of one.
func isSearch(text string) bool {
	paths, _ := path.ParseFilter(text) // What is no filter may still be a path.
	return len(paths) > 1 || len(paths) == 1 && slices.ContainsFunc(paths[0], func(step path.Step) bool {
		return step.AnyDepth || step.Name == path.AnyName || step.Condition != nil || slices.ContainsFunc(step.Keys, func(key path.Key) bool { return key.Any })
	})
}

// verify has a device read again, as cmrelay cache verify does.
func (s *Site) verify(v *visit) {
	v.Still = true
	p := struct {
		Handle, Verdict string
		Failed          bool
		Repairs         []admin.Repair
	}{Handle: v.tables.Handle(v.id("handle"))}
	if v.tables.DataSync([]byte(p.Handle)) == 0 {
		v.refuse(http.StatusNotFound, "devices", "Nothing was verified: "+device.ErrOff.Error()+".")
		return
	}
	ctx, cancel := context.WithTimeout(v.request.Context(), verifyPatience)
	defer cancel()
	d, err := s.replica.Deployment(ctx)
	if err == nil {
		err = d.Verify(ctx, []string{p.Handle}, func(found device.Verified) {
			p.Verdict, p.Repairs = admin.Verdict(found)
			p.Failed = found.Error != "" || found.State == device.Stale
		})
	}
	if err != nil {
		v.status, p.Failed, p.Verdict = http.StatusServiceUnavailable, true, "no outcome is known: "+err.Error()
	}
	v.show("devices", "Verified "+brief(p.Handle), "verified", p)
}
