package replica

import (
	"context"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
)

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
	d.Source = "a replica's HTTP route"
	return d.SetDataSync(ctx, handle, on)
}

// ReadCache asks the device's owner, by the tables as they are now if Kafka answers within a moment. The query
// may have an alternate id.
func (r *Replica) ReadCache(ctx context.Context, q device.Query) (device.Reading, error) {
	active := r.running.Load()
	if active == nil {
		return device.Reading{}, *r.problem.Load()
	}
	if err := active.tablesRead(); err != nil {
		return device.Reading{}, err
	}
	soon, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = active.catchUp(soon) // Without an answer, old rows are better than none.
	reader := active.deployment().Reader()
	if c := active.cache.Load(); c != nil {
		reader.Owner = c.owner
	}
	return reader.Read(ctx, q)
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
