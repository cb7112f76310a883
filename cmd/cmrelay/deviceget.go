package main

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// unknownState stands for the state of a tree whose owner doesn't answer.
const unknownState device.State = "unknown"

func getDevice(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	return admin.WithTables(ctx, s.Config, func(d admin.Deployment) error {
		shown := shownDevice{takenDevice: describeDevice(d.Subscriptions, c.Args().First())}
		if d.Subscriptions.DataSync([]byte(shown.Handle)) != 0 {
			shown.Cache = readTreeStatus(ctx, d, shown.Handle)
		} else if shown.NotInInventory {
			return noSuchDevice(c.Args().First())
		}
		return output(c, shown, shown.print)
	})
}

// shownDevice has no Cache while its data sync is off.
type shownDevice struct {
	takenDevice
	Cache *treeStatus `json:"cache,omitempty"`
}

type treeStatus struct {
	device.Status
	// Error says why the state is unknown.
	Error string `json:"error,omitempty"`
}

func readTreeStatus(ctx context.Context, d admin.Deployment, handle string) *treeStatus {
	status, err := d.TreeStatus(ctx, handle)
	if err != nil {
		return &treeStatus{device.Status{State: unknownState}, err.Error()}
	}
	return &treeStatus{Status: status}
}

func (d shownDevice) print(w io.Writer) error {
	table := terminal.NewTable(w)
	d.addRows(table)
	if d.Cache == nil {
		table.Row("DATA SYNC", "off")
	} else {
		table.Row("DATA SYNC", "on")
		d.Cache.addRows(table)
	}
	return table.Flush()
}

func (s treeStatus) addRows(table terminal.Table) {
	table.Row("STATE", s.State)
	if s.Error != "" {
		table.Row("REASON", s.Error)
		return
	}
	if s.State == device.Stale {
		table.Row("REASON", s.Reason)
		table.Row("SINCE", timestamp(s.Since))
	}
	if s.Failure != "" {
		table.Row("LOAD FAILED", s.Failure)
	}
	table.Row("LOADED", timestamp(s.Loaded))
	table.Row("CHANGED", timestamp(s.Changed))
}

// takenDevice is a device, and why each of its subscriptions takes it.
type takenDevice struct {
	inventory.Public
	NotInInventory bool      `json:"notInInventory,omitempty"`
	TakenBy        []takenBy `json:"takenBy"`
}

type takenBy struct {
	Subscription string `json:"subscriptionId"`
	Target       string `json:"target"`
}

func describeDevice(all *routing.Subscriptions, id string) takenDevice {
	handle, facts, known := all.Facts(id)
	subscribers := []takenBy{}
	for _, one := range admin.Subscribers(all, handle) {
		subscribers = append(subscribers, takenBy{one.Subscription, cmp.Or(one.Target, handle)})
	}
	slices.SortFunc(subscribers, func(a, b takenBy) int {
		return cmp.Or(cmp.Compare(a.Subscription, b.Subscription), cmp.Compare(a.Target, b.Target))
	})
	return takenDevice{facts.Public(handle), !known, slices.Compact(subscribers)}
}

func (d takenDevice) print(w io.Writer) error {
	table := terminal.NewTable(w)
	d.addRows(table)
	return table.Flush()
}

func (d takenDevice) addRows(table terminal.Table) {
	table.Row("CM-HANDLE", d.Handle)
	if d.NotInInventory {
		table.Row("INVENTORY", "lacks it")
	} else {
		table.Row("ALTERNATE ID", d.AlternateID)
		table.Row("MODULE SET TAG", d.ModuleSetTag)
		table.Row("PLUGIN", d.Plugin)
		table.Row("PROPERTIES", d.Properties)
	}
	for _, one := range d.TakenBy {
		table.Row("TAKEN BY", one.Subscription+" as "+one.Target)
	}
}
