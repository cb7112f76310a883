package replica

import (
	"context"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
)

// loadFromNCMP reads the devices whose trees need a load. Each replica sees to its own partitions of the cache.
func (r *Replica) loadFromNCMP(ctx context.Context, owner *device.Owner) {
	defer r.ncmpMetrics.LoadsWaiting.Set(0)
	ncmp.Loader[device.Wanted]{
		AtOnce: r.cfg.NCMP.Loads, Log: r.log, Routine: func(wanted device.Wanted) bool { return wanted.Routine },
		Wanted: func() []device.Wanted {
			wanted := owner.Wanted()
			r.ncmpMetrics.LoadsWaiting.Set(float64(len(wanted)))
			return wanted
		},
		Load: func(ctx context.Context, wanted device.Wanted, sent func(int)) error {
			return r.load(ctx, owner, wanted, sent)
		},
	}.Run(ctx)
}

func (r *Replica) load(ctx context.Context, owner *device.Owner, wanted device.Wanted, sent func(bytes int)) error {
	tried := false
	err := owner.Load(ctx, wanted, func(ctx context.Context) ([]byte, error) {
		tried = true
		data, err := r.ncmp.Data(ctx, wanted.Handle)
		if err != nil {
			return nil, err
		}
		if err := device.CheckLoad(data, r.cfg.ListKeys); err != nil {
			return nil, fmt.Errorf("the answer is not a device's data: %w", err)
		}
		return data, nil
	}, sent)
	if tried && ctx.Err() == nil {
		r.ncmpMetrics.CountLoad(err)
	}
	if err != nil {
		return fmt.Errorf("cm-handle %.100q: %w", wanted.Handle, err)
	}
	return nil
}
