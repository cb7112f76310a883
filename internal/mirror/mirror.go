// Package mirror keeps a copy of the devices' data from a client's topic, for the public client and for the mirror command.
//
// It knows no YANG. A tree is JSON (node.go), which an edit (edits.go) changes at its path (apply.go), and which a program
// reads (read.go). trees.go keeps one for each device. partition.go has all that follows from one partition's records, and
// trust.go which of its trees are stale, and as of when the others are current. state.go joins the partitions.
//
// progress.go knows whether requests are answered, resyncs.go when to send more, and requests.go sends them. rows.go turns
// a partition into what store.go keeps on disk. group.go learns which partitions are this instance's, topic.go finds
// their places and reads them, and run.go is the loop around all that.
package mirror

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// The errors with which a mirror stops by itself.
var (
	ErrEnded       = errors.New("the mirror's subscriptions have ended")
	ErrPlain       = errors.New("a mirror needs syncOnStart")
	ErrNeedsResync = errors.New("the topic doesn't hold the whole state")
)

// Config says what to mirror.
type Config struct {
	Connection kafka.Connection
	Topic      string
	Requests   *requester.Client
	// Subscriptions are one client's. One with terms is created, or modified to have them. One without must exist.
	Subscriptions []subscription.Request
	// StateDir, if set, is the folder in which the copy outlasts the process.
	StateDir string
	// Group, if set, is the consumer group whose members share the partitions. SessionTimeout may be 0.
	Group          string
	SessionTimeout time.Duration
	// FromStart has the mirror read the topic from its start, and ask only for the snapshots that this lacks.
	FromStart bool
	// ReadOnly goes with FromStart, and makes the mirror stop with ErrNeedsResync where it would ask for snapshots.
	ReadOnly bool
	// Latest has, for such a mirror, the ce_id of each subscription's latest request. It is nil if the registry wasn't read.
	Latest map[string]string
	// Since, if set, makes Synced also wait until AsOf has reached it.
	Since time.Time
	// OnChange and OnNotice are called by Run, which waits for them.
	OnChange func(Change)
	OnNotice func(stream.Notice)
	Log      *slog.Logger
}

// Mirror is a tree for each device. Run keeps it up to date, and any goroutine may read it.
type Mirror struct {
	cfg Config
	// wake tells Run of a reply.
	wake chan struct{}

	mu    sync.RWMutex
	state *state
	// busy is set while Run has requests or callbacks under way.
	busy bool
	err  error
	// turned is closed and replaced whenever Synced should look again.
	turned chan struct{}
}

// New prepares a mirror.
func New(cfg Config) *Mirror {
	var ids []string
	for _, sub := range cfg.Subscriptions {
		ids = append(ids, sub.ID)
	}
	s := newState(ids, cfg.Log)
	s.stored = cfg.StateDir != ""
	for id, requests := range s.subscriptions {
		if latest, known := cfg.Latest[id]; known && cfg.ReadOnly { // It has no request of its own to wait for.
			requests.await()
			requests.number(latest)
		}
	}
	return &Mirror{cfg: cfg, wake: make(chan struct{}, 1), state: s, busy: true, turned: make(chan struct{})}
}

// Synced waits until every request of the mirror and of its Requests is answered, and no resync is due. A device whose
// resync is put off doesn't hold it up, and is listed by Stale.
func (m *Mirror) Synced(ctx context.Context) error {
	for {
		m.mu.Lock()
		synced := !m.busy && m.state.synced(time.Now(), m.cfg.Since)
		turned, err := m.turned, m.err
		m.mu.Unlock()
		if err != nil || synced {
			return err
		}
		select {
		case <-turned:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Devices lists those that have a tree, in order.
func (m *Mirror) Devices() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.list(func(p *partition) []string { return slices.Collect(maps.Keys(p.devices)) })
}

// Partitions lists those that it holds, in order.
func (m *Mirror) Partitions() []int32 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.state.held))
}

// Missing lists the devices whose data cmrelay has yet to load.
func (m *Mirror) Missing() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.list((*partition).missing)
}

// Stale lists the devices that await a snapshot or a repair, and those on which the client is plain.
func (m *Mirror) Stale() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.list((*partition).stale)
}

// Unsure reports whether Missing and Stale may be wrong until the next "synced".
func (m *Mirror) Unsure() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.unsure()
}

// AsOf is the time before which the mirror has every change of the devices that are neither missing nor stale.
func (m *Mirror) AsOf() time.Time {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return oldest(m.state.partitions())
}

// Read gives a node of a device's tree as the cache would, or ErrNotFound.
func (m *Mirror) Read(handle, path string) ([]byte, error) {
	m.mu.Lock() // A read opens the nodes on its way.
	defer m.mu.Unlock()
	return m.state.read(handle, path)
}

// locked changes the state.
func (m *Mirror) locked(change func(*state)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.state)
}

// tell passes changes on.
func (m *Mirror) tell(changes ...Change) {
	for _, change := range changes {
		if m.cfg.OnChange != nil {
			m.cfg.OnChange(change)
		}
	}
}

// turn lets those who wait in Synced look again.
func (m *Mirror) turn(busy bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.turned)
	m.busy, m.err, m.turned = busy, err, make(chan struct{})
}
