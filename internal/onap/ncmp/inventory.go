package ncmp

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

const (
	// clockMargin dates what a read finds a little before its start, so that a lifecycle event of about that time wins
	// even if NCMP's clock is behind.
	clockMargin = 2 * time.Second
	// changesPerWrite bounds the changes that wait in memory.
	changesPerWrite = 2000
)

// Known is a replica's copy of the inventory.
type Known interface {
	Devices() iter.Seq2[string, inventory.Facts]
	DeviceRow(handle []byte) (inventory.Device, bool)
}

// Inventory brings cmrelay's inventory in line with NCMP's.
type Inventory struct {
	Client *Client
	Known  Known
	// Write returns once Known has the changes.
	Write func(context.Context, map[string]inventory.Change) error
	Log   *slog.Logger
}

// differences collects the changes that would alter a device, and writes them in pieces.
type differences struct {
	Inventory
	start   time.Time
	waiting map[string]inventory.Change
	warn    rate.Sometimes
}

func (i Inventory) begin() *differences {
	return &differences{Inventory: i, start: time.Now(), waiting: map[string]inventory.Change{}, warn: rate.Sometimes{First: 3}}
}

func (d *differences) add(ctx context.Context, handle string, change inventory.Change) error {
	if err := change.Check(handle); err != nil {
		d.warn.Do(func() { d.Log.Warn("a device of NCMP's can't be stored", "error", err) })
		return nil //nolint:nilerr // The other devices still count.
	}
	// With the start as its Written, the change also yields to an import that is made during the read.
	change.Written, change.At = d.start.UnixMilli(), d.start.Add(-clockMargin).UnixMilli()
	old, found := d.Known.DeviceRow([]byte(handle))
	if next := old.Apply(change); found && next.Facts == old.Facts && next.Deleted == old.Deleted {
		return nil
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
		return d.add(ctx, found.Handle, found.Change())
	})
	if err = errors.Join(err, d.flush(ctx)); err != nil {
		return 0, err
	}
	return len(seen), errors.Join(d.deleteMissing(ctx, seen), d.flush(ctx))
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

// ReadPlugins notes which of the known devices belong to each of some plugins.
func (i Inventory) ReadPlugins(ctx context.Context, plugins []string) (err error) {
	d, owned := i.begin(), map[string]struct{}{}
	for _, plugin := range plugins {
		handles, failure := i.Client.HandlesOf(ctx, plugin)
		err = errors.Join(err, failure)
		for _, handle := range handles {
			// A device may have one plugin for its data and another for its modules. The first one named keeps it.
			_, taken := owned[handle]
			if row, found := i.Known.DeviceRow([]byte(handle)); taken || !found || row.Deleted {
				continue
			}
			owned[handle] = struct{}{}
			if err := d.add(ctx, handle, inventory.Change{Plugin: &plugin}); err != nil {
				return err
			}
		}
	}
	return errors.Join(err, d.flush(ctx))
}
