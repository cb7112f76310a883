package mirror

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// longestWait is the most that a resync is put off. A device that needs none for twice as long starts afresh.
const longestWait = time.Minute

// These are wanted as a device is. No cm-handle id is empty, and each is UTF-8.
const (
	// everything stands for all the devices of a partition.
	everything = ""
	// check stands for none. It brings only a "synced", which names all that are missing or stale.
	check = "\xff"
)

// resyncs says when to ask for which snapshots. The first request for a device goes at once, and each further one waits
// twice as long, so that a lasting fault doesn't make a loop. Each device counts by itself, and holds up no other.
type resyncs map[string]*resync

type resync struct {
	wanted bool
	due    time.Time // the earliest time for the next request
	waits  *backoff.ExponentialBackOff
}

func (r resyncs) want(handle string) {
	if r[handle] == nil {
		r[handle] = &resync{waits: kafka.NewBackoff(longestWait)}
	}
	r[handle].wanted = true
}

func (r resyncs) wanted(handle string) bool { return r[handle] != nil && r[handle].wanted }

func (r resyncs) cancel(handle string) {
	if r[handle] != nil {
		r[handle].wanted = false
	}
}

// anyDue reports whether take would give anything.
func (r resyncs) anyDue(now time.Time) bool {
	for _, one := range r {
		if one.wanted && !one.due.After(now) {
			return true
		}
	}
	return false
}

// take lists the devices to ask for now. If everything is among them, it is the first.
func (r resyncs) take(now time.Time) (handles []string) {
	for handle, one := range r {
		if one.wanted && !one.due.After(now) {
			one.wanted, one.due = false, now.Add(one.waits.NextBackOff())
			handles = append(handles, handle)
		} else if !one.wanted && now.Sub(one.due) > 2*longestWait {
			delete(r, handle)
		}
	}
	slices.Sort(handles)
	return handles
}
