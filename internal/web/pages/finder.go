package pages

import (
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/internal/device"
)

const (
	// shownValueBytes is how much of a found value a page shows.
	shownValueBytes = 1000
	shownDoubted    = 10
)

// errEnough ends a query that has found all that a page shows.
var errEnough = errors.New("enough is found")

// findings is the start of a query's answer. More is set if the query has further nodes.
type findings struct {
	Nodes []foundNode
	More  bool
	// Asked counts the devices that have answered, and Doubted those that are stale or unloaded, of which it has a few Examples.
	Asked, Doubted int
	Examples       []device.Queried
}

type foundNode struct {
	*device.Queried
	Target, Value string
}

// finder gathers findings. It only appends, so a copy of them stays as it is.
type finder struct {
	most int
	at   device.Queried

	mu sync.Mutex
	findings
}

func (f *finder) Device(next device.Queried) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.at, f.Asked = next, f.Asked+1; next.Status.State != device.Synced {
		if f.Doubted++; f.Doubted <= shownDoubted {
			f.Examples = append(f.Examples, next)
		}
	}
	return nil
}

func (f *finder) Node(target string, value io.Reader) error {
	shown, err := io.ReadAll(io.LimitReader(value, shownValueBytes+1))
	if len(shown) > shownValueBytes {
		shown = []byte(strings.ToValidUTF8(string(shown[:shownValueBytes]), "") + "…")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.More = len(f.Nodes) == f.most; f.More {
		return errEnough
	}
	f.Nodes = append(f.Nodes, foundNode{new(f.at), target, string(shown)})
	return err
}

func (f *finder) soFar() findings {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.findings
}
