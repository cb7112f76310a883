package demo

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/cmrelay/cmrelay/client"
)

// The network's clients.
const (
	planner   = "planner"
	assurance = "assurance"
	field     = "field"
)

// StartClients subscribes the network's three clients through the public package, as any program would. One of them
// keeps a mirror of a region until ctx ends. It returns, once that is in sync, a few lines that say what they do.
func StartClients(ctx context.Context, brokers []string, log *slog.Logger) (summary string, err error) {
	const states, locked = "//operationalState", "//NRCellDU[administrativeState='LOCKED']"
	region := regionPath("West")
	c, err := client.New(client.Config{Brokers: brokers, Logger: log})
	if err != nil {
		return "", err
	}
	_, err = c.Create(ctx, client.Subscription{ID: assurance + "-outages", Predicates: []client.Predicate{{Targets: []string{"*"}, Filters: []string{states}}}})
	if err == nil {
		_, err = c.Create(ctx, client.Subscription{ID: field + "-locked", SyncOnStart: true, Predicates: []client.Predicate{{Targets: []string{country}, Filters: []string{locked}}}})
	}
	var mirror *client.Mirror
	if err == nil {
		mirror, err = c.Mirror(client.MirrorConfig{Subscriptions: []client.Subscription{{ID: planner + "-west", Predicates: []client.Predicate{{Targets: []string{region}}}}}})
	}
	if err != nil {
		c.Close()
		return "", err
	}
	go func() {
		defer c.Close()
		if err := mirror.Run(ctx); ctx.Err() == nil { // The user may delete its subscription, and the demo goes on.
			log.Warn("the planner's mirror has stopped", "error", err)
		}
	}()
	if err := mirror.Synced(ctx); err != nil {
		return "", err
	}
	return fmt.Sprintf("The network has %d radio nodes with %d cells each, in three regions.\n%s mirrors the %d nodes of %s.\n%s gets %s of every node.\n%s holds %s: a cell comes when it is locked, and goes when it is unlocked.\n",
		len(nodes()), cellsPerNode, planner, len(mirror.Devices()), region, assurance, states, field, locked), nil
}
