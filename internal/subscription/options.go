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
	// Heartbeat is how often the client is told "current", or 0. It implies Notices.
	Heartbeat Interval `json:"heartbeat,omitzero"`
	// ExcludedOperations has names from Operations.
	ExcludedOperations []string `json:"excludedOperations,omitempty"`
}

// Interval is a duration that is written as in "10s".
type Interval time.Duration

func (i Interval) String() string { return time.Duration(i).String() }

// MarshalText implements encoding.TextMarshaler.
func (i Interval) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Interval) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*i = Interval(parsed)
	return err
}

// Operations lists the kinds of edit that a subscription may exclude.
func Operations() []string { return []string{"create", "replace", "delete", "move"} }

// Notified reports whether the subscription gets notices.
func (o Options) Notified() bool { return o.Notices || o.SyncOnStart || o.Heartbeat != 0 }

// Stopped reports whether the stop time has come.
func (o Options) Stopped(now time.Time) bool { return !o.StopTime.IsZero() && !now.Before(o.StopTime) }

// IsZero reports whether nothing is asked for.
func (o Options) IsZero() bool { return o.Equal(Options{}) }

// Equal reports whether both ask for the same.
func (o Options) Equal(other Options) bool {
	excluded := func(of Options) []string { return slices.Compact(slices.Sorted(slices.Values(of.ExcludedOperations))) }
	return o.SyncOnStart == other.SyncOnStart && o.OldValues == other.OldValues && o.Notified() == other.Notified() &&
		o.Heartbeat == other.Heartbeat && o.StopTime.Equal(other.StopTime) && slices.Equal(excluded(o), excluded(other))
}

func (o Options) check() *Refusal {
	if o.OldValues && !o.SyncOnStart {
		return Refuse(InvalidRequest, "oldValues needs syncOnStart, because a device's own events don't say what was there before: set both")
	}
	if o.Heartbeat != 0 && o.Heartbeat < Interval(time.Second) {
		return Refuse(InvalidRequest, "heartbeat is %s: it must be at least 1s", o.Heartbeat)
	}
	for i, name := range o.ExcludedOperations {
		if !slices.Contains(Operations(), name) {
			return Refuse(InvalidRequest, "excludedOperations[%d] is %.80q: use any of %s", i, name, strings.Join(Operations(), ", "))
		}
	}
	return nil
}
