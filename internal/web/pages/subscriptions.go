package pages

import (
	"maps"
	"net/http"
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// shownTargets is how many a page has of a subscription's or a grant's.
const shownTargets = 100

// listing is one page of the subscriptions that a search finds.
type listing struct {
	Client, Search string
	// Targets has those that the search was taken for.
	Targets []string
	Rows    []listed
	Paging  paging
}

type listed struct {
	routing.Subscription
	Filters []string
}

func (s *Site) subscriptions(v *visit) {
	v.show("subscriptions", "Subscriptions", "subscriptions", list(v, v.field("client"), v.field("q")))
}

// list finds subscriptions by a part of their id or of a filter, or by a device or a region that they take.
func list(v *visit, client, search string) listing {
	l, all := listing{Client: client, Search: search}, v.tables.List()
	if client != "" {
		all = slices.DeleteFunc(all, func(s routing.Subscription) bool { return s.Client != client })
	}
	if search != "" {
		found, wanted := map[string]bool{}, needle{text: search}
		for _, s := range all {
			if wanted.in(s.ID) || slices.ContainsFunc(v.tables.Filters(s.ID), wanted.in) {
				found[s.ID] = true
			}
		}
		targets := v.tables.IDsLike(search)
		if len(targets) == 0 && !routing.NamesHandle(search) {
			targets = []string{search}
		}
		for _, target := range targets {
			if taking := admin.Taking(v.tables, target); len(taking) > 0 {
				l.Targets = append(l.Targets, target)
				maps.Copy(found, taking)
			}
		}
		all = slices.DeleteFunc(all, func(s routing.Subscription) bool { return !found[s.ID] })
	}
	slices.SortFunc(all, func(a, b routing.Subscription) int { return natural(a.ID, b.ID) })
	all, l.Paging = pageOf(v, all, pageSize)
	for _, s := range all {
		l.Rows = append(l.Rows, listed{s, v.tables.Filters(s.ID)})
	}
	return l
}

func (s *Site) subscription(v *visit) {
	id, all := v.id("id"), v.tables.List()
	i := slices.IndexFunc(all, func(s routing.Subscription) bool { return s.ID == id })
	terms, live := v.tables.Terms(id)
	if i < 0 || !live {
		v.refuse(http.StatusNotFound, "subscriptions", "No live subscription has the id "+brief(id)+".")
		return
	}
	p := subscriptionPage{Subscription: all[i], Options: v.tables.Options(id)}
	if s.suspensions.refresh(); p.Client != "" {
		p.Copy = s.copyOf(v, p.Client, id)
	}
	p.Owner = s.allClients(v)[p.Client]
	p.Set, _ = v.tables.Registered(p.Client)
	p.Terms, p.Paging = termsOf(v, p.Subscription, terms)
	v.show("subscriptions", "Subscription "+brief(id), "subscription", p)
}

type subscriptionPage struct {
	routing.Subscription
	Owner   client
	Options subscription.Options
	Copy    clientCopy
	Set     tenant.Client
	Terms   []predicate
	Paging  paging
}

// predicate has those of its targets that are on the page, and what the client's grant leaves of it.
type predicate struct {
	Targets        []grantedTarget
	Filters, CutTo []string
}

type grantedTarget struct {
	Target string
	Share  admin.Share
}

// termsOf pages through the targets of all predicates.
func termsOf(v *visit, of routing.Subscription, terms subscription.Terms) (shown []predicate, _ paging) {
	type place struct{ predicate, target int }
	var places []place
	for i, p := range terms {
		for j := range p.Targets {
			places = append(places, place{i, j})
		}
	}
	places, page := pageOf(v, places, shownTargets)
	for i, at := range places {
		p := terms[at.predicate]
		if i == 0 || at.target == 0 {
			shown = append(shown, predicate{Filters: p.Filters, CutTo: admin.CutTo(v.tables, of.Client, p.Filters)})
		}
		last, target := &shown[len(shown)-1], p.Targets[at.target]
		last.Targets = append(last.Targets, grantedTarget{target, admin.ShareOf(v.tables, of, target)})
	}
	return shown, page
}
