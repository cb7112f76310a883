package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
)

// loader reads devices through NCMP and loads them. Each replica sees to its own partitions of the cache.
type loader struct {
	*Replica
	active *running
	owner  *device.Owner
}

func (r *Replica) loadFromNCMP(ctx context.Context, active *running, owner *device.Owner) {
	defer r.ncmpMetrics.LoadsWaiting.Set(0)
	l := &loader{Replica: r, active: active, owner: owner}
	ncmp.Loader[device.Tree]{Wanted: l.wanted, Load: l.load, Log: r.log}.Run(ctx)
}

func (l *loader) wanted() []device.Tree {
	trees := l.owner.Unloaded()
	l.ncmpMetrics.LoadsWaiting.Set(float64(len(trees)))
	return trees
}

func (l *loader) load(ctx context.Context, cached device.Tree) error {
	// Another replica, or an operator, may just have loaded it.
	if done, err := l.done(ctx, cached); done || err != nil {
		return err
	}
	err := l.readAndLoad(ctx, cached)
	if ctx.Err() == nil {
		l.ncmpMetrics.CountLoad(err)
	}
	if err != nil {
		return fmt.Errorf("cm-handle %.100q: %w", cached.Handle, err)
	}
	return nil
}

func (l *loader) readAndLoad(ctx context.Context, cached device.Tree) error {
	// The device has every change that the cache has applied before it is read. All later ones go on top.
	deployment := l.active.deployment()
	load, err := deployment.BeginLoad(ctx, cached, 0)
	if err != nil {
		return err
	}
	data, err := l.ncmp.Data(ctx, cached.Handle)
	if err != nil {
		return err
	}
	if err := device.CheckLoad(data, l.cfg.ListKeys); err != nil {
		return fmt.Errorf("the answer is not a device's data: %w", err)
	}
	if done, err := l.done(ctx, cached); done || err != nil {
		return err
	}
	// This waits for as long as the cache takes, since sending the data again would only add to its work.
	applied, err := deployment.FinishLoad(ctx, load, data)
	if err != nil {
		return err
	}
	if done, err := l.done(ctx, cached); done || err != nil {
		return err
	} else if applied == nil {
		return errors.New("the data was sent, and no replica reads the cache's input now")
	}
	return errors.New("the cache has set the data aside: see cmrelay dead-letters list")
}

// done reports whether a tree is loaded, is another replica's, or its epoch is over, by the tables as they are now.
func (l *loader) done(ctx context.Context, cached device.Tree) (bool, error) {
	if err := l.active.catchUp(ctx); err != nil {
		return false, err
	}
	loaded, owned := l.owner.Loaded(cached)
	return loaded || !owned || l.active.env.Subscriptions.DataSync([]byte(cached.Handle)) != cached.Epoch, nil
}
