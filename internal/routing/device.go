package routing

import (
	"encoding/binary"
	"unique"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// device is a row of the devices table, laid out to save memory, since every replica holds them all.
type device struct {
	handle, AlternateID string
	Properties, private inventory.Properties
	kind                unique.Handle[kind]

	PredecessorDeleted, Upgraded, unread int64
	// times has, as varints, those that only a change of the row needs.
	times string
	event uint32

	deleted, needsRead, dataSync, modulesUnread bool

	index      int32 // in listed
	inputTopic uint32
	// joined is made when an event first needs it. It is void once the tables' generation has moved on.
	joined     *joined
	generation uint64
}

// kind is what many devices have in common.
type kind struct{ tag, modules, plugin, state string }

// schemaKey is the key of the schema that is meant for such devices.
func (k kind) schemaKey() string {
	if k.modules != "" {
		return schema.Untagged + k.modules
	}
	return k.tag
}

func timesOf(row *inventory.Device) [10]*int64 {
	return [...]*int64{
		&row.AlternateIDAt, &row.ModuleSetTagAt, &row.PropertiesAt, &row.StateAt, &row.ReadySince, &row.Registered,
		&row.LastUnready, &row.DeleteDue, &row.Imported, &row.Input,
	}
}

func newDevice(handle string, row inventory.Device) *device {
	// Each is stored as its difference from the one before, which is mostly small.
	times, last := make([]byte, 0, 128), int64(0)
	for _, at := range timesOf(&row) {
		times, last = binary.AppendVarint(times, *at-last), *at
	}
	// One allocation for the texts saves what each would lose in rounding up.
	texts := handle + row.AlternateID + string(row.Properties) + string(times)
	take := func(size int) (text string) {
		text, texts = texts[:size], texts[size:]
		return text
	}
	return &device{
		handle: take(len(handle)), AlternateID: take(len(row.AlternateID)), Properties: inventory.Properties(take(len(row.Properties))), times: take(len(times)),
		private: row.Private, kind: unique.Make(kind{row.ModuleSetTag, row.Modules, row.Plugin, row.State}),
		PredecessorDeleted: row.PredecessorDeleted, Upgraded: row.Upgraded, unread: row.Unread, event: row.Event, inputTopic: row.InputTopic,
		deleted: row.Deleted, needsRead: row.NeedsRead(), dataSync: row.DataSync, modulesUnread: row.ModulesUnread,
	}
}

func (d *device) facts() inventory.Facts {
	k := d.kind.Value()
	return inventory.Facts{
		AlternateID: d.AlternateID, Properties: d.Properties, Private: d.private,
		ModuleSetTag: k.tag, Modules: k.modules, Plugin: k.plugin, State: k.state,
	}
}

// row is what newDevice was given.
func (d *device) row() inventory.Device {
	row := inventory.Device{
		Facts: d.facts(), PredecessorDeleted: d.PredecessorDeleted, Upgraded: d.Upgraded, Unread: d.unread, Event: d.event, InputTopic: d.inputTopic,
		Deleted: d.deleted, DataSync: d.dataSync, ModulesUnread: d.modulesUnread,
	}
	times, last := []byte(d.times), int64(0)
	for _, at := range timesOf(&row) {
		difference, size := binary.Varint(times)
		last, times = last+difference, times[size:]
		*at = last
	}
	return row
}
