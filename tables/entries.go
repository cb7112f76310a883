package tables

import (
	"iter"
	"maps"
)

// A modify changes the registry's row and many rows of the routes table, and a reader may get either table first. So
// the routes table also has a revision record for the subscription, which says whose entries it has in full. A plain
// create needs none, because nothing is owed before its reply.

// Revision is the serial of the request that set the terms. Each of their entries names it.
func (r *Registration) Revision() int64 {
	if r.Modified != 0 {
		return r.Modified - 1
	}
	return r.Serial
}

// HasRevisionRecord reports whether the subscription's entries are followed by a revision record. One with records of
// its own has that too, because ecf11e5 stored such subscriptions without any entries.
func (r *Registration) HasRevisionRecord() bool { return r.Live && (r.Modified != 0 || r.OwnRecords) }

// Entries yields each target of a live subscription, with its entry.
func (r *Registration) Entries(id string) iter.Seq2[string, string] {
	row := *r
	return func(yield func(string, string) bool) {
		if !row.Live {
			return
		}
		_, scopes := row.Terms.Scopes()
		for _, target := range row.Terms.Targets() {
			if !yield(target, FormatRoute(id, row.Revision(), scopes[target])) {
				return
			}
		}
	}
}

// Routes is Entries, with the key of the record that has each.
func (r *Registration) Routes(id string) iter.Seq2[string, string] {
	entries, own := r.Entries(id), r.OwnRecords
	return func(yield func(string, string) bool) {
		for key, entry := range entries {
			if own {
				key = OwnRecordKey(key, id)
			}
			if !yield(key, entry) {
				return
			}
		}
	}
}

// revisionEntry is empty if the subscription has no revision record.
func (r *Registration) revisionEntry(id string) string {
	if !r.HasRevisionRecord() {
		return ""
	}
	return FormatRoute(id, r.Revision(), nil)
}

// changesFrom adds all the entries that the subscription has, and then removes those that it has no more. The revision
// record changes between the two, while the table has both sets in full.
func (r *Registration) changesFrom(before Registration, id string) iter.Seq2[string, RouteChange] {
	after := *r
	return func(yield func(string, RouteChange) bool) {
		for key, entry := range after.Routes(id) {
			if !yield(key, RouteChange{Add: entry}) {
				return
			}
		}
		key, old, present := OwnRecordKey("", id), before.revisionEntry(id), after.revisionEntry(id)
		if present != "" && !yield(key, RouteChange{Add: present}) || old != "" && old != present && !yield(key, RouteChange{Remove: old}) {
			return
		}
		var kept map[string]string
		if before.Live && before.Revision() == after.Revision() {
			kept = maps.Collect(after.Routes(id))
		}
		for key, entry := range before.Routes(id) {
			if kept[key] != entry && !yield(key, RouteChange{Remove: entry}) {
				return
			}
		}
	}
}

// Reroute is what to do if the routes table lacks the revision record: it was lost, or ecf11e5 took the request. That
// release wrote a modify's entries under the create's serial, where they never counted, so those go.
func (r *Registration) Reroute(id string) Outcome {
	released := *r
	released.Modified = 0
	return Outcome{Changes: r.changesFrom(released, id)}
}
