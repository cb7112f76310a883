package pages

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// client is a client, or another topic while that is suspended.
type client struct {
	Name, Topic   string
	Registered    bool
	Subscriptions int
	Rate          float64
	// Reason is set while it is suspended. Unknown is set if another replica may know of a suspension.
	Reason  string
	Unknown bool
	Since   time.Time
	Held    int64
}

// roster has the clients by name.
type roster map[string]client

func (s *Site) roster(v *visit) roster {
	names, all := s.cfg.Names, roster{}
	for _, name := range v.tables.RegisteredClients() {
		all[name] = client{Registered: true}
	}
	for _, one := range v.tables.List() {
		if c := all[one.Client]; one.Client != "" {
			c.Subscriptions++
			all[one.Client] = c
		}
	}
	// This replica knows of a broken topic first. The commits know what all replicas hold.
	own := s.replica.State().Suspensions()
	cluster, err := s.suspensions.latest()
	for _, held := range slices.Concat(cluster, own) {
		c := all[names.Label(held.Topic)]
		c.Topic, c.Reason, c.Since, c.Held = held.Topic, held.Reason, cmp.Or(c.Since, held.Since), max(c.Held, held.Held)
		all[names.Label(held.Topic)] = c
	}
	_, rates := s.sampler.read()
	for name, c := range all {
		c.Name, c.Topic, c.Unknown = name, cmp.Or(c.Topic, names.ClientTopic(name)), err != nil
		c.Rate = rates.byTopic[c.Topic]
		all[name] = c
	}
	return all
}

// sorted has the suspended ones first.
func (r roster) sorted() []client {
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
	found := slices.DeleteFunc(s.roster(v).sorted(), func(c client) bool { return !contains(c.Name, page.Search) })
	page.Rows, page.Paging = pageOf(v, found, pageSize)
	v.show("clients", "Clients", "clients", page)
}
