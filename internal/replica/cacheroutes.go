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

// CacheReader asks the devices' owners, by the tables as they are now if Kafka answers within a moment.
func (r *Replica) CacheReader(ctx context.Context) (device.Reader, error) {
	active := r.running.Load()
	if active == nil {
		return device.Reader{}, *r.problem.Load()
	}
	if err := active.tablesRead(); err != nil {
		return device.Reader{}, err
	}
	soon, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = active.catchUp(soon) // Without an answer, old rows are better than none.
	reader := active.deployment().Reader()
	if c := active.cache.Load(); c != nil {
		reader.Owner = c.owner
	}
	return reader, nil
}

// ReadCache reads an answer that is known to be small.
func (r *Replica) ReadCache(ctx context.Context, q device.Query) (device.Reading, error) {
	reader, err := r.CacheReader(ctx)
	if err != nil {
		return device.Reading{}, err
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
