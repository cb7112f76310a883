// Package inventory says what is known of each device, and how lifecycle events, reads of NCMP and imports change that.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	// MaxHandleBytes is the length of the longest cm-handle id.
	MaxHandleBytes = 1024
	// maxFactsBytes keeps a row, with its JSON escapes, far below any topic's limit.
	maxFactsBytes = 64 << 10
	// deletedMemory is how long a deleted device is remembered, so that a late event can't bring it back.
	deletedMemory = 14 * 24 * time.Hour
)

// Facts are what is known of a device.
type Facts struct {
	AlternateID  string     `json:"alternateId,omitempty"`
	ModuleSetTag string     `json:"moduleSetTag,omitempty"`
	Plugin       string     `json:"plugin,omitempty"`
	Properties   Properties `json:"properties,omitempty"`
	// Private properties are only for the device's plugin. They must never be logged or shown.
	Private Properties `json:"private,omitempty"`
	// State is NCMP's cmHandleState. It is empty if only an import has told of the device.
	State string `json:"state,omitempty"`
	// Modules is the ID of the schema of the device's own modules, if no tag stands for them.
	Modules string `json:"modules,omitempty"`
}

// Ready is the State of a device whose modules NCMP has read.
const Ready = "READY"

// NoModules stands in Modules for modules that give no schema.
const NoModules = "none"

// Public is what may be shown of a device.
type Public struct {
	Handle       string     `json:"cmHandle"`
	AlternateID  string     `json:"alternateId"`
	ModuleSetTag string     `json:"moduleSetTag"`
	Plugin       string     `json:"plugin,omitempty"`
	Properties   Properties `json:"publicCmHandleProperties"`
}

// Public leaves the private properties out. Its JSON has the names of NCMP's search result.
func (f Facts) Public(handle string) Public {
	return Public{handle, f.AlternateID, f.ModuleSetTag, f.Plugin, f.Properties}
}

// Device is a row of the devices table, whose key is a cm-handle id.
type Device struct {
	Facts
	history
	Deleted bool `json:"deleted,omitempty"`
	// DataSync is NCMP's dataSyncEnabled, as it was last read.
	DataSync bool `json:"dataSync,omitempty"`
	// ModulesUnread is set from an upgrade until the tag and the modules that it brought are known.
	ModulesUnread bool `json:"modulesUnread,omitempty"`

	// NCMP sends its events from several threads, so they can come in any order. Each fact therefore has the time at
	// which it was true. All times are in Unix milliseconds.
	AlternateIDAt  int64 `json:"alternateIdAt,omitempty"`
	ModuleSetTagAt int64 `json:"moduleSetTagAt,omitempty"`
	PropertiesAt   int64 `json:"propertiesAt,omitempty"`
	StateAt        int64 `json:"stateAt,omitempty"`
	// Upgraded changes once with each upgrade of the device's modules, to about its time.
	Upgraded int64 `json:"upgraded,omitempty"`
	// Unread is the time of a change that only NCMP's REST API tells in full. It is 0 once that has been read.
	Unread int64 `json:"unread,omitempty"`
	// Imported is when an operator last set or deleted it.
	Imported int64 `json:"imported,omitempty"`
	// PredecessorDeleted is set if the cm-handle was deleted and has come back, as another device. It is the time of that delete.
	PredecessorDeleted int64 `json:"predecessorDeleted,omitempty"`
	// Event is the last one applied, which tells a repeat from another event of the same millisecond.
	Event uint32 `json:"event,omitempty"`

	// InputTopic and Input are the last change's place in the table's input, for when that is read again.
	InputTopic uint32 `json:"inputTopic"`
	Input      int64  `json:"input"`
}

// Format gives the versions in which it is stored. A release that reads only version 1 would give a device the tree of
// an earlier one.
func (d Device) Format() versioned.Format {
	if d.PredecessorDeleted != 0 {
		return versioned.Format{Version: 2, Latest: 2}
	}
	return versioned.Format{Version: 1, Latest: 2}
}

// Change is a message to the devices processor. A fact that is nil stays as it is. An empty change has the row written
// again, or dropped if its device was deleted long ago.
type Change struct {
	// Written is when the change was handed to Kafka.
	Written int64 `json:"written,omitempty"`
	// At is when the facts were true, by NCMP's clock. It is 0 for an import, which overrides all before it.
	At int64 `json:"at,omitempty"`
	// Event is a hash of a lifecycle event's id. It is 0 for a read or an import.
	Event   uint32 `json:"event,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`

	AlternateID  *string     `json:"alternateId,omitempty"`
	ModuleSetTag *string     `json:"moduleSetTag,omitempty"`
	Plugin       *string     `json:"plugin,omitempty"`
	Properties   *Properties `json:"properties,omitempty"`
	Private      *Properties `json:"private,omitempty"`
	// Replaced is set if Properties has only those that changed. It has the old ones, of which some may be gone.
	Replaced *Properties `json:"replaced,omitempty"`
	Modules  *string     `json:"modules,omitempty"`
	DataSync *bool       `json:"dataSync,omitempty"`

	// State is the new state, if the change has one. An event also has the one before.
	State    string `json:"state,omitempty"`
	OldState string `json:"oldState,omitempty"`
	// Created is set for the event of a registration.
	Created bool `json:"created,omitempty"`
	// Read says that NCMP's REST API has no more to tell, and Unread that it has.
	Read   bool `json:"read,omitempty"`
	Unread bool `json:"unread,omitempty"`
}

// Format gives the versions in which it is stored.
func (Change) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Check says why a change for a cm-handle can't be stored.
func (c Change) Check(handle string) error {
	size := len(valueOf(c.AlternateID)) + len(valueOf(c.ModuleSetTag)) + len(valueOf(c.Plugin)) +
		len(valueOf(c.Properties)) + len(valueOf(c.Private)) + len(valueOf(c.Replaced)) + len(c.State) + len(c.OldState)
	switch {
	case handle == "":
		return errors.New("the cm-handle id is empty")
	case handle == subscription.AnyTarget || len(handle) > MaxHandleBytes || !utf8.ValidString(handle):
		return fmt.Errorf("the cm-handle id %.60q must name one device, in at most %d bytes of UTF-8", handle, MaxHandleBytes)
	case size > maxFactsBytes:
		return fmt.Errorf("the ids and properties of %.60q have %d bytes, and the limit is %d", handle, size, maxFactsBytes)
	}
	return nil
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// Apply returns the row after a change. A change that is late or repeated leaves it as it is.
func (d Device) Apply(c Change) Device {
	imported, newest := c.At == 0, d.Newest()
	if c.Written == 0 || !imported && c.Written < d.Imported {
		return d
	}
	if c.Deleted && c.Event != 0 && c.At <= d.DeleteDue {
		d.passOverDelete(c)
		return d
	}
	// Of two events with one time, the second to come counts as the later.
	latest := imported || c.At > newest || c.At == newest && (c.Event == 0 || c.Event != d.Event)
	if !latest && (c.Deleted || d.Deleted) {
		return d
	}
	if again := d.registeredAgain(c); again && latest {
		d.forget(newest)
		d.DeleteDue = c.At + crossingTime.Milliseconds()
	} else if again { // A read has brought the new device's facts already.
		d.PredecessorDeleted = max(min(c.At, c.Written), d.PredecessorDeleted+1)
	}
	if d.Deleted && !c.Deleted {
		d.PredecessorDeleted = max(min(max(newest, d.Imported), c.Written), d.PredecessorDeleted+1)
	}
	if imported {
		d.Imported = c.Written
	}
	if latest {
		d.Event = cmp.Or(c.Event, d.Event)
	}
	if d.noteRead(c, latest); c.Deleted {
		d.forget(max(c.At, newest))
		return d
	}
	d.Deleted = false
	counts := func(given bool, at *int64) bool {
		if !given || !latest && c.At <= *at {
			return false
		}
		*at = max(*at, c.At)
		return true
	}
	// The event of a device that turns READY has the tag from before an upgrade, and a read may have found the new one.
	oldTag := c.Event != 0 && c.State == Ready && d.State == Ready
	// A registration's state comes before all others, whenever it was sent.
	if counts(c.State != "" && (!c.Created || d.State == ""), &d.StateAt) {
		d.State = c.State
	}
	d.noteState(c)
	if counts(c.AlternateID != nil, &d.AlternateIDAt) {
		d.AlternateID = *c.AlternateID
	}
	if counts(c.ModuleSetTag != nil && !oldTag, &d.ModuleSetTagAt) {
		d.setModules(c)
	}
	if counts(c.Properties != nil, &d.PropertiesAt) {
		d.Properties = c.properties(d.Properties)
	}
	// No event has these, so they need no times.
	d.Plugin, d.Private, d.DataSync = *cmp.Or(c.Plugin, &d.Plugin), *cmp.Or(c.Private, &d.Private), *cmp.Or(c.DataSync, &d.DataSync)
	return d
}

// forget deletes the device.
func (d *Device) forget(at int64) {
	d.Deleted, d.Facts, d.history, d.DataSync, d.ModulesUnread = true, Facts{}, history{}, false, false
	d.AlternateIDAt, d.ModuleSetTagAt, d.PropertiesAt, d.StateAt = at, at, at, at
}

// noteRead keeps track of what events leave open. A device that turns READY may have another tag and other modules, and
// a delete may have crossed a new registration.
func (d *Device) noteRead(c Change, latest bool) {
	switch {
	case c.Read && c.At >= d.Unread:
		d.Unread = 0
	case c.Unread, c.Event != 0 && (c.Deleted || c.State == Ready) && (latest || c.At > d.StateAt):
		d.Unread = max(d.Unread, c.At)
	}
}

func (c Change) properties(old Properties) Properties {
	if c.Replaced == nil {
		return *c.Properties
	}
	values := maps.Collect(old.All())
	for name := range c.Replaced.All() {
		delete(values, name)
	}
	maps.Insert(values, c.Properties.All())
	if merged := NewProperties(values); len(merged) <= maxFactsBytes {
		return merged
	}
	return old
}

// NeedsRead reports whether NCMP's REST API has more to tell of the device.
func (d Device) NeedsRead() bool { return d.Unread != 0 || d.ModulesUnread && d.State == Ready }

// Newest is the time of the latest fact.
func (d Device) Newest() int64 {
	return max(d.AlternateIDAt, d.ModuleSetTagAt, d.PropertiesAt, d.StateAt)
}

// Forgotten reports whether the row is no longer needed.
func (d Device) Forgotten(now time.Time) bool {
	return d.Deleted && now.Sub(time.UnixMilli(max(d.Newest(), d.Imported))) > deletedMemory
}
