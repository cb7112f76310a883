package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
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
		summary, err = d.Reader().Summary(ctx, device.Scope{})
		return err
	})
	return summary, err
}

// CopyState says whether a synced client's copy can be trusted.
type CopyState struct {
	device.Summary
	// Syncing is set while a request for snapshots is yet to get its "synced".
	Syncing bool
}

// Copy asks all owners about the copy of a client, or of one subscription. With an error, it has a part of the counts.
func (d Deployment) Copy(ctx context.Context, scope device.Scope) (state CopyState, err error) {
	// This comes first, so that the counts are at least as new as a "synced" that it relies on.
	state.Syncing = slices.ContainsFunc(scope.Subscriptions(d.Subscriptions.Streams()), func(s stream.Subscription) bool { return s.Sync.Pending() })
	err = d.askOwners(ctx, func(ctx context.Context) (err error) {
		state.Summary, err = d.Reader().Summary(ctx, scope)
		return err
	})
	return state, err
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
