package tables

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Routes is a row of the routes table: one cm-handle's subscriptions, sorted. Their filters are
// in the registry, once, which keeps a row small however many there are.
//
// Each is "id#serial#scopes": the subscription, which of those that have had this id, and the
// indexes of its filter lists that apply here. It counts only while the registry agrees, so a
// subscription ends on all its cm-handles at once, and a leftover does nothing.
type Routes []string

// RouteChange is a message to the routes processor. An empty one has the row written again.
type RouteChange struct {
	Add    string `json:"add,omitempty"`
	Remove string `json:"remove,omitempty"`
	// Reply is sent on once every change before it is written.
	Reply *subscription.Reply `json:"reply,omitempty"`
}

// Apply returns the row after a change, and whether to write it. Applying a change twice does no harm.
func (r Routes) Apply(change RouteChange) (Routes, bool) {
	switch i, found := slices.BinarySearch(r, change.Add+change.Remove); {
	case change.Add != "" && !found:
		return slices.Insert(r, i, change.Add), true
	case change.Remove != "" && found:
		return slices.Delete(r, i, i+1), true
	}
	return r, change == RouteChange{}
}

func formatRoute(id string, serial int64, scopes []int) string {
	text := strconv.AppendInt([]byte(id+"#"), serial, 10)
	separator := byte('#')
	for _, scope := range scopes {
		text, separator = strconv.AppendInt(append(text, separator), int64(scope), 10), ','
	}
	return string(text)
}

// parseRoute reads from the right, as an id may hold '#'.
func parseRoute(route string) (id, serial, scopes string) {
	last := strings.LastIndexByte(route, '#')
	middle := strings.LastIndexByte(route[:max(last, 0)], '#')
	if middle < 0 {
		return "", "", ""
	}
	return route[:middle], route[middle+1 : last], route[last+1:]
}
