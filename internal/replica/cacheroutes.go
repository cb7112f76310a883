package replica

import (
	"context"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
)

// httpSource is what the audit trail says of a change through a route or a page.
const httpSource = "a replica's HTTP route"

// SetDataSync turns a cm-handle's data sync on or off.
func (r *Replica) SetDataSync(ctx context.Context, handle string, on bool) error {
	active := r.running.Load()
	if active == nil {
		return *r.problem.Load()
	}
	if err := active.catchUp(ctx); err != nil { // It may be the alternate id of a new device.
		return err
	}
	d := active.deployment()
	d.Source = httpSource
	return d.SetDataSync(ctx, handle, on)
}

// Deployment is the replica's, with the tables as they are now if Kafka answers within a moment.
func (r *Replica) Deployment(ctx context.Context) (admin.Deployment, error) {
	active := r.running.Load()
	if active == nil {
		return admin.Deployment{}, *r.problem.Load()
	}
	if err := active.tablesRead(); err != nil {
		return admin.Deployment{}, err
	}
	soon, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = active.catchUp(soon) // Without an answer, old rows are better than none.
	d := active.deployment()
	d.Source = httpSource
	if c := active.cache.Load(); c != nil {
		d.Owner = c.owner
	}
	return d, nil
}

// ReadCache reads an answer that is known to be small.
func (r *Replica) ReadCache(ctx context.Context, q device.Query) (device.Reading, error) {
	d, err := r.Deployment(ctx)
	if err != nil {
		return device.Reading{}, err
	}
	return d.Reader().Read(ctx, q)
}

// ErrUnknownDevice is for an id that the inventory lacks, and that has no data sync either.
var ErrUnknownDevice = errors.New("no device has this id")

// SyncState says whether a device's data sync is on, and whether its tree is synced.
func (r *Replica) SyncState(ctx context.Context, id string) (on, synced bool, err error) {
	reading, err := r.ReadCache(ctx, device.Query{Handle: id, StateOnly: true})
	subscriptions := r.Subscriptions()
	if !errors.Is(err, device.ErrOff) || subscriptions == nil {
		return true, reading.State == device.Synced, err
	}
	// Without an inventory, any id may be a device's.
	if _, _, known := subscriptions.Facts(id); !known && subscriptions.DeviceCount() > 0 {
		return false, false, ErrUnknownDevice
	}
	return false, false, nil
}
