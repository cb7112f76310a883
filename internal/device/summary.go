package device

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// examples is how many devices a summary of all trees names, and CopyExamples how many that of a copy does.
const (
	examples     = 5
	CopyExamples = 20
)

// Scope says what a summary is of. The zero value is all trees. With a Client, it is the devices of which that has no
// sure copy: the missing ones count as Unloaded.
type Scope struct {
	Client string `json:"client,omitempty"`
	// Subscription narrows it to one of the client's.
	Subscription string `json:"subscription,omitempty"`
	// After is the cm-handle after which the examples start.
	After string `json:"after,omitempty"`
}

// Subscriptions lists the live ones with syncOnStart that the scope has.
func (s Scope) Subscriptions(streams *routing.Streams) []stream.Subscription {
	return slices.DeleteFunc(streams.Of(s.Client), func(one stream.Subscription) bool {
		return one.Ended != "" || !one.Options.SyncOnStart || s.Subscription != "" && s.Subscription != one.ID
	})
}

// Summary counts the trees of some partitions.
type Summary struct {
	Devices map[State]int `json:"devices"`
	// Failing counts those whose last load has failed.
	Failing int `json:"failing,omitempty"`
	// StaleSince is the earliest Since of the stale ones.
	StaleSince time.Time `json:"staleSince,omitzero"`
	// Examples has, by cm-handle, the first of those that are stale or failing, or of all that a copy's summary counts.
	Examples map[string]Status `json:"examples,omitempty"`
	Copy     Copy              `json:"copy,omitzero"`

	// lastExample is the highest key of Examples.
	lastExample string
}

func newSummary() Summary {
	return Summary{Devices: map[State]int{Unloaded: 0, Synced: 0, Stale: 0}, Examples: map[string]Status{}}
}

func (s *Summary) noteStale(since time.Time) {
	if !since.IsZero() && (s.StaleSince.IsZero() || since.Before(s.StaleSince)) {
		s.StaleSince = since
	}
}

// noteExample keeps the lowest cm-handles, so that the same ones are named each time.
func (s *Summary) noteExample(handle string, status Status, scope Scope) {
	most := examples
	if scope.Client != "" {
		most = CopyExamples
	}
	if len(s.Examples) == most {
		if handle > s.lastExample {
			return
		}
		delete(s.Examples, s.lastExample)
	}
	s.Examples[handle] = status
	s.lastExample = slices.Max(slices.Collect(maps.Keys(s.Examples)))
}

func sum(parts map[int32]Summary, scope Scope) Summary {
	all := newSummary()
	for i, part := range slices.Collect(maps.Values(parts)) {
		all.Copy.add(part.Copy, i == 0)
		for state, count := range part.Devices {
			all.Devices[state] += count
		}
		all.Failing += part.Failing
		all.noteStale(part.StaleSince)
		for handle, status := range part.Examples {
			all.noteExample(handle, status, scope)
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
		if one.status.State == Stale || one.status.Failure != "" {
			s.noteExample(handle, *one.status, Scope{})
		}
	}
	return s
}

// Summary counts the trees of this owner.
func (o *Owner) Summary() Summary { return sum(o.summaries(false), Scope{}) }

func (o *Owner) answerSummary(ctx context.Context, asked request) {
	var parts map[int32]Summary
	if asked.Scope.Client == "" {
		parts = o.summaries(true)
	} else {
		o.awaitTables(ctx, asked)
		parts = o.copySummaries(ctx, asked.Scope)
	}
	value, _ := json.Marshal(parts)                                              // Strings, numbers and times always encode.
	_ = o.Cluster.Write(ctx, o.answerRecord(asked.ID, piece{Last: true}, value)) // The asker repeats its request.
}

// Summary asks all owners. If a partition has none that answers, it gives ErrNoOwner with the others' counts.
func (r Reader) Summary(ctx context.Context, scope Scope) (Summary, error) {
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
	question := request{ID: id, Summary: true, Scope: scope}
	if scope.Client != "" {
		question.Tables = r.Subscriptions.Tables(r.Names).Reached()
	}
	asked, _ := versioned.Marshal(question) // Strings and numbers always encode.
	parts := map[int32]Summary{}
	for deadline, sent := time.Now().Add(ownerPatience), (time.Time{}); len(parts) < int(partitions) && err == nil; {
		if time.Now().After(deadline) {
			return sum(parts, scope), ErrNoOwner
		}
		if time.Since(sent) >= repeatInterval {
			sent, err = time.Now(), r.Cluster.Write(ctx, &kafka.Record{Topic: r.Names.CacheReads(), Value: asked})
			continue
		}
		err = answers.each(ctx, func(_ piece, value []byte) { _ = json.Unmarshal(value, &parts) }) // Junk answers nothing.
	}
	return sum(parts, scope), err
}
