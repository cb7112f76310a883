package admission

import (
	"bytes"
	"slices"

	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// The limits of one cm-handle's row. They are checked against this replica's copy, so requests that are under way can
// pass them a little; a record has room for twice as much. maxSubscribers is also one client's limit on a cm-handle.
const (
	maxSubscribers = 10_000
	maxRowBytes    = 4 << 20
)

// full reports whether the row of any of some targets has no room. The subscription then gets records of its own.
func full(s *routing.Subscriptions, targets []string) bool {
	return slices.ContainsFunc(targets, func(target string) bool {
		row := s.RoutesRow(target)
		return len(row) >= maxRowBytes || entriesIn(row) >= maxSubscribers
	})
}

// entriesIn counts the strings of a stored row, less the envelope's two names. Counting one byte is the fastest way.
func entriesIn(row []byte) int {
	return (bytes.Count(row, []byte(`"`))-bytes.Count(row, []byte(`\"`)))/2 - 2
}

// LargestRoutes gives the bytes of the largest change that a new subscription sends, and of the largest
// row that comes of its changes, each with its key.
func LargestRoutes(s *routing.Subscriptions, request subscription.Request, ownRecords bool) (change, row []byte) {
	var before []byte
	var most int
	for handle, added := range (&tables.Registration{Live: true, Terms: request.Terms, OwnRecords: ownRecords}).Routes(request.ID) {
		stored := s.RoutesRow(handle)
		if len(handle)+len(added) > len(change) {
			change = []byte(handle + added)
		}
		if size := len(handle) + len(added) + len(stored); size > most {
			most, before, row = size, stored, []byte(handle+added)
		}
	}
	return change, append(row, before...)
}
