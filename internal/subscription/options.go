package subscription

import (
	"slices"
	"strings"
	"time"
)

// Options is what a subscription asks for beside its predicates.
type Options struct {
	SyncOnStart bool `json:"syncOnStart,omitempty"`
	// OldValues has each edit say what the client held before. It needs SyncOnStart, since only the cache knows that.
	OldValues bool      `json:"oldValues,omitempty"`
	Notices   bool      `json:"notices,omitempty"`
	StopTime  time.Time `json:"stopTime,omitzero"`
	// ExcludedOperations has names from Operations.
	ExcludedOperations []string `json:"excludedOperations,omitempty"`
}

// Operations lists the kinds of edit that a subscription may exclude.
func Operations() []string { return []string{"create", "replace", "delete", "move"} }

// Notified reports whether the subscription gets notices.
func (o Options) Notified() bool { return o.Notices || o.SyncOnStart }

// Stopped reports whether the stop time has come.
func (o Options) Stopped(now time.Time) bool { return !o.StopTime.IsZero() && !now.Before(o.StopTime) }

// IsZero reports whether nothing is asked for.
func (o Options) IsZero() bool { return o.Equal(Options{}) }

// Equal reports whether both ask for the same.
func (o Options) Equal(other Options) bool {
	excluded := func(of Options) []string { return slices.Compact(slices.Sorted(slices.Values(of.ExcludedOperations))) }
	return o.SyncOnStart == other.SyncOnStart && o.OldValues == other.OldValues && o.Notified() == other.Notified() &&
		o.StopTime.Equal(other.StopTime) && slices.Equal(excluded(o), excluded(other))
}

func (o Options) check() *Refusal {
	if o.OldValues && !o.SyncOnStart {
		return Refuse(InvalidRequest, "oldValues needs syncOnStart, because a device's own events don't say what was there before: set both")
	}
	for i, name := range o.ExcludedOperations {
		if !slices.Contains(Operations(), name) {
			return Refuse(InvalidRequest, "excludedOperations[%d] is %.80q: use any of %s", i, name, strings.Join(Operations(), ", "))
		}
	}
	return nil
}
