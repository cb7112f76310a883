package tables

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Routes is a row of the routes table: one cm-handle's subscriptions, sorted. Their filters are
// in the registry, once, which keeps a row small however many there are.
//
// Each is "id#revision#scopes": the subscription, which of the terms that this id has had, and the
// indexes of its filter lists that apply here. It counts only while the registry agrees, so a
// subscription changes or ends on all its cm-handles at once, and a leftover does nothing.
//
// While data sync is on, the first is "#epoch#sync", which sorts before any id.
type Routes []string

// Format gives the versions in which it is stored.
func (Routes) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

const syncScope = "sync"

// keySeparator is no valid UTF-8, so no target has it.
const keySeparator = "\xff"

// OwnRecordKey is the key of a record that has only one subscription's part of a cm-handle's row. So no row outgrows a
// Kafka record. Without a cm-handle, it is the key of the subscription's revision record.
func OwnRecordKey(handle, id string) string { return handle + keySeparator + id }

// ParseRouteKey gives no id for the record that a cm-handle's subscriptions share.
func ParseRouteKey(key string) (handle, id string) {
	handle, id, _ = strings.Cut(key, keySeparator)
	return handle, id
}

// RouteChange is a message to the routes processor. An empty one has the row written again.
type RouteChange struct {
	Add    string `json:"add,omitempty"`
	Remove string `json:"remove,omitempty"`
	// DataSync turns it on or off.
	DataSync *bool `json:"dataSync,omitempty"`
	// Reply is sent on once every change before it is written.
	Reply *subscription.Reply `json:"reply,omitempty"`
}

// Format gives the versions in which it is stored.
func (c RouteChange) Format() versioned.Format {
	return secondFormatIf(c.Reply != nil && (c.Reply.Update || c.Reply.Client != ""))
}

// Apply returns the row after a change, and whether to write it. Applying a change twice does no harm.
// serial must be new, more than 0, and the same if the change is read again.
func (r Routes) Apply(change RouteChange, serial int64) (Routes, bool) {
	switch on := r.epoch() != 0; {
	case change.DataSync == nil || *change.DataSync == on:
	case on:
		change.Remove = r[0]
	default:
		change.Add = "#" + strconv.FormatInt(serial, 10) + "#" + syncScope
	}
	switch i, found := slices.BinarySearch(r, change.Add+change.Remove); {
	case change.Add != "" && !found:
		return slices.Insert(r, i, change.Add), true
	case change.Remove != "" && found:
		return slices.Delete(r, i, i+1), true
	}
	return r, change == RouteChange{}
}

func (r Routes) epoch() (epoch int64) {
	if len(r) > 0 {
		if _, serial, scope := ParseRoute(r[0]); scope == syncScope {
			epoch, _ = strconv.ParseInt(serial, 10, 64)
		}
	}
	return epoch
}

// StoredEpoch is 0 while data sync is off. It decodes only the rows that may have one.
func StoredEpoch(stored []byte) int64 {
	if !bytes.Contains(stored[:min(len(stored), 32)], []byte(`["#`)) {
		return 0
	}
	routes, _ := versioned.Unmarshal[Routes](stored)
	return routes.epoch()
}

// FormatRoute spells one entry of a row.
func FormatRoute(id string, revision int64, scopes []int) string {
	text := append(strconv.AppendInt([]byte(id+"#"), revision, 10), '#')
	for i, scope := range scopes {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(scope), 10)
	}
	return string(text)
}

// ParseRoute reads from the right, as an id may hold '#'.
func ParseRoute(route string) (id, revision, scopes string) {
	last := strings.LastIndexByte(route, '#')
	middle := strings.LastIndexByte(route[:max(last, 0)], '#')
	if middle < 0 {
		return "", "", ""
	}
	return route[:middle], route[middle+1 : last], route[last+1:]
}

// StoredHas reports whether a stored row has an entry, without decoding it.
func StoredHas(stored []byte, route string) bool {
	entry, _ := versioned.Marshal(Routes{route}) // A string always encodes.
	return bytes.Contains(stored, entry[len(routesStart):len(entry)-len(routesEnd)])
}
