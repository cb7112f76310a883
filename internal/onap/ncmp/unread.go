package ncmp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

const (
	// devicesAtOnce bounds the requests for single devices.
	devicesAtOnce = 4
	// devicesPerRound keeps a device that turns READY from waiting behind thousands.
	devicesPerRound = 500
)

// Unread reads single devices, for what their lifecycle events leave open. One goroutine at a time may use it.
type Unread struct {
	Inventory
	Schemas *Schemas

	retries retries[string]
	warn    rate.Sometimes
}

// Read tries the first of the cm-handles whose turn it is. It reports whether it got on, and more are waiting.
func (u *Unread) Read(ctx context.Context, handles []string) (more bool, err error) {
	due := u.inTurn(handles)
	round := due[:min(len(due), devicesPerRound)]
	d, changes, failures := u.begin(), make([]*inventory.Change, len(round)), make([]error, len(round))
	var reads errgroup.Group
	reads.SetLimit(devicesAtOnce)
	for i, handle := range round {
		reads.Go(func() error {
			changes[i], failures[i] = u.read(ctx, handle)
			return nil
		})
	}
	if _ = reads.Wait(); ctx.Err() != nil {
		return false, ctx.Err()
	}
	for i, handle := range round {
		if failures[i] != nil {
			wait := u.retries.failed(handle)
			u.warn.Do(func() {
				u.Log.Warn("a device was not read from NCMP", "cm_handle", handle, "error", failures[i], "retry_in", wait.String())
			})
		} else {
			more = len(due) > len(round)
		}
		if changes[i] != nil {
			err = errors.Join(err, d.add(ctx, handle, *changes[i]))
		}
	}
	return more, errors.Join(err, d.flush(ctx))
}

// inTurn leaves out the cm-handles that wait after a failure, and forgets the failures of those no longer unread.
func (u *Unread) inTurn(handles []string) (due []string) {
	if u.retries == nil {
		u.retries, u.warn = retries[string]{}, rate.Sometimes{First: 3, Interval: 10 * time.Second}
	}
	failed := map[string]bool{}
	for _, handle := range handles {
		if u.retries[handle] != nil {
			failed[handle] = true
		}
		if u.retries.due(handle) {
			due = append(due, handle)
		}
	}
	maps.DeleteFunc(u.retries, func(handle string, _ *retry) bool { return !failed[handle] })
	return due
}

// read may give a change beside its error, with the facts that it got.
func (u *Unread) read(ctx context.Context, handle string) (*inventory.Change, error) {
	row, _ := u.Known.DeviceRow([]byte(handle))
	// The answer is newer than all in the row, whatever the clocks say.
	after := max(row.Newest(), row.Unread) + 1
	found, err := u.Client.Device(ctx, handle)
	switch {
	case errors.Is(err, errNoSuchHandle) && row.Deleted, errors.Is(err, errNoSuchHandle) && row.DeleteDue != 0:
		return &inventory.Change{At: after, Read: true, Deleted: true}, nil
	case err != nil: // For a device that is gone, this ends with its delete event, or with the next whole read.
		return nil, err
	case found.State.Name == "DELETING":
		return nil, errors.New("NCMP is deleting it")
	case found.Handle != handle && found.Handle != "": // NCMP has taken the id for another device's alternate id.
		return &inventory.Change{At: after, Read: true, Deleted: true}, nil
	}
	change := changeOf(found)
	if err := change.Check(handle); err != nil {
		return nil, err
	}
	tag := row.ModuleSetTag
	if found.ModuleSetTag != nil {
		tag = *found.ModuleSetTag
	}
	change.At, change.ModuleSetTag = max(change.At, after), nil
	if isReady(found) {
		modules, err := u.Schemas.of(ctx, handle, tag, row)
		if err != nil {
			return &change, fmt.Errorf("its modules: %w", err)
		}
		change.ModuleSetTag, change.Modules = &tag, &modules
	}
	change.Read = true
	return &change, nil
}
