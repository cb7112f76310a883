package replica

import (
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

const (
	tidyInterval    = 5 * time.Second
	rerouteInterval = time.Second
	// forgetAfter keeps a replica that has just started from forgetting ids, as their requests may be about to be read again.
	forgetAfter = 10 * time.Minute
)

// tidy asks the tables' owners to write again the rows that a stale replica wrote over, and to
// forget what is old. Any replica may ask, and asking twice does no harm.
func (active *running) tidy(ctx context.Context) {
	client, names, start := active.env.Goka, active.env.Names, time.Now()
	for at := range every(ctx, tidyInterval) {
		if active.working() != nil {
			continue
		}
		ids, devices := client.StaleRows(names.RegistryTable()), client.StaleRows(names.DevicesTable())
		ids = slices.Concat(ids, active.env.Subscriptions.Streams().Stop(at), active.env.Subscriptions.Ungranted())
		if at.Sub(start) > forgetAfter {
			ids = append(ids, active.env.Subscriptions.Untidy(at)...)
			devices = append(devices, active.env.Subscriptions.ForgottenDevices(at)...)
		}
		askToTidy[tables.RegistryInput](ctx, active.env, names.RegistryInput(), ids)
		askToTidy[tables.RouteChange](ctx, active.env, names.RoutesInput(), client.StaleRows(names.RoutesTable()))
		askToTidy[inventory.Change](ctx, active.env, names.DevicesInput(), devices)
	}
}

// reroute has the registry send the entries of the subscriptions whose revision record the routes table lacks. It is for
// the replica that has the registry, because one of an earlier release would not send them.
func (active *running) reroute(ctx context.Context) {
	env, names := active.env, active.env.Names
	for range every(ctx, rerouteInterval) {
		// Entries that are on their way must not be sent again, or a backlog would feed itself.
		if len(env.Subscriptions.LackingRevisions()) > 0 &&
			env.Cluster.AwaitEnd(ctx, names.RegistryGroup(), names.RegistryInput()) == nil &&
			env.Cluster.AwaitEnd(ctx, names.RoutesGroup(), names.RoutesInput()) == nil && active.catchUp(ctx) == nil {
			askToTidy[tables.RegistryInput](ctx, env, names.RegistryInput(), env.Subscriptions.LackingRevisions())
		}
	}
}

// askToTidy sends an empty input for each key to a table's owner.
func askToTidy[Input any](ctx context.Context, env processor.Env, topic string, keys []string) {
	empty, _ := versioned.Marshal(*new(Input)) // It has nothing that could fail.
	var records []*kafka.Record
	for _, key := range keys {
		records = append(records, &kafka.Record{Topic: topic, Key: []byte(key), Value: empty})
	}
	if err := env.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, records); err != nil && ctx.Err() == nil {
		env.Log.Warn("tidying the tables", "error", err)
	}
}
