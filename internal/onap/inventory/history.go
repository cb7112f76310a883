package inventory

import (
	"cmp"
	"time"
)

// crossingTime is how much later than an event NCMP may send that of an earlier change.
const crossingTime = time.Minute

// history is what it takes to tell upgrades and new registrations from events that come in any order. All times are in
// Unix milliseconds, or 0.
type history struct {
	// Registered is the time of the registration's event.
	Registered int64 `json:"registered,omitempty"`
	// ReadySince is when the device was first known to be READY with its present modules.
	ReadySince int64 `json:"readySince,omitempty"`
	// LastUnready is when it was last known not to be READY.
	LastUnready int64 `json:"lastUnready,omitempty"`
	// DeleteDue is the time up to which a delete event is about the device that had this cm-handle before.
	DeleteDue int64 `json:"deleteDue,omitempty"`
}

// registeredAgain reports whether a change registers a cm-handle that is still in use. NCMP refuses that, so it has
// deleted the device, and that event may be yet to come.
func (d Device) registeredAgain(c Change) bool {
	if !c.Created || d.Deleted {
		return false
	}
	if d.Registered != 0 {
		return c.At > d.Registered
	}
	// A read or a later event may have told of this very registration.
	known := cmp.Or(d.ReadySince, d.Newest())
	return known != 0 && c.At-known > crossingTime.Milliseconds()
}

// passOverDelete takes the delete that a registration has overtaken. The next one counts. In case this one should have
// counted too, NCMP is asked.
func (d *Device) passOverDelete(c Change) {
	if c.At >= d.PredecessorDeleted && c.At < d.DeleteDue {
		d.DeleteDue, d.Unread = c.At, max(d.Unread, c.At)
	}
}

// noteState finds an upgrade in a device that was READY, then was not, and is again. It takes late changes too.
func (d *Device) noteState(c Change) {
	if c.Created {
		d.Registered = max(d.Registered, c.At)
	} else if c.State != "" && c.State != Ready {
		d.LastUnready = max(d.LastUnready, c.At)
	}
	switch {
	case d.ReadySince == 0 && d.State == Ready:
		d.ReadySince = d.StateAt
	case d.ReadySince == 0 && c.OldState == Ready:
		d.ReadySince = c.At - 1
	case d.State == Ready && d.LastUnready > d.ReadySince:
		d.upgrade(d.StateAt)
		d.ModulesUnread = true
	}
}

// setModules takes a change's tag and modules. Other ones are an upgrade, unless the states have told of it, or are about to.
func (d *Device) setModules(c Change) {
	tag := *c.ModuleSetTag
	if tag == d.ModuleSetTag && c.Modules == nil {
		return
	}
	modules := valueOf(c.Modules)
	replaces := func(old, next string) bool { return old != "" && next != "" && old != next }
	if (replaces(d.ModuleSetTag, tag) || replaces(d.Modules, modules)) && cmp.Or(d.State, Ready) == Ready && !d.ModulesUnread {
		d.upgrade(cmp.Or(c.At, c.Written))
	}
	d.ModuleSetTag, d.Modules, d.ModulesUnread = tag, modules, false
}

func (d *Device) upgrade(at int64) {
	if d.Upgraded = max(at, d.Upgraded+1); d.State == Ready {
		d.ReadySince = max(d.StateAt, d.LastUnready)
	}
}
