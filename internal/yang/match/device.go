package match

import (
	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Device is all that matching needs to know of one cm-handle.
type Device struct {
	// Named has the subscriptions that name the cm-handle, and Any those to every cm-handle. Either may be nil.
	// Both must come from one Compiler.
	Named, Any *Route
	// Schema is nil if the device has none.
	Schema *schema.Schema
	// AlternateID is empty if it has none.
	AlternateID string
	// Exact is set if Named has paths in the network without the keys of the AlternateID, so that many devices share it.
	// It makes the device's own route, for the few events whose targets need those keys.
	Exact func(fdn.Targets) *Route
	// ExactIfRepeated is set if Exact is also needed for targets that repeat the end of the AlternateID.
	ExactIfRepeated bool
}

// Copies is the one way from a device and an event's value to the clients' copies. It scans the value
// into event, unless the device has no subscriber. An error says why the value is unreadable. The copies are
// sorted by client, and the slice is valid until the next call.
func (m *Matcher) Copies(device Device, event *notification.Event, value []byte) ([]Copy, error) {
	if device.Unsubscribed() {
		return nil, nil
	}
	if err := event.Scan(value); err != nil {
		return nil, err
	}
	return m.match(event, device), nil
}

func (m *Matcher) targetsOf(device Device) fdn.Targets {
	m.parser.Reset()
	steps, plain, repeating := fdn.ParseWith(&m.parser, device.AlternateID), true, device.ExactIfRepeated
	for i := range int32(len(m.walker.all)) {
		// The readable steps of a target are all that matching uses of it.
		target := m.walker.withTarget(i).Target
		plain, repeating = plain && steps.Plain(target), repeating && steps.Repeats(target)
	}
	switch {
	case repeating:
		return fdn.RepeatingTargets
	case plain:
		return fdn.PlainTargets
	}
	return fdn.AnyTargets
}

// Unsubscribed reports whether no client gets any of its events.
func (d Device) Unsubscribed() bool { return d.Named == nil && d.Any == nil }

// Only is the device without the subscriptions of other clients.
func (d Device) Only(client string) Device {
	d.Named, d.Any = d.Named.only(client), d.Any.only(client)
	if exact := d.Exact; exact != nil {
		d.Exact = func(targets fdn.Targets) *Route { return exact(targets).only(client) }
	}
	return d
}
