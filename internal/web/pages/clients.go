package pages

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
)

// client is a client, or another topic while that is suspended.
type client struct {
	diagnose.Client
	Rate float64
	// Unknown is set if another replica may know of a suspension.
	Unknown bool
}

type clientsByName map[string]client

func (s *Site) allClients(v *visit) clientsByName {
	// This replica knows of a broken topic first. The commits know what all replicas hold.
	own := s.replica.State().Suspensions()
	cluster, err := s.suspensions.latest()
	_, rates := s.sampler.read()
	all := clientsByName{}
	for _, c := range diagnose.ClientsOf(s.cfg.Names, v.tables, slices.Concat(cluster, own)) {
		all[c.Name] = client{c, rates.byTopic[c.Topic], err != nil}
	}
	return all
}

// sorted has the suspended ones first.
func (r clientsByName) sorted() []client {
	return slices.SortedFunc(maps.Values(r), func(a, b client) int {
		return cmp.Or(cmp.Compare(min(1, len(b.Reason)), min(1, len(a.Reason))), natural(a.Name, b.Name))
	})
}

func (s *Site) clients(v *visit) {
	page := struct {
		Search string
		Rows   []client
		Paging paging
	}{Search: v.field("q")}
	wanted := needle{text: page.Search}
	found := slices.DeleteFunc(s.allClients(v).sorted(), func(c client) bool { return !wanted.in(c.Name) })
	page.Rows, page.Paging = pageOf(v, found, pageSize)
	v.show("clients", "Clients", "clients", page)
}
