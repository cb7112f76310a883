package stream

import (
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	// maxSyncTargets keeps a registry row small. Past it, all of a subscription's devices get snapshots.
	maxSyncTargets = 10_000
	// replayMemory is how long a replay that isn't done still counts towards the next one.
	replayMemory = 10 * time.Minute
)

// Sync is the snapshots and the replay that a subscription has asked for. A request that comes before the last one
// is served is merged with it, and one "synced" answers both.
type Sync struct {
	// Number and RequestID are those of the latest request.
	Number    int64      `json:"number"`
	RequestID string     `json:"requestId,omitempty"`
	Snapshots *Snapshots `json:"snapshots,omitempty"`
	Replay    *Replay    `json:"replay,omitempty"`
}

// Snapshots asks for those of all of a subscription's devices, or of some. With neither, it only waits for those that new terms call for.
type Snapshots struct {
	Number  int64    `json:"number"`
	All     bool     `json:"all,omitempty"`
	Targets []string `json:"targets,omitempty"`
}

// Replay asks for the source again.
type Replay struct {
	Number int64     `json:"number"`
	From   time.Time `json:"from"`
}

// Served has the numbers of a subscription's last snapshots and replay that are written.
type Served struct {
	Snapshots int64 `json:"snapshots,omitempty"`
	Replay    int64 `json:"replay,omitempty"`
}

// ask numbers a request. The number is about its time in microseconds, so it is new even if the registry's input was made again.
func (s *Sync) ask(request subscription.Request, serial int64, now time.Time) {
	s.Number, s.RequestID = now.UnixMilli()*1000+serial%1000, request.EventID
}

// AskSnapshots adds a request for snapshots.
func (s *Sync) AskSnapshots(request subscription.Request, serial int64, now time.Time, all bool, targets []string) {
	s.ask(request, serial, now)
	if s.Snapshots != nil {
		all, targets = all || s.Snapshots.All, slices.Concat(s.Snapshots.Targets, targets)
	}
	if targets = slices.Compact(slices.Sorted(slices.Values(targets))); all || len(targets) > maxSyncTargets {
		all, targets = true, nil
	}
	s.Snapshots = &Snapshots{s.Number, all, targets}
}

// AskReplay adds a request for a replay.
func (s *Sync) AskReplay(request subscription.Request, serial int64, now time.Time) {
	s.ask(request, serial, now)
	from := request.From
	if last := s.Replay; last != nil && last.From.Before(from) && now.Sub(time.UnixMicro(last.Number)) < replayMemory {
		from = last.From
	}
	s.Replay = &Replay{s.Number, from}
}

// Without leaves out what is served.
func (s Sync) Without(served Served) Sync {
	if s.Snapshots != nil && s.Snapshots.Number == served.Snapshots {
		s.Snapshots = nil
	}
	if s.Replay != nil && s.Replay.Number == served.Replay {
		s.Replay = nil
	}
	return s
}
