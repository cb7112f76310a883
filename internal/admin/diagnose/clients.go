package diagnose

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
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
}

// Clients lists the clients by name, for the whole cluster. The common topic and the cache are among them while suspended.
func Clients(ctx context.Context, cfg settings.Config) ([]Client, error) {
	subscriptions, err := admin.ReadRegistry(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return clientsOf(ctx, cfg, subscriptions)
}

func clientsOf(ctx context.Context, cfg settings.Config, subscriptions *routing.Subscriptions) ([]Client, error) {
	suspensions, err := admin.ReadSuspensions(ctx, cfg)
	if err != nil {
		return nil, err
	}
	byTopic := map[string]Client{}
	for _, name := range subscriptions.RegisteredClients() {
		byTopic[cfg.Names.ClientTopic(name)] = Client{Name: name, Topic: cfg.Names.ClientTopic(name), State: Active}
	}
	for _, s := range subscriptions.List() {
		if s.Job.Clientless() {
			continue
		}
		topic := cfg.Names.ClientTopic(s.Client)
		byTopic[topic] = Client{Name: s.Client, Topic: topic, State: Active, Subscriptions: byTopic[topic].Subscriptions + 1}
	}
	// A missing topic leaves no trace in the commits until it has an event to hold. Whether a topic is
	// forbidden can't be asked in the same way, because this user's rights need not be the replicas'.
	found, err := describe(ctx, cfg.Connection, slices.Collect(maps.Keys(byTopic))...)
	if err != nil {
		return nil, err
	}
	for topic, client := range byTopic {
		if found[topic].Fault() == kafka.ReasonMissing && client.Subscriptions > 0 {
			client.State, client.Reason = Suspended, kafka.ReasonMissing
			byTopic[topic] = client
		}
	}
	for _, s := range suspensions {
		byTopic[s.Topic] = Client{cfg.Names.Label(s.Topic), s.Topic, byTopic[s.Topic].Subscriptions, Suspended, s.Reason, s.Since, s.Held}
	}
	return slices.SortedFunc(maps.Values(byTopic), func(a, b Client) int { return strings.Compare(a.Name, b.Name) }), nil
}

func describe(ctx context.Context, conn kafka.Connection, topics ...string) (map[string]kafka.Topic, error) {
	cluster, err := kafka.Open(conn)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return cluster.Describe(ctx, topics...)
}
