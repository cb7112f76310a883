package replica

import (
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/tables"
)

const (
	tidyInterval = 5 * time.Second
	// forgetAfter keeps a replica that has just started from forgetting ids, as their requests may be about to be read again.
	forgetAfter = 10 * time.Minute
)

// tidy asks the tables' owners to write again the rows that a stale replica wrote over, and to
// forget what is old. Any replica may ask, and asking twice does no harm.
func (now *running) tidy(ctx context.Context) {
	client, names, start := now.env.Goka, now.env.Names, time.Now()
	tidyRow, _ := versioned.Marshal(tables.RegistryInput{})
	rewriteRow, _ := versioned.Marshal(tables.RouteChange{})
	tidyDevice, _ := versioned.Marshal(inventory.Change{})
	for at := range every(ctx, tidyInterval) {
		if now.working() != nil {
			continue
		}
		ids, devices := client.StaleRows(names.RegistryTable()), client.StaleRows(names.DevicesTable())
		ids = slices.Concat(ids, now.env.Subscriptions.Streams().Stop(at), now.env.Subscriptions.Ungranted())
		if at.Sub(start) > forgetAfter {
			ids = append(ids, now.env.Subscriptions.Untidy(at)...)
			devices = append(devices, now.env.Subscriptions.ForgottenDevices(at)...)
		}
		var records []*kafka.Record
		for _, id := range ids {
			records = append(records, &kafka.Record{Topic: names.RegistryInput(), Key: []byte(id), Value: tidyRow})
		}
		for _, handle := range client.StaleRows(names.RoutesTable()) {
			records = append(records, &kafka.Record{Topic: names.RoutesInput(), Key: []byte(handle), Value: rewriteRow})
		}
		for _, handle := range devices {
			records = append(records, &kafka.Record{Topic: names.DevicesInput(), Key: []byte(handle), Value: tidyDevice})
		}
		now.askToTidy(ctx, records)
	}
}

func (now *running) askToTidy(ctx context.Context, records []*kafka.Record) {
	if err := now.env.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, records); err != nil && ctx.Err() == nil {
		now.env.Log.Warn("tidying the tables", "error", err)
	}
}
