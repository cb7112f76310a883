package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
)

// Imported counts what an import has changed.
type Imported struct {
	Clients       int `json:"clients"`
	Schemas       int `json:"schemas"`
	Devices       int `json:"devices"`
	DataSync      int `json:"dataSync"`
	Subscriptions int `json:"subscriptions"`
	Replays       int `json:"replays"`
	// Refused says, by id, why a subscription is not as the export has it.
	Refused map[string]string `json:"refused,omitempty"`
}

// Import makes what an export has, where the tables that WithTables has read differ from it. It deletes nothing. The grants
// come first, so that no subscription is ever without its own. With a time, each client then gets a replay from it.
// The timeout is for each step.
func (d Deployment) Import(ctx context.Context, x Export, replayFrom time.Time, timeout time.Duration) (done Imported, err error) {
	steps := []func(context.Context) error{func(ctx context.Context) (err error) {
		done.Clients, err = d.SetClients(ctx, x.Clients)
		return err
	}}
	for _, tag := range slices.Sorted(maps.Keys(x.Schemas)) {
		wanted, _ := schema.New(x.Schemas[tag]) // ReadExport has checked it.
		if !slices.ContainsFunc(d.Subscriptions.Schemas(), func(s schema.Tagged) bool { return s.Tag == tag && s.ID == wanted.ID }) {
			steps = append(steps, func(ctx context.Context) error { return d.SetSchema(ctx, tag, new(x.Schemas[tag])) })
			done.Schemas++
		}
	}
	for _, step := range steps {
		if err := within(ctx, timeout, step); err != nil {
			return done, err
		}
	}

	devices := map[string]inventory.Change{}
	for _, device := range x.Devices {
		if handle, facts, known := d.Subscriptions.Facts(device.Handle); !known || facts.Public(handle) != device {
			devices[device.Handle] = changeOf(device)
		}
	}
	if done.Devices, err = len(devices), d.SetDevices(ctx, "device import", devices, timeout); err != nil {
		return done, err
	}

	off := slices.DeleteFunc(slices.Clone(x.DataSync), func(handle string) bool { return d.Subscriptions.DataSync([]byte(handle)) != 0 })
	done.DataSync, err = len(off), inParts(ctx, off, timeout, func(ctx context.Context, part []string) (err error) {
		d.SetDataSyncOfAll(ctx, part, true, func(_ string, outcome error) { err = cmp.Or(err, outcome) })
		return err
	})
	if err != nil {
		return done, err
	}
	return done, d.importSubscriptions(ctx, x.Subscriptions, replayFrom, timeout, &done)
}

func (d Deployment) importSubscriptions(ctx context.Context, wanted []ExportedSubscription, replayFrom time.Time, timeout time.Duration, done *Imported) error {
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(s ExportedSubscription) bool { return s.Options.Stopped(time.Now()) })
	var inputs []tables.RegistryInput
	for _, s := range wanted {
		if row := d.Subscriptions.Registration(s.ID); !row.Live || s.isIn(row) && !d.Subscriptions.Routed(s.ID) {
			inputs = append(inputs, tables.RegistryInput{Request: s.request(subscription.Create), Forced: true})
		} else if !s.isIn(row) {
			inputs = append(inputs, tables.RegistryInput{Request: s.request(subscription.Modify), Forced: true})
		}
	}
	if err := inParts(ctx, inputs, timeout, d.request); err != nil {
		return err
	}
	var after *routing.Subscriptions
	if err := within(ctx, timeout, func(ctx context.Context) (err error) {
		after, err = d.ReadTables(ctx, d.Names.RegistryTable())
		return err
	}); err != nil {
		return err
	}
	done.Refused = map[string]string{}
	replays := map[string]tables.RegistryInput{} // A replay is of all a client's subscriptions.
	for _, s := range wanted {
		if row := after.Registration(s.ID); !s.isIn(row) {
			done.Refused[s.ID] = cmp.Or(row.Refusal, &subscription.Refusal{Detail: "A later request has changed it."}).Detail
		} else if client, _ := subscription.ClientOf(s.ID); !replayFrom.IsZero() && !s.Job.Clientless() {
			replays[client] = tables.RegistryInput{Request: &subscription.Request{Kind: subscription.Resync, ID: s.ID, From: replayFrom}}
		}
	}
	done.Subscriptions, done.Replays = max(0, len(inputs)-len(done.Refused)), len(replays)
	return inParts(ctx, slices.Collect(maps.Values(replays)), timeout, d.request)
}
