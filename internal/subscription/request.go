// Package subscription holds what clients ask for and what they are told.
package subscription

import "time"

// AnyTarget is the target that stands for every cm-handle, present and future.
const AnyTarget = "*"

// Kind is what a request asks for.
type Kind string

// The kinds of request.
const (
	Create Kind = "create"
	Delete Kind = "delete"
	Modify Kind = "modify"
	Resync Kind = "resync"
)

// HasTerms reports whether a request of this kind sets a subscription's terms.
func (k Kind) HasTerms() bool { return k == Create || k == Modify }

// Predicate subscribes to some paths on some cm-handles. No filters means every path.
type Predicate struct {
	Targets   []string `json:"targets"`
	Datastore string   `json:"datastore,omitempty"`
	Filters   []string `json:"filters,omitempty"`
}

// Terms is all that one subscription asks for.
type Terms []Predicate

// Request is a client's request whose id could be read.
type Request struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
	// Terms has, for a resync, only the targets to which it is limited.
	Terms   Terms   `json:"terms,omitempty"`
	Options Options `json:"options,omitzero"`
	// From makes a resync a replay.
	From time.Time `json:"from,omitzero"`
	// Partitions limits a resync to the devices whose records go to these partitions of the client's topic.
	Partitions []int32 `json:"partitions,omitempty"`
	// Job is set if the request came as one of NCMP's data jobs.
	Job *Job `json:"job,omitempty"`
	// EventID is the request's ce_id, if it has one. The reply repeats it.
	EventID string `json:"eventId,omitempty"`
	// Refusal is set when the request's own text rules it out. Terms then holds the targets that could be read.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// Reply answers a request. With a refusal, its targets are all rejected.
type Reply struct {
	Kind    Kind     `json:"kind"`
	ID      string   `json:"id"`
	Targets []string `json:"targets,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`
	// Pending and Rejected are those of the targets that a plugin has yet to accept, or has rejected.
	Pending  []string `json:"pending,omitempty"`
	Rejected []string `json:"rejected,omitempty"`
	// Update is set for a reply that follows a plugin's answer, and no request.
	Update bool `json:"update,omitempty"`
	// AsOf is the time of the last request that an update knows of, in Unix milliseconds.
	AsOf int64 `json:"asOf,omitempty"`
	// SyncOnStart is set if a resync's subscription has that option. A client may have no other way to know.
	SyncOnStart bool `json:"syncOnStart,omitempty"`
	// Warning says why an accepted request is probably not what was meant.
	Warning string `json:"warning,omitempty"`
	// EventID is the request's, so that a client can tell this reply from an older one for the same id.
	EventID string `json:"eventId,omitempty"`
	// Client is set if the reply goes to that client's own response topic.
	Client string `json:"client,omitempty"`
}

// Reason is the code in a refusal's ce_reason.
type Reason string

// The reasons to refuse a request.
const (
	InvalidID      Reason = "invalid-id"
	TopicMissing   Reason = "topic-missing"
	TopicForbidden Reason = "topic-forbidden"
	InvalidFilter  Reason = "invalid-filter"
	InvalidRequest Reason = "invalid-request"
	DuplicateID    Reason = "duplicate-id"
	UnknownID      Reason = "unknown-id"
	TooLarge       Reason = "too-large"
	Forbidden      Reason = "forbidden"
	OverQuota      Reason = "over-quota"
)

// Refusal says why a request was not taken. Detail is a sentence that says what to change.
type Refusal struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
}
