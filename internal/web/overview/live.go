package overview

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/settings"
)

const shownClients = 20

// live is the part of the page that refreshes itself.
type live struct {
	Config  settings.Config
	State   metrics.State
	Problem error
	Survey  survey

	In, Out, Delay, Lag chart
	Stages              []stage
	Clients             []client
	AllClients          int
	Suspended           int
}

type stage struct {
	diagnose.Stage
	// Monitor numbers its page in goka's monitor, or is -1 if it doesn't run here.
	Monitor int
	Held    int // partitions
	Rate    float64
}

type client struct {
	Name, Topic, Reason string
	Subscriptions       int
	Rate                float64
	Since               time.Time
	Held                int64
}

func (p *Page) live(search string) live {
	l := live{Config: p.replica.Config(), State: p.replica.State(), Problem: p.replica.Ready(), Survey: p.surveyor.latest()}
	samples, rates := p.pulse.read()
	l.In = chartOf(samples, func(s sample) float64 { return s.in })
	l.Out = chartOf(samples, func(s sample) float64 { return s.out })
	l.Delay = chartOf(samples, func(s sample) float64 { return s.delay })
	l.Lag = chartOf(samples, func(s sample) float64 { return s.lag })

	known := l.Survey.Stages
	if known == nil {
		known = diagnose.StagesOf(l.Config.Names, l.Config.SplitPartitions > 0)
	}
	for _, s := range known {
		here := stage{Stage: s, Rate: rates.byGroup[s.Group]}
		if here.Monitor = slices.IndexFunc(l.State.Groups, func(g *delivery.Group) bool { return g.Name() == s.Group }); here.Monitor >= 0 {
			here.Held = len(l.State.Groups[here.Monitor].Progress())
		}
		l.Stages = append(l.Stages, here)
	}

	clients := p.clients(l, search)
	for i := range clients {
		if clients[i].Rate = rates.byTopic[clients[i].Topic]; clients[i].Reason != "" {
			l.Suspended++
		}
	}
	slices.SortFunc(clients, func(a, b client) int { // the suspended first
		return cmp.Or(cmp.Compare(min(1, len(b.Reason)), min(1, len(a.Reason))), strings.Compare(a.Name, b.Name))
	})
	l.Clients, l.AllClients = clients[:min(shownClients, len(clients))], len(clients)
	return l
}

// clients lists those with a subscription that the search finds, and all that are suspended.
func (p *Page) clients(l live, search string) []client {
	names, byTopic, found := l.Config.Names, map[string]client{}, map[string]bool{}
	if subscriptions := p.replica.Subscriptions(); subscriptions != nil {
		for _, s := range subscriptions.List() {
			topic := names.ClientTopic(s.Client)
			byTopic[topic] = client{Name: s.Client, Topic: topic, Subscriptions: byTopic[topic].Subscriptions + 1}
		}
		for _, s := range find(subscriptions, search) {
			found[s.Client] = true
		}
	}
	// This replica knows of a broken topic first. The commits know what all replicas hold.
	var own []delivery.Suspension
	if l.State.Forwarder != nil {
		own = l.State.Forwarder.Suspensions()
	}
	for _, s := range slices.Concat(l.Survey.Suspensions, own) {
		c := byTopic[s.Topic]
		c.Name, c.Topic, c.Reason, c.Since, c.Held = names.Label(s.Topic), s.Topic, s.Reason, cmp.Or(c.Since, s.Since), max(c.Held, s.Held)
		byTopic[s.Topic] = c
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(byTopic)), func(c client) bool { return c.Reason == "" && !found[c.Name] })
}

func contains(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}
