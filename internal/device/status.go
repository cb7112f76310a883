package device

import (
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

// State says whether a device's tree can be trusted.
type State string

// Only a load makes a tree Synced.
const (
	Unloaded State = stream.Unloaded
	Synced   State = "synced"
	Stale    State = "stale"
)

// Status is a tree's state, and how it came to that.
type Status struct {
	State State `json:"state"`
	// Reason and Since are set if it is stale.
	Reason stream.Reason `json:"reason,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
	// Loaded is when the data of its last load was read, and Changed when the tree last changed.
	Loaded  time.Time `json:"loaded,omitzero"`
	Changed time.Time `json:"changed,omitzero"`
	// Failure is why the last load failed, if none has passed since.
	Failure string `json:"failure,omitempty"`

	// withAll is set if only a loss that concerns all devices makes it stale.
	withAll bool
}

// Doubt says why the tree may differ from its device. It is empty for a synced one.
func (s Status) Doubt() string {
	if s.State == Unloaded {
		return stream.Unloaded
	}
	return string(s.Reason)
}

// mark is a reason to doubt a tree.
type mark struct {
	Reason stream.Reason `json:"reason"`
	// Since is in Unix milliseconds, as all stored times of the cache are.
	Since int64 `json:"since"`
}

// doubt marks the tree stale, unless it is already or has never been loaded.
func (p *progress) doubt(reason stream.Reason) {
	if p.Load != 0 && p.Stale == nil {
		p.Stale = &mark{reason, time.Now().UnixMilli()}
	}
}

// converted notes that the tree was laid out anew for another schema, or for its first. What the old layout has
// mistaken, a conversion can't put right.
func (p *progress) converted(hadSchema bool) {
	if hadSchema {
		p.doubt(stream.ModulesUpgraded)
	} else if p.Guessed || p.Basis.Began == 0 { // An earlier release noted neither.
		p.doubt(stream.GuessedKeys)
	}
}

// status takes the last loss of the tree's partition, which may be nil, and when its device's modules were upgraded.
func (p *progress) status(lost *lossMark, upgraded int64) Status {
	s := Status{State: Synced, Loaded: timeOf(p.Basis.Began), Changed: timeOf(p.Changed), Failure: p.Failure}
	var doubt *mark
	switch {
	case p.Load == 0:
		s.State = Unloaded
	case p.Stale != nil:
		doubt = p.Stale
	case upgraded > p.Basis.Upgraded:
		doubt = &mark{stream.ModulesUpgraded, upgraded}
	case lost != nil && !lost.isBefore(p.Basis.Losses, p.Basis.Began):
		doubt, s.withAll = &lost.mark, true
	}
	if doubt != nil {
		s.State, s.Reason, s.Since = Stale, doubt.Reason, timeOf(doubt.Since)
	}
	return s
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
