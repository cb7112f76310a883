package pages

import (
	"net/http"
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const shownPredicates = 50

// listing is one page of the subscriptions that a search finds.
type listing struct {
	Client, Search string
	// Handles has the cm-handles that the search was taken for.
	Handles []string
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

// list finds subscriptions by a part of their id or of a filter, or by a device that they take, all in any case.
func list(v *visit, client, search string) listing {
	l, all := listing{Client: client, Search: search}, v.tables.List()
	if client != "" {
		all = slices.DeleteFunc(all, func(s routing.Subscription) bool { return s.Client != client })
	}
	if search != "" {
		found := map[string]bool{}
		for _, s := range all {
			if contains(s.ID, search) || slices.ContainsFunc(v.tables.Filters(s.ID), func(f string) bool { return contains(f, search) }) {
				found[s.ID] = true
			}
		}
		// A text that is found nowhere may still be a cm-handle, which "*" takes.
		if l.Handles = v.tables.IDsLike(search); len(l.Handles)+len(found) == 0 {
			l.Handles = []string{search}
		}
		for _, handle := range l.Handles {
			for _, one := range admin.Subscribers(v.tables, handle) {
				found[one.Subscription] = true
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
	v.show("subscriptions", "Subscription "+brief(id), "subscription", struct {
		routing.Subscription
		Owner          client
		Options        subscription.Options
		Terms          subscription.Terms
		MorePredicates int
	}{all[i], s.allClients(v)[all[i].Client], v.tables.Options(id), terms[:min(shownPredicates, len(terms))], max(0, len(terms)-shownPredicates)})
}
