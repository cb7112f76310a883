package stream

import (
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

// maxSyncTargets keeps a registry row small. Past it, all of a subscription's devices get snapshots.
const maxSyncTargets = 10_000

// Sync is the snapshots and the replay that a subscription has asked for. Each request has a higher number than the
// last, and stays here until it is served. One "synced" answers all up to its own.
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
	// Earlier has the numbers of the targets that an earlier request asked for, so that a later one doesn't start them again.
	Earlier map[string]int64 `json:"earlier,omitempty"`
	// Partitions has, for partitions of the client's topic, the number of the latest request for their devices.
	Partitions map[int32]int64 `json:"partitions,omitempty"`
}

// Replay asks for the source again.
type Replay struct {
	Number int64     `json:"number"`
	From   time.Time `json:"from"`
}

// Numbers gives, for each target, the latest request that asks for it. All devices are subscription.AnyTarget.
func (s *Snapshots) Numbers() map[string]int64 {
	if s == nil {
		return nil
	}
	numbers := map[string]int64{}
	for _, target := range s.Targets {
		numbers[target] = s.Number
	}
	if s.All {
		numbers[subscription.AnyTarget] = s.Number
	}
	maps.Copy(numbers, s.Earlier)
	return numbers
}

// ByPartition gives, for each partition, the latest request that names it. It must not be changed.
func (s *Snapshots) ByPartition() map[int32]int64 {
	if s == nil {
		return nil
	}
	return s.Partitions
}

func snapshotsOf(latest int64, numbers map[string]int64, partitions map[int32]int64) *Snapshots {
	s := &Snapshots{Number: latest}
	if len(partitions) > 0 {
		s.Partitions = partitions
	}
	for _, target := range slices.Sorted(maps.Keys(numbers)) {
		if target == subscription.AnyTarget {
			s.All = true
		} else {
			s.Targets = append(s.Targets, target)
		}
	}
	if maps.DeleteFunc(numbers, func(_ string, number int64) bool { return number == latest }); len(numbers) > 0 {
		s.Earlier = numbers
	}
	return s
}

// ask numbers a request. The number is about its time in microseconds, so it is new even if the registry's input was made again.
func (s *Sync) ask(request subscription.Request, serial int64, now time.Time) {
	s.Number, s.RequestID = max(s.Number+1, now.UnixMilli()*1000+serial%1000), request.EventID
}

// AskSnapshots adds a request for snapshots: of all devices, of some targets, or of the partitions that it names.
func (s *Sync) AskSnapshots(request subscription.Request, serial int64, now time.Time, all bool, targets []string) {
	s.ask(request, serial, now)
	numbers, partitions := map[string]int64{}, map[int32]int64{}
	maps.Copy(numbers, s.Snapshots.Numbers())
	maps.Copy(partitions, s.Snapshots.ByPartition())
	for _, target := range targets {
		numbers[target] = s.Number
	}
	for _, partition := range request.Partitions {
		partitions[partition] = s.Number
	}
	if all || len(numbers)+len(partitions) > maxSyncTargets {
		numbers, partitions = map[string]int64{subscription.AnyTarget: s.Number}, nil
	}
	s.Snapshots = snapshotsOf(s.Number, numbers, partitions)
}

// AskReplay adds a request for a replay. It takes in one that isn't done.
func (s *Sync) AskReplay(request subscription.Request, serial int64, now time.Time) {
	s.ask(request, serial, now)
	from := request.From
	if last := s.Replay; last != nil && last.From.Before(from) {
		from = last.From
	}
	s.Replay = &Replay{s.Number, from}
}

// Pending reports whether any request is yet to be served.
func (s Sync) Pending() bool { return s.Snapshots != nil || s.Replay != nil }

// Served has the numbers up to which a subscription's requests for snapshots, and for replays, are served.
type Served struct {
	Snapshots int64 `json:"snapshots,omitempty"`
	Replay    int64 `json:"replay,omitempty"`
}

// Without leaves out what is served.
func (s Sync) Without(served Served) Sync {
	if s.Snapshots != nil && s.Snapshots.Number <= served.Snapshots {
		s.Snapshots = nil
	} else if s.Snapshots != nil && (s.Snapshots.Earlier != nil || s.Snapshots.Partitions != nil) {
		numbers, partitions := s.Snapshots.Numbers(), maps.Clone(s.Snapshots.Partitions)
		maps.DeleteFunc(numbers, func(_ string, number int64) bool { return number <= served.Snapshots })
		maps.DeleteFunc(partitions, func(_ int32, number int64) bool { return number <= served.Snapshots })
		s.Snapshots = snapshotsOf(s.Snapshots.Number, numbers, partitions)
	}
	if s.Replay != nil && s.Replay.Number <= served.Replay {
		s.Replay = nil
	}
	return s
}
