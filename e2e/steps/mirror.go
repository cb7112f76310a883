package steps

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
)

// WatchedMirror is a running mirror, and what its callbacks have been told.
type WatchedMirror struct {
	*client.Mirror
	t    *testing.T
	mu   sync.Mutex
	told []string
}

// RunMirror runs a mirror until the test ends.
func RunMirror(t *testing.T, c *client.Client, subs ...client.Subscription) *WatchedMirror {
	t.Helper()
	m := &WatchedMirror{t: t}
	note := func(format string, args ...any) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.told = append(m.told, fmt.Sprintf(format, args...))
	}
	var err error
	m.Mirror, err = c.Mirror(client.MirrorConfig{
		Subscriptions: subs,
		OnNotice:      func(n client.Notice) { note("%s %s %s", n.CmHandle, n.Kind, n.Reason) },
		OnChange: func(change client.Change) {
			if change.Snapshot {
				note("%s snapshot", change.CmHandle)
			} else if change.Removed {
				note("%s removed", change.CmHandle)
			}
			for _, edit := range change.Edits {
				note("%s %s %s %s", change.CmHandle, edit.Operation, edit.Target, edit.Value)
			}
		},
	})
	harness.Check(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) }) // Synced gives its error.
	t.Cleanup(running.Wait)
	return m
}

// AwaitTold waits for some callbacks in order, and forgets all up to the last of them.
func (m *WatchedMirror) AwaitTold(want ...string) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		rest := m.told
		for _, one := range want {
			i := slices.Index(rest, one)
			if i < 0 {
				return fmt.Errorf("the callbacks were told %q, want %q", m.told, want)
			}
			rest = rest[i+1:]
		}
		m.told = rest
		return nil
	})
}

// SyncedTo checks the trees at the moment when Synced returns.
func (m *WatchedMirror) SyncedTo(want string) {
	m.t.Helper()
	harness.Check(m.t, m.Synced(harness.Context(m.t)))
	var trees []string
	for _, handle := range m.Devices() {
		tree, err := m.Get(handle, "/")
		harness.Check(m.t, err)
		trees = append(trees, handle+" "+string(tree))
	}
	if got := strings.Join(trees, " "); got != want {
		m.t.Fatalf("the mirror holds %s, want %s", got, want)
	}
}
