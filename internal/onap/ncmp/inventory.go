package ncmp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

const (
	// ClockMargin dates what a read finds a little before its start, so that a lifecycle event of about that time wins
	// even if NCMP's clock is behind.
	ClockMargin = 2 * time.Second
	// changesPerWrite bounds the changes that wait in memory.
	changesPerWrite = 2000
)

// Known is a replica's copy of the inventory.
type Known interface {
	Devices() iter.Seq2[string, inventory.Facts]
	DeviceRow(handle []byte) (inventory.Device, bool)
	// Schema takes a key of the schemas table.
	Schema(key string) *schema.Schema
}

// Inventory brings cmrelay's inventory in line with NCMP's.
type Inventory struct {
	Client *Client
	Known  Known
	// Write returns once Known has the changes.
	Write func(context.Context, map[string]inventory.Change) error
	// SyncData turns cmrelay's data sync on.
	SyncData func(ctx context.Context, handles []string) error
	Log      *slog.Logger
}

// differences collects the changes that would alter a device, and writes them in pieces.
type differences struct {
	Inventory
	start   time.Time
	waiting map[string]inventory.Change
	// synced has those of them whose data sync NCMP has turned on.
	synced []string
	warn   rate.Sometimes
}

func (i Inventory) begin() *differences {
	return &differences{Inventory: i, start: time.Now(), waiting: map[string]inventory.Change{}, warn: rate.Sometimes{First: 3}}
}

// date is the time of what this read finds, if that is known to be no older than earliest.
func (d *differences) date(earliest int64) int64 {
	return max(earliest, d.start.Add(-ClockMargin).UnixMilli())
}

func (d *differences) add(ctx context.Context, handle string, change inventory.Change) error {
	if err := change.Check(handle); err != nil {
		d.warn.Do(func() { d.Log.Warn("a device of NCMP's can't be stored", "error", err) })
		return nil //nolint:nilerr // The other devices still count.
	}
	// With the start as its Written, the change also yields to an import that is made during the read.
	change.Written, change.At = d.start.UnixMilli(), d.date(change.At)
	old, found := d.Known.DeviceRow([]byte(handle))
	next := old.Apply(change)
	// The times alone are not worth a write.
	if found && next.Facts == old.Facts && next.Deleted == old.Deleted && next.DataSync == old.DataSync && next.NeedsRead() == old.NeedsRead() {
		return nil
	}
	if next.DataSync && !old.DataSync {
		d.synced = append(d.synced, handle)
	}
	if d.waiting[handle] = change; len(d.waiting) < changesPerWrite {
		return nil
	}
	return d.flush(ctx)
}

func (d *differences) flush(ctx context.Context) error {
	if len(d.waiting) == 0 {
		return nil
	}
	defer clear(d.waiting)
	// This comes first, because once a row has NCMP's switch, no read takes that as news.
	if synced := d.synced; len(synced) > 0 {
		d.synced = nil
		if err := d.SyncData(ctx, synced); err != nil {
			return err
		}
	}
	return d.Write(ctx, d.waiting)
}

// Read takes over the devices' facts, and counts the devices. What came before a failure is kept. A device is deleted
// only if a whole answer lacks it, and NCMP says so again when it is asked for that device.
func (i Inventory) Read(ctx context.Context) (devices int, err error) {
	d, seen := i.begin(), map[string]struct{}{}
	err = i.Client.Search(ctx, func(found inventory.Found) error {
		if seen[found.Handle] = struct{}{}; found.State.Name == "DELETING" {
			return nil
		}
		return d.add(ctx, found.Handle, d.listed(found))
	})
	if err = errors.Join(err, d.flush(ctx)); err != nil {
		return 0, err
	}
	return len(seen), errors.Join(d.deleteMissing(ctx, seen), d.flush(ctx))
}

// changeOf has what NCMP says of a device. That is no older than its state, so an event from before can't undo it.
func changeOf(found inventory.Found) inventory.Change {
	change := found.Change()
	change.State, change.DataSync, change.At = found.State.Name, &found.State.DataSync, found.Updated()
	return change
}

func isReady(found inventory.Found) bool {
	return cmp.Or(found.State.Name, inventory.Ready) == inventory.Ready
}

// listed is the change for a device of the search. If its modules must be read, then its tag and its data sync are
// left to that read, so that it goes straight from the old schema to the new one, and is loaded with that.
func (d *differences) listed(found inventory.Found) inventory.Change {
	change := changeOf(found)
	row, _ := d.Known.DeviceRow([]byte(found.Handle))
	tag := *cmp.Or(found.ModuleSetTag, &row.ModuleSetTag)
	retagged := tag != row.ModuleSetTag && (row.ModuleSetTag != "" || row.Modules != "")
	// Without its events, only the state's time tells that a device without a tag may have been upgraded.
	unknown := tag == "" && found.State.Name != "" &&
		(found.Updated() > row.StateAt || row.Modules != inventory.NoModules && d.Known.Schema(schema.Untagged+row.Modules) == nil)
	if retagged {
		change.ModuleSetTag = nil
	}
	if change.Unread = isReady(found) && (retagged || unknown); change.Unread {
		change.DataSync = nil
	}
	change.Read = !change.Unread && tag != "" && !row.ModulesUnread
	return change
}

func (d *differences) deleteMissing(ctx context.Context, seen map[string]struct{}) error {
	unclear := 0
	for handle := range d.Known.Devices() {
		if _, found := seen[handle]; found {
			continue
		}
		_, err := d.Client.Device(ctx, handle)
		if errors.Is(err, errNoSuchHandle) {
			err = d.add(ctx, handle, inventory.Change{Deleted: true})
		} else if refused, ok := errors.AsType[statusError](err); ok && refused.code < 500 {
			// NCMP can't be asked for this id. That must not keep the others from being deleted.
			unclear, err = unclear+1, nil
		}
		if err != nil {
			return fmt.Errorf("ask for a device that the search left out: %w", err)
		}
	}
	if unclear > 0 {
		d.Log.Warn("some devices are kept that NCMP neither lists nor says to be gone: cmrelay device delete removes them", "devices", unclear)
	}
	return nil
}

// ReadPlugins notes which of some plugins has each known device's data.
func (i Inventory) ReadPlugins(ctx context.Context, plugins []string) (err error) {
	d, owners, shared := i.begin(), map[string]*string{}, map[string]bool{}
	for _, plugin := range plugins {
		handles, failure := i.Client.HandlesOf(ctx, plugin)
		err = errors.Join(err, failure)
		for _, handle := range handles {
			if other := owners[handle]; other != nil && *other != plugin {
				shared[handle] = true
			}
			owners[handle] = &plugin
		}
	}
	if len(shared) > 0 {
		maps.DeleteFunc(owners, func(handle string, _ *string) bool { return shared[handle] })
		data, failure := i.dataPlugins(ctx, plugins)
		err = errors.Join(err, failure)
		maps.Copy(owners, data)
	}
	for handle, plugin := range owners {
		if row, found := i.Known.DeviceRow([]byte(handle)); !found || row.Deleted {
			continue
		}
		if err := d.add(ctx, handle, inventory.Change{Plugin: plugin}); err != nil {
			return err
		}
	}
	return errors.Join(err, d.flush(ctx))
}

// dataPlugins is for devices that are in several plugins' lists, which don't say what a plugin does. As in NCMP, a
// plugin for data comes before one for everything.
func (i Inventory) dataPlugins(ctx context.Context, plugins []string) (map[string]*string, error) {
	owners := map[string]*string{}
	for _, leaf := range [...]string{"dmi-service-name", "dmi-data-service-name"} {
		for _, plugin := range plugins {
			handles, err := i.Client.handlesWith(ctx, leaf, plugin)
			if err != nil {
				return nil, err
			}
			for _, handle := range handles {
				owners[handle] = &plugin
			}
		}
	}
	return owners, nil
}
