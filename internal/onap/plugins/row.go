// Package plugins works out what to tell the DMI plugins. What each should be sending follows from the subscriptions
// and the inventory, what it was asked and has answered is a table, and the difference is what to send.
package plugins

import (
	"crypto/sha256"
	"fmt"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Format is the form of the requests that the plugins read.
type Format string

// The formats.
const (
	DataJob    Format = "data-job"
	Predicates Format = "predicates"
)

// Flow is one filter of one device, as one plugin sends it.
type Flow struct {
	Handle string `json:"cmHandle"`
	// Plugin is empty while the device's plugin is not known. Nobody is asked then.
	Plugin    string `json:"plugin"`
	Datastore string `json:"datastore,omitempty"`
	Filter    string `json:"filter"`
	// Relative is set for a data job's selector that does not name its device, and so holds for each device in a request.
	Relative bool `json:"relative,omitempty"`
}

// digestLength is that of the text after the cm-handle in a row's key.
const digestLength = 25

// key is short whatever the filter is, and gives a deleted row's cm-handle away.
func (f Flow) key() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%t", f.Plugin, f.Datastore, f.Filter, f.Relative))
	return fmt.Sprintf("%s#%x", f.Handle, digest[:digestLength/2])
}

// Want is one subscription's need of a flow.
type Want struct {
	Flow
	Subscription, Target string
	DataSelector         string
	// Requested is the time of the subscription's last request, in Unix milliseconds.
	Requested int64
	// Private is the checksum of the device's private properties.
	Private uint32
}

// World is the subscriptions and the inventory.
type World interface {
	// Changed lists cm-handles whose wants may have changed with the subscriptions since the last call. With all, it
	// lists each one that has any. A change of a device is told to Table.Touch.
	Changed(all bool) []string
	// Wants lists a cm-handle's, as of the last call of Changed.
	Wants(handle string) []Want
	// Subscriptions lists the live ones, as of the last call of Changed.
	Subscriptions() []string
	// Update gives the next reply to one of those, and its cost in targets. That is 0 for any other.
	Update(id string) (reply subscription.Reply, work int)
	Private(handle string) inventory.Properties
}

// State is how far a plugin has got with a flow.
type State string

// The states. A flow that was never asked for, or whose end was confirmed, has no row.
const (
	Asked    State = "asked"
	Accepted State = "accepted"
	Rejected State = "rejected"
	Stopping State = "stopping"
)

func (s State) unanswered() bool { return s == Asked || s == Stopping }

// Row is a row of the plugins table. It is written before its request is sent, so that no crash can leave a plugin
// sending what nobody knows of.
type Row struct {
	Flow
	State State `json:"state"`
	// Subscription is the id that the requests go under: one that wants the flow, or the last that did.
	Subscription string `json:"subscription"`
	DataSelector string `json:"dataSelector,omitempty"`
	Private      uint32 `json:"private,omitempty"`
	// Since is when the last request became due, in Unix milliseconds.
	Since int64 `json:"since"`
}

// Format gives the versions in which it is stored.
func (Row) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Write is a change to the table. A nil value deletes the row.
type Write struct {
	Key   string
	Value []byte
}

// write stores a row, or deletes one that has no state.
func (r Row) write() Write {
	w := Write{Key: r.key()}
	if r.State != "" {
		w.Value, _ = versioned.Marshal(r) // Strings and numbers always encode.
	}
	return w
}

// repliesKey has a row while clients are owed replies, so that a replica that takes over sends them.
const repliesKey = "replies"

type repliesRow struct {
	Owed bool `json:"owed"`
}

// Format gives the versions in which it is stored.
func (repliesRow) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Answer is a plugin's verdict on a request.
type Answer struct {
	// Correlation is the request's correlation id.
	Correlation string `json:"correlation"`
	Stop        bool   `json:"stop,omitempty"`
	// Request is the request's event id, if the plugin gave it.
	Request  string `json:"request,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
	// Written is when the plugin wrote it, in Unix milliseconds.
	Written int64 `json:"written"`
}

// Input is a message to the plugins processor. An empty one only has the processor do what is due.
type Input struct {
	Answer *Answer `json:"answer,omitempty"`
	// Reply is a subscription whose last reply had every target pending, because finding out would have taken long.
	Reply string `json:"reply,omitempty"`
}

// Format gives the versions in which it is stored.
func (Input) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }
