package routing

import (
	"slices"
	"strconv"

	"github.com/cmrelay/cmrelay/tables"
)

// The registry and the routes table are two topics, so a modify reaches this copy in one of them first. Until the other
// has it too, the copy fills in the entries of the terms that the registry has. So the terms change at one instant,
// with the registry's row. The same serves what ecf11e5 has stored without entries, until the registry has sent those.

type revisions struct {
	// stored has what each subscription's revision record names.
	stored map[string][]int64
	// filledIn has the targets of the subscriptions whose entries are filled in.
	filledIn map[string][]string
}

// lacks reports whether the routes table has yet to get a subscription's entries.
func (v revisions) lacks(r *registered) bool {
	return r != nil && r.hasRevisionRecord && r.live && !slices.Contains(v.stored[r.ID], r.revision)
}

// passed reports whether the routes table has gone on to later terms, and may have dropped the entries of these.
func (v revisions) passed(r *registered) bool {
	return r != nil && r.live && slices.ContainsFunc(v.stored[r.ID], func(revision int64) bool { return revision > r.revision })
}

// setRevisions takes a revision record. s.mu is held.
func (s *Subscriptions) setRevisions(id string, entries tables.Routes) {
	delete(s.revisions.stored, id)
	for _, entry := range entries {
		_, digits, _ := tables.ParseRoute(entry)
		if revision, err := strconv.ParseInt(digits, 10, 64); err == nil {
			s.revisions.stored[id] = append(s.revisions.stored[id], revision)
		}
	}
	s.fillIn(id)
}

// fillIn comes after a change of a subscription's row or of its revision record. s.mu is held.
func (s *Subscriptions) fillIn(id string) {
	source := tables.OwnRecordKey("", id) // No record under a cm-handle has this as its id.
	for _, target := range s.revisions.filledIn[id] {
		s.setOwn(target, source, nil)
	}
	delete(s.revisions.filledIn, id)
	if r := s.registry[id]; s.revisions.lacks(r) || s.revisions.passed(r) {
		row := r.row()
		var targets []string
		for target, entry := range row.Entries(id) {
			s.setOwn(target, source, tables.Routes{entry})
			targets = append(targets, target)
		}
		s.revisions.filledIn[id] = targets
	}
}

// LacksRevision reports whether a subscription needs a revision record that the routes table doesn't have.
func (s *Subscriptions) LacksRevision(id string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revisions.lacks(s.registry[id])
}

// LackingRevisions lists those subscriptions.
func (s *Subscriptions) LackingRevisions() (ids []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for id := range s.revisions.filledIn {
		if s.revisions.lacks(s.registry[id]) {
			ids = append(ids, id)
		}
	}
	return ids
}
