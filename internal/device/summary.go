package device

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// examples is how many devices a summary names.
const examples = 5

// Summary counts the trees of some partitions.
type Summary struct {
	Devices map[State]int `json:"devices"`
	// Failing counts those whose last load has failed.
	Failing int `json:"failing,omitempty"`
	// StaleSince is the earliest Since of the stale ones.
	StaleSince time.Time `json:"staleSince,omitzero"`
	// Examples has, by cm-handle, a few of those that are stale or failing.
	Examples map[string]Status `json:"examples,omitempty"`
}

func newSummary() Summary {
	return Summary{Devices: map[State]int{Unloaded: 0, Synced: 0, Stale: 0}, Examples: map[string]Status{}}
}

func (s *Summary) noteStale(since time.Time) {
	if !since.IsZero() && (s.StaleSince.IsZero() || since.Before(s.StaleSince)) {
		s.StaleSince = since
	}
}

func (s *Summary) noteExample(handle string, status Status) {
	if len(s.Examples) < examples && (status.State == Stale || status.Failure != "") {
		s.Examples[handle] = status
	}
}

func sum(parts map[int32]Summary) Summary {
	all := newSummary()
	for _, number := range slices.Sorted(maps.Keys(parts)) {
		part := parts[number]
		for state, count := range part.Devices {
			all.Devices[state] += count
		}
		all.Failing += part.Failing
		all.noteStale(part.StaleSince)
		for handle, status := range part.Examples {
			all.noteExample(handle, status)
		}
	}
	return all
}

// summaries has one for each of the owner's partitions. whole leaves out those that a sweep is still going through.
func (o *Owner) summaries(whole bool) map[int32]Summary {
	parts := map[int32]Summary{}
	for _, p := range o.allPartitions() {
		p.list.mu.Lock()
		if p.list.whole || !whole {
			parts[p.number] = p.list.summary()
		}
		p.list.mu.Unlock()
	}
	return parts
}

func (l *list) summary() Summary {
	s := newSummary()
	for handle, one := range l.trees {
		if one.status == nil {
			s.Devices[Synced]++
			continue
		}
		if s.Devices[one.status.State]++; one.status.Failure != "" {
			s.Failing++
		}
		s.noteStale(one.status.Since)
		s.noteExample(handle, *one.status)
	}
	return s
}

// Summary counts the trees of this owner.
func (o *Owner) Summary() Summary { return sum(o.summaries(false)) }

func (o *Owner) answerSummary(ctx context.Context, id string) {
	value, _ := json.Marshal(o.summaries(true))                            // Strings, numbers and times always encode.
	_ = o.Cluster.Write(ctx, o.answerRecord(id, piece{Last: true}, value)) // The asker repeats its request.
}

// Summary counts the trees of all owners. If a partition has none that answers, it gives ErrNoOwner with the others' counts.
func (r Reader) Summary(ctx context.Context) (Summary, error) {
	partitions, err := Partitions(ctx, r.Cluster, r.Names, 0)
	if err != nil {
		return Summary{}, err
	}
	id := rand.Text()
	answers, err := r.answersTo(ctx, id)
	if err != nil {
		return Summary{}, err
	}
	defer answers.Close()
	asked, _ := versioned.Marshal(request{ID: id, Summary: true}) // of a string and a boolean
	parts := map[int32]Summary{}
	for deadline, sent := time.Now().Add(ownerPatience), (time.Time{}); len(parts) < int(partitions) && err == nil; {
		if time.Now().After(deadline) {
			return sum(parts), ErrNoOwner
		}
		if time.Since(sent) >= repeatInterval {
			sent, err = time.Now(), r.Cluster.Write(ctx, &kafka.Record{Topic: r.Names.CacheReads(), Value: asked})
			continue
		}
		err = answers.each(ctx, func(_ piece, value []byte) { _ = json.Unmarshal(value, &parts) }) // Junk answers nothing.
	}
	return sum(parts), err
}
