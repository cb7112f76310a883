package admin

import (
	"context"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
)

// statusPatience bounds a question about trees' states. They are only a part of what a command shows.
const statusPatience = 8 * time.Second

// The reasons why a tree's state is unknown.
var (
	errNoCache = errors.New("no replica runs the cache")
	errSilent  = errors.New("a partition of the cache has no owner that answers")
)

// TreeStatus asks a cached device's owner.
func (d Deployment) TreeStatus(ctx context.Context, handle string) (status device.Status, err error) {
	err = d.askOwners(ctx, func(ctx context.Context) error {
		reading, err := d.Reader().Read(ctx, device.Query{Handle: handle, StateOnly: true})
		status = reading.Status
		return err
	})
	return status, err
}

// CountTrees asks all owners, and needs no Subscriptions. With an error, it has the counts of those that have answered.
func (d Deployment) CountTrees(ctx context.Context) (summary device.Summary, err error) {
	err = d.askOwners(ctx, func(ctx context.Context) (err error) {
		summary, err = d.Reader().Summary(ctx)
		return err
	})
	return summary, err
}

// askOwners doesn't wait for an answer that nobody can give.
func (d Deployment) askOwners(ctx context.Context, ask func(context.Context) error) error {
	if readers, err := d.Cluster.Readers(ctx, d.Names.CacheGroup(), d.Names.CacheInput()); err == nil && readers == 0 {
		return errNoCache
	}
	err := within(ctx, statusPatience, ask)
	if errors.Is(err, device.ErrNoOwner) || errors.Is(err, context.DeadlineExceeded) {
		return errSilent
	}
	return err
}
