package overview

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/tables"
)

// How much of each answer the page shows.
const (
	pageSize         = 15
	shownFilters     = 3
	shownSubscribers = 100
	shownVerdicts    = 100
	shownEdits       = 50
	shownTreeBytes   = 64 << 10
)

// listing is one page of the subscriptions that a search finds.
type listing struct {
	Rows                        []listed
	Found                       int
	Page, Pages, Previous, Next int
}

type listed struct {
	tables.Subscription
	Filters []string
}

// find finds subscriptions by a part of their id or of a filter, or by a whole cm-handle id.
func find(all *tables.Subscriptions, search string) []tables.Subscription {
	onHandle := map[string]bool{}
	for _, s := range all.Subscribers(search) {
		onHandle[s.Subscription] = true
	}
	return slices.DeleteFunc(all.List(), func(s tables.Subscription) bool {
		return !contains(s.ID, search) && !onHandle[s.ID] && !slices.ContainsFunc(all.Filters(s.ID), func(f string) bool { return contains(f, search) })
	})
}

func list(all *tables.Subscriptions, search string, page int) listing {
	found := find(all, search)
	l := listing{Found: len(found), Pages: max(1, (len(found)+pageSize-1)/pageSize)}
	l.Page = min(max(page, 1), l.Pages)
	l.Previous, l.Next = l.Page-1, (l.Page+1)%(l.Pages+1)
	for _, s := range found[(l.Page-1)*pageSize : min(l.Page*pageSize, len(found))] {
		filters := all.Filters(s.ID)
		l.Rows = append(l.Rows, listed{s, filters[:min(shownFilters, len(filters))]})
	}
	return l
}

// device is one cm-handle's subscribers and cached data.
type device struct {
	Known       *inventory.Public
	Subscribers []subscriber
	All         int
	Tree        string
	TreeCut     bool
	TreeProblem error
}

type subscriber struct {
	tables.Taker
	Everywhere  bool
	MoreFilters int
}

func (p *Page) device(ctx context.Context, all *tables.Subscriptions, q cache.Query) *device {
	d := device{Known: known(all, q.Handle)}
	for _, target := range slices.Compact([]string{q.Handle, subscription.AnyTarget}) {
		for _, s := range all.Takers(target) {
			if d.All++; d.All <= shownSubscribers {
				shown := min(5*shownFilters, len(s.Filters))
				more := len(s.Filters) - shown
				s.Filters = s.Filters[:shown]
				d.Subscribers = append(d.Subscribers, subscriber{s, target == subscription.AnyTarget, more})
			}
		}
	}
	if all.DataSync([]byte(all.Handle(q.Handle))) == 0 {
		d.TreeProblem = cache.ErrOff
		return &d
	}
	node, err := p.replica.ReadCache(ctx, q)
	d.Tree, d.TreeCut = indent(node)
	d.TreeProblem = err
	return &d
}

// known returns nil if the inventory lacks the id.
func known(all *tables.Subscriptions, id string) *inventory.Public {
	if handle, facts, found := all.Facts(id); found {
		return new(facts.Public(handle))
	}
	return nil
}

func indent(text []byte) (shown string, cut bool) {
	var indented bytes.Buffer
	_ = json.Indent(&indented, text, "", "  ") // nothing, for no text
	return string(indented.Bytes()[:min(shownTreeBytes, indented.Len())]), indented.Len() > shownTreeBytes
}

// explanation has the clients that get something first.
type explanation struct {
	match.Explanation
	Known                         *inventory.Public
	Getting, AllClients, AllEdits int
	Problem                       error
}

func (p *Page) explain(all *tables.Subscriptions, handle, event, client string) *explanation {
	candidates := slices.DeleteFunc(all.Candidates(handle), func(s match.Subscriber) bool { return client != "" && s.Client != client })
	// Each client's verdict holds a copy of the event, in the process that forwards. Those that subscribe come first.
	places := map[string]int{}
	for _, s := range slices.Backward(candidates) {
		if _, seen := places[s.Client]; !seen {
			places[s.Client] = len(places)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(s match.Subscriber) bool { return places[s.Client] >= shownVerdicts })
	found := match.Explain(all.Device([]byte(handle)), []byte(event), candidates)
	var err error
	if len(candidates) == 0 && client != "" {
		err = errors.New("this client has no subscription")
	}
	rank := func(v match.Verdict) int {
		if v.Outcome == match.Nothing {
			return 2 - min(1, len(v.Subscriptions))
		}
		return 0
	}
	slices.SortStableFunc(found.Clients, func(a, b match.Verdict) int { return rank(a) - rank(b) })
	x := &explanation{Explanation: found, Known: known(all, handle), AllClients: len(places), AllEdits: len(found.Edits), Problem: err}
	for i, v := range x.Clients {
		if x.Clients[i].Edits = v.Edits[:min(shownEdits, len(v.Edits))]; rank(v) == 0 {
			x.Getting++
		}
	}
	x.Edits = x.Edits[:min(shownEdits, len(x.Edits))]
	return x
}
