package subscription

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Limits on one subscription.
const (
	MaxIDBytes     = 255
	maxTargetBytes = 1024
	maxTargets     = 500_000
	maxFilters     = 10_000 // counted over distinct filter lists
	maxTests       = 1_000  // in the conditions of all filters
	maxPartitions  = 10_000 // of a resync
)

const maxTopicBytes = 249

// The datastores that a predicate may name.
const (
	Operational = "ncmp-datastore:passthrough-operational"
	Running     = "ncmp-datastore:passthrough-running"
)

// ClientOf returns the client that an id names: the part before the first ':' or, without one, before the last '-'.
func ClientOf(id string) (string, error) {
	at := strings.IndexByte(id, ':')
	if at < 0 {
		at = strings.LastIndexByte(id, '-')
	}
	if at <= 0 || at == len(id)-1 {
		return "", fmt.Errorf("the id %.80q must hold a client and a name: write CLIENT:NAME or CLIENT-NAME, as in A-10", id)
	}
	return id[:at], nil
}

// Check refuses a request that its own text rules out. It knows nothing of topics or of other subscriptions.
func (r Request) Check() *Refusal {
	client, err := ClientOf(r.ID)
	switch {
	case err != nil && (r.Job == nil || r.ID == ""): // A job needs no client.
		return Refuse(InvalidID, "%v", err)
	case len(client) > maxTopicBytes:
		return Refuse(InvalidID, "the client's name has %d bytes, and a topic's name may have %d: shorten it", len(client), maxTopicBytes)
	case len(r.ID) > MaxIDBytes:
		return Refuse(TooLarge, "the id has %d bytes: shorten it to %d", len(r.ID), MaxIDBytes)
	case r.Kind == Delete:
		return nil
	case r.Kind == Resync && r.Partitions != nil:
		return r.checkPartitions()
	case r.Kind == Resync && r.Terms == nil:
		return nil
	case r.Kind == Resync && !r.From.IsZero():
		return Refuse(InvalidRequest, "a replay is of all the client's devices: leave out targetFilter, or leave out from to get snapshots")
	case r.Kind == Resync && len(r.Terms.Targets()) == 0: // It asks only for a "synced".
		return nil
	}
	if refusal := r.Options.check(); refusal != nil {
		return refusal
	}
	if r.Kind == Resync {
		return r.Terms[0].check()
	}
	if refusal := r.Terms.check(); refusal != nil || r.Job != nil { // Only the registry knows whether a job's filters matter.
		return refusal
	}
	return r.CheckFilters()
}

func (r Request) checkPartitions() *Refusal {
	switch {
	case r.Terms != nil || !r.From.IsZero():
		return Refuse(InvalidRequest, "partitions can't go with targetFilter or from: send a request for each")
	case len(r.Partitions) == 0:
		return Refuse(InvalidRequest, "partitions is empty: list some, or leave it out to get all devices")
	case len(r.Partitions) > maxPartitions:
		return Refuse(TooLarge, "there are %d partitions, and the limit is %d: leave them out to get all devices", len(r.Partitions), maxPartitions)
	case slices.Min(r.Partitions) < 0:
		return Refuse(InvalidRequest, "partitions has %d: they are numbered from 0", slices.Min(r.Partitions))
	}
	return nil
}

func (t Terms) check() *Refusal {
	if len(t) == 0 {
		return Refuse(InvalidRequest, `there are no targets: add a predicate whose targetFilter lists cm-handle ids, or "*"`)
	}
	for i, p := range t {
		if refusal := p.check(); refusal != nil {
			refusal.Detail = fmt.Sprintf("predicates[%d].%s", i, refusal.Detail)
			return refusal
		}
	}
	scopes, byTarget := t.Scopes()
	if len(byTarget) > maxTargets {
		return Refuse(TooLarge, `there are %d targets, and the limit is %d: split the subscription, or use "*"`, len(byTarget), maxTargets)
	}
	count := 0
	for _, filters := range scopes {
		count += len(filters)
	}
	if count > maxFilters {
		return Refuse(TooLarge, "there are %d filters, and the limit is %d: split the subscription", count, maxFilters)
	}
	return nil
}

func (p Predicate) check() *Refusal {
	if len(p.Targets) == 0 {
		return Refuse(InvalidRequest, `targetFilter has no targets: list cm-handle ids, or "*"`)
	}
	for i, target := range p.Targets {
		if target == "" {
			return Refuse(InvalidRequest, "targetFilter[%d] is empty: give a cm-handle id", i)
		}
		if len(target) > maxTargetBytes {
			return Refuse(TooLarge, "targetFilter[%d] has %d bytes: a cm-handle id may have %d", i, len(target), maxTargetBytes)
		}
	}
	if p.Datastore != "" && p.Datastore != Operational && p.Datastore != Running {
		return Refuse(InvalidRequest, "scopeFilter.datastore %.80q is unknown: use %s or %s, or leave it out", p.Datastore, Operational, Running)
	}
	return nil
}

// CheckFilters refuses a filter that is outside the grammar, and a condition that the subscription can't have.
func (r Request) CheckFilters() *Refusal {
	tests := 0
	for _, filter := range r.Terms.Filters() {
		paths, err := path.ParseFilter(filter)
		if errors.Is(err, path.ErrTooLarge) {
			return Refuse(TooLarge, "%v", err)
		} else if err != nil {
			return Refuse(InvalidFilter, "%v", err)
		}
		for _, step := range slices.Concat(paths...) {
			tests += len(step.Condition.Tests())
		}
		if tests > 0 && !r.Options.SyncOnStart {
			return Refuse(InvalidFilter, "%v", path.CheckNoCondition(filter, "a condition needs syncOnStart, because a device's own events don't say whether it holds"))
		}
	}
	if tests > maxTests {
		return Refuse(TooLarge, "the conditions have %d tests, and the limit is %d: split the subscription, or name entries by their keys", tests, maxTests)
	}
	return nil
}
