// Package mirror keeps a copy of the devices' data from a client's topic, for the public client and for the mirror command.
//
// It knows no YANG. A tree is JSON (node.go), which an edit (edits.go) changes at its path (apply.go), and which a program
// reads (read.go). trees.go keeps one for each device. progress.go knows whether requests are answered, and resyncs.go
// when to send more. trust.go knows which trees are stale, and as of when the others are current. state.go joins those,
// and this file and run.go connect them to Kafka.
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
	ErrNeedsResync = errors.New("the topic doesn't hold the whole state")
)

// Config says what to mirror.
type Config struct {
	Connection kafka.Connection
	Topic      string
	Requests   *requester.Client
	// Subscriptions are one client's. One with terms is created, or modified to have them. One without must exist.
	Subscriptions []subscription.Request
	// Latest has, by subscription, the ce_id of its latest request. With it, the mirror reads the topic from its start,
	// and asks for snapshots only if the topic lacks some.
	Latest map[string]string
	// ReadOnly makes the mirror stop with ErrNeedsResync where it would send a request.
	ReadOnly bool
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
	// busy is set until Run has caught up, and while it has requests or callbacks under way.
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
	return &Mirror{cfg: cfg, wake: make(chan struct{}, 1), state: newState(ids, cfg.Log), busy: true, turned: make(chan struct{})}
}

// Synced waits until every request of the mirror and of its Requests is answered, and no resync is due. A device whose
// resync is put off doesn't hold it up, and is listed by Stale.
func (m *Mirror) Synced(ctx context.Context) error {
	for {
		m.mu.Lock()
		synced := !m.busy && m.state.broken == nil && m.state.answered() && !m.state.sweeping && !m.state.resyncs.anyDue(time.Now()) &&
			!m.state.asOf.Before(m.cfg.Since)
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
	return slices.Sorted(maps.Keys(m.state.devices))
}

// Missing lists the devices whose data cmrelay has yet to load.
func (m *Mirror) Missing() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.missingDevices()
}

// Stale lists the devices that await a snapshot or a repair, and those on which the client is plain.
func (m *Mirror) Stale() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.staleDevices()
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
	return m.state.asOf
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

// turn lets those who wait in Synced look again.
func (m *Mirror) turn(busy bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.turned)
	m.busy, m.err, m.turned = busy, err, make(chan struct{})
}
