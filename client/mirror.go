package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/mirror"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

var (
	// ErrEnded says that all of a mirror's subscriptions were deleted, revoked or stopped.
	ErrEnded = mirror.ErrEnded
	// ErrNotFound says that a mirror has no such device, or no such node.
	ErrNotFound = mirror.ErrNotFound
)

// MirrorConfig says what to mirror. Only Subscriptions is required.
type MirrorConfig struct {
	// Subscriptions are those of one client. Each is created with SyncOnStart, or modified if it exists with other
	// terms. One that has only an ID is taken as it is, and must exist with SyncOnStart.
	Subscriptions []Subscription

	// StateDir, if set, is a folder in which the copy outlasts the process. A mirror that starts with it reads on where
	// the last one stopped, and asks for no snapshot. Each mirror needs a folder of its own, which is made if it is missing.
	StateDir string
	// Group, if set, names a Kafka consumer group. The mirrors in it share the topic's partitions, and each holds only the
	// devices of its own. They must have the same Subscriptions.
	Group string
	// SessionTimeout is how long the group waits for a mirror that has died, or has stopped with a StateDir, before the
	// others take its devices. It defaults to 20 seconds. Kafka takes no less than 6 by default.
	SessionTimeout time.Duration

	// OnChange is called after each change, and OnNotice once for each notice. They are called in order, by Run, which
	// waits for them. They may read the mirror, but not wait for it to be synced. After a crash with a StateDir, the last
	// calls may come again.
	OnChange func(Change)
	OnNotice func(Notice)
}

// Change says that a device's tree is different now.
type Change struct {
	CmHandle string
	// AlternateID is the device's, such as its FDN, if it has one.
	AlternateID string
	// Time is the ce_time of the device's event or, without one, when that reached the source. For a snapshot, a repair
	// or a removal it is when that was made.
	Time time.Time
	// Snapshot is set if the whole tree is new, and Removed if it is gone. Otherwise Edits were applied to it.
	Snapshot, Removed bool
	Edits             []Edit
	// Restored is set beside Snapshot if the tree comes from the StateDir. Time is then that of its last change.
	Restored bool
	// Released is set beside Removed if the device is still subscribed to, and goes to another mirror of the Group.
	Released bool
}

// Mirror holds, in memory, each subscribed device's data as far as the filters take it. Any goroutine may read it.
type Mirror struct{ mirror *mirror.Mirror }

// Mirror prepares a mirror, which is empty until it is run.
func (c *Client) Mirror(cfg MirrorConfig) (*Mirror, error) {
	name, err := clientOf(cfg.Subscriptions)
	if err != nil {
		return nil, err
	}
	if cfg.SessionTimeout != 0 && (cfg.Group == "" || cfg.SessionTimeout < time.Second) {
		return nil, errors.New("MirrorConfig.SessionTimeout needs a Group, and is at least a second")
	}
	inner := mirror.Config{
		Connection: c.conn, Topic: c.names.ClientTopic(name), Requests: c.requests, Log: c.log,
		StateDir: cfg.StateDir, Group: cfg.Group, SessionTimeout: cfg.SessionTimeout,
	}
	for _, sub := range cfg.Subscriptions {
		inner.Subscriptions = append(inner.Subscriptions, sub.request(subscription.Create))
	}
	if cfg.OnChange != nil {
		inner.OnChange = func(change mirror.Change) { cfg.OnChange(changeOf(change)) }
	}
	if cfg.OnNotice != nil {
		inner.OnNotice = func(notice stream.Notice) { cfg.OnNotice(noticeOf(notice)) }
	}
	return &Mirror{mirror.New(inner)}, nil
}

func clientOf(subscriptions []Subscription) (name string, err error) {
	if len(subscriptions) == 0 {
		return "", errors.New("a mirror needs a subscription")
	}
	for i, sub := range subscriptions {
		before := name
		if name, err = subscription.ClientOf(sub.ID); err != nil {
			return "", err
		} else if i > 0 && name != before {
			return "", fmt.Errorf("the subscriptions are those of %s and of %s: give each client a mirror of its own", before, name)
		}
	}
	return name, nil
}

func changeOf(inner mirror.Change) Change {
	return Change{
		CmHandle: inner.Handle, AlternateID: inner.AlternateID, Time: inner.Time, Edits: editsOf(inner.Edits),
		Snapshot: inner.Edits == nil && !inner.Removed, Removed: inner.Removed, Restored: inner.Restored, Released: inner.Released,
	}
}

// Run subscribes, asks for the snapshots that it lacks, and keeps the mirror up to date. Call it once.
//
// It returns when ctx ends, with [ErrEnded], if it can't subscribe, join its Group or use its StateDir, or if
// [Client.Modify] takes SyncOnStart away. It outlasts any other fault, and asks for a resync after each gap that one
// would mend. The subscriptions stay when it returns, and so do the trees.
func (m *Mirror) Run(ctx context.Context) error { return public(m.mirror.Run(ctx)) }

// Synced waits until the mirror has all the snapshots that it asked for, and all that its Client's Modify, Resync and
// Replay calls have asked for. It then has every change from before those requests. If Run has returned, so does
// Synced, with the same error. It doesn't show that cmrelay is still at work: [Mirror.AsOf] does. In a Group it is
// about the partitions that this mirror has at the time, as all its methods are.
func (m *Mirror) Synced(ctx context.Context) error { return public(m.mirror.Synced(ctx)) }

// Devices lists the cm-handles that have a tree, in order.
func (m *Mirror) Devices() []string { return m.mirror.Devices() }

// Partitions lists those of the client's topic that it holds, in order. Without a Group, that is all of them.
func (m *Mirror) Partitions() []int32 { return m.mirror.Partitions() }

// Missing lists the devices whose data cmrelay has yet to load. Such a device has no tree, or one with only what its
// events have brought.
func (m *Mirror) Missing() []string { return m.mirror.Missing() }

// Stale lists the devices that may have missed a change. One whose tree is stale in cmrelay too is listed until cmrelay
// has repaired it, and any other until its next snapshot. A device that has gap after gap is asked for less and less
// often, and Synced doesn't wait for that. A device for which somebody has taken SyncOnStart away is stale until its
// changes come again.
func (m *Mirror) Stale() []string { return m.mirror.Stale() }

// AsOf is the time, by cmrelay's clock, before which the mirror has every reported change of the devices that are
// neither missing nor stale. It is zero until the mirror is first synced, or as the StateDir has it. If each
// subscription has a Heartbeat, it keeps up with the clock however quiet the network is, and stands still while cmrelay
// is down or behind. In a Group it goes back when the mirror gains a partition, until that is synced.
func (m *Mirror) AsOf() time.Time { return m.mirror.AsOf() }

// Get gives a node with all below it, in the form of "cmrelay cache get". The path "/" is the device's whole tree.
//
// A step such as cell[id=4] is exact. One such as cell=4 doesn't name its keys, so they are taken to be those that an
// edit of that list has shown, else id or name, else an entry's first leaves. A path with "//" or "*" may name many
// nodes, and gives an error that isn't [ErrNotFound].
func (m *Mirror) Get(cmHandle, path string) (json.RawMessage, error) {
	return m.mirror.Read(cmHandle, path)
}
