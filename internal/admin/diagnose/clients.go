package diagnose

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// The states of a client.
const (
	Active    = "active"
	Suspended = "suspended"
)

// Client is a client that is registered, or has subscriptions or held events.
type Client struct {
	Name          string    `json:"client"`
	Topic         string    `json:"topic"`
	Subscriptions int       `json:"subscriptions"`
	State         string    `json:"state"`
	Reason        string    `json:"reason,omitempty"`
	Since         time.Time `json:"since,omitzero"`
	Held          int64     `json:"held"`
	Registered    bool      `json:"-"`
}

// Clients lists the clients by name, for the whole cluster. The common topic and the cache are among them while suspended.
func Clients(ctx context.Context, cfg settings.Config) ([]Client, error) {
	subscriptions, err := admin.ReadRegistry(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return readClients(ctx, cfg, subscriptions)
}

func readClients(ctx context.Context, cfg settings.Config, subscriptions *routing.Subscriptions) ([]Client, error) {
	suspensions, err := admin.ReadSuspensions(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// A missing topic leaves no trace in the commits until it has an event to hold. Whether a topic is
	// forbidden can't be asked in the same way, because this user's rights need not be the replicas'.
	clients := ClientsOf(cfg.Names, subscriptions, suspensions)
	var names []string
	for _, c := range clients {
		names = append(names, c.Topic)
	}
	found, err := describe(ctx, cfg.Connection, names...)
	for i, c := range clients {
		if c.State == Active && c.Subscriptions > 0 && found[c.Topic].Fault() == kafka.ReasonMissing {
			clients[i].State, clients[i].Reason = Suspended, kafka.ReasonMissing
		}
	}
	return clients, err
}

// ClientsOf joins the tables with what is known to be suspended, and sorts by name. Of several suspensions of one topic,
// the first says since when, and the last says why.
func ClientsOf(names topics.Names, subscriptions *routing.Subscriptions, suspensions []delivery.Suspension) []Client {
	byTopic := map[string]Client{}
	named := func(name string) Client {
		return cmp.Or(byTopic[names.ClientTopic(name)], Client{Name: name, Topic: names.ClientTopic(name), State: Active})
	}
	for _, name := range subscriptions.RegisteredClients() {
		c := named(name)
		c.Registered = true
		byTopic[c.Topic] = c
	}
	for _, s := range subscriptions.List() {
		if !s.Job.Clientless() {
			c := named(s.Client)
			c.Subscriptions++
			byTopic[c.Topic] = c
		}
	}
	for _, s := range suspensions {
		c := byTopic[s.Topic]
		c.Name, c.Topic, c.State, c.Reason = names.Label(s.Topic), s.Topic, Suspended, s.Reason
		c.Since, c.Held = cmp.Or(c.Since, s.Since), max(c.Held, s.Held)
		byTopic[s.Topic] = c
	}
	return slices.SortedFunc(maps.Values(byTopic), func(a, b Client) int { return strings.Compare(a.Name, b.Name) })
}

func describe(ctx context.Context, conn kafka.Connection, topics ...string) (map[string]kafka.Topic, error) {
	cluster, err := kafka.Open(conn)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return cluster.Describe(ctx, topics...)
}
