// Package tables holds the rows of the registry and of the routes table, and how each change applies to them.
package tables

import (
	"iter"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	// termsMemory is how long a deleted subscription's targets are kept, for a repeat of its reply.
	termsMemory = 10 * time.Minute
	// requestMemory is how long an id without a subscription remembers its requests: twice Kafka's default retention.
	requestMemory = 14 * 24 * time.Hour
)

// Position is a record's place in a topic: for a request, in the subscription topic.
type Position = follow.Position

// RegistryInput is a message to the registry. Without a request, it has the row tidied and written again.
type RegistryInput struct {
	Request *subscription.Request `json:"request,omitempty"`
	// Position is empty for a request that a command has written here itself.
	Position Position `json:"position,omitzero"`
	// Source and Sender are for the audit trail.
	Source string `json:"source,omitempty"`
	Sender string `json:"sender,omitempty"`
	// Client is set if the request comes from that client's own topic.
	Client string `json:"client,omitempty"`
	// Forced is set for an import, which no grant, quota or missing topic refuses. Revoked marks a delete for `client delete`.
	Forced  bool `json:"forced,omitempty"`
	Revoked bool `json:"revoked,omitempty"`

	// Served comes without a request. It is the number up to which the subscription's snapshots and replays are written.
	Served int64 `json:"served,omitempty"`

	// Granted and OwnRecords are as a Registration has them. Admission sets them, and they are not stored.
	Granted    bool `json:"-"`
	OwnRecords bool `json:"-"`
}

// Format gives the versions in which it is stored.
func (i RegistryInput) Format() versioned.Format {
	r := i.Request
	if r == nil {
		return registryFormat(nil, subscription.Options{}, false, false)
	}
	second := r.Job != nil || r.Kind == subscription.Modify || r.Kind == subscription.Resync || i.Client != "" || i.Position == Position{}
	return registryFormat(r.Terms, r.Options, second, r.Partitions != nil)
}

// registryFormat gives a later version only to a record that an earlier release would misread.
func registryFormat(terms subscription.Terms, options subscription.Options, second, third bool) versioned.Format {
	format := secondFormatIf(second || !options.IsZero())
	if format.Latest = 3; third || options.OldValues || options.Heartbeat != 0 || options.SyncOnStart && terms.HaveCondition() {
		format.Version = 3
	}
	return format
}

// secondFormatIf gives version 2 only to a record that the first release would misread.
func secondFormatIf(needed bool) versioned.Format {
	if needed {
		return versioned.Format{Version: 2, Latest: 2}
	}
	return versioned.Format{Version: 1, Latest: 2}
}

// Registration is a row of the registry: one subscription id, whether or not it has a subscription now.
type Registration struct {
	Live bool `json:"live"`
	// Serial tells this subscription from earlier ones with its id.
	Serial  int64                `json:"serial"`
	Created time.Time            `json:"created,omitzero"`
	Terms   subscription.Terms   `json:"terms,omitempty"`
	Job     *subscription.Job    `json:"job,omitempty"`
	Options subscription.Options `json:"options,omitzero"`
	// Modified is one more than the serial of the request that last replaced the terms. It is 0 while they are those of the create.
	Modified int64       `json:"modified,omitempty"`
	Sync     stream.Sync `json:"sync,omitzero"`
	// Ended says why a subscription with notices is over.
	Ended stream.Reason `json:"ended,omitempty"`
	// Granted is set once the client is registered, and OwnTopics if the terms came from its own topic.
	Granted   bool `json:"granted,omitempty"`
	OwnTopics bool `json:"ownTopics,omitempty"`
	// OwnRecords is set if each of its entries is a record of its own, beside its cm-handle's row. The stored name has
	// ecf11e5 serve it without them.
	OwnRecords bool `json:"unrouted,omitempty"`

	// Applied has the last request from each partition. The last one of all is at the end, and Refusal is its verdict.
	Applied []Position            `json:"applied"`
	Refusal *subscription.Refusal `json:"refusal,omitempty"`
	Changed time.Time             `json:"changed"`
}

// Format gives the versions in which it is stored.
func (r Registration) Format() versioned.Format {
	return registryFormat(r.Terms, r.Options, r.Job != nil || r.Modified != 0 || r.Sync.Number != 0 || r.Granted || r.OwnRecords, r.Sync.Snapshots.ByPartition() != nil)
}

// Checks are what a verdict needs to know of the world.
type Checks interface {
	// Client refuses an id from which no legal client topic follows.
	Client(id string) *subscription.Refusal
	// Create refuses new terms for the state of their topic or of their cm-handles.
	Create(request subscription.Request) *subscription.Refusal
}

// Outcome is what to do about a request, in this order: send the changes, write the row, send the reply.
// Each must be durable before the next. Then a row proves that its changes were sent, and only
// the last request can have lost its reply in a crash.
type Outcome struct {
	Changes iter.Seq2[string, RouteChange] // by cm-handle; may be nil
	Write   bool
	Reply   *subscription.Reply
}

// Apply decides a request and changes the row. serial must be new, and the same if the input is read again.
func (r *Registration) Apply(input RegistryInput, serial int64, now time.Time, checks Checks) Outcome {
	request, at := *input.Request, input.Position
	i := slices.IndexFunc(r.Applied, func(p Position) bool { return p.Partition == at.Partition && p.TopicID == at.TopicID })
	if i >= 0 && at.Offset <= r.Applied[i].Offset {
		if at == r.Applied[len(r.Applied)-1] {
			return Outcome{Reply: r.reply(request)}
		}
		return Outcome{}
	}
	if i >= 0 {
		r.Applied = slices.Delete(r.Applied, i, i+1)
	}
	r.Applied, r.Changed = append(r.Applied, at), now

	before := *r
	stopped := r.stop(now)
	if r.Refusal = r.judge(request, now, checks); r.Refusal == nil {
		r.accept(input, serial, now)
	}
	outcome := Outcome{Write: true, Reply: r.reply(request)}
	// The same terms again send their changes again, which mends a routes table that was lost.
	if stopped || r.Refusal == nil && request.Kind != subscription.Resync {
		outcome.Changes = r.changesFrom(before, request.ID)
	}
	return outcome
}

func (r *Registration) accept(input RegistryInput, serial int64, now time.Time) {
	request := *input.Request
	switch kind := request.Kind; {
	case kind == subscription.Delete && input.Revoked:
		r.end(stream.Revoked)
	case kind == subscription.Delete:
		r.end(stream.Deleted)
	case kind == subscription.Resync && !request.From.IsZero():
		r.Sync.AskReplay(request, serial, now)
	case kind == subscription.Resync:
		r.Sync.AskSnapshots(request, serial, now, request.Terms == nil && request.Partitions == nil, request.Terms.Targets())
	case kind == subscription.Modify || !r.Live:
		// A client that was synced already needs new snapshots only where the new terms make a difference.
		all := kind == subscription.Create || !r.Options.SyncOnStart
		if r.Modified = serial + 1; kind == subscription.Create {
			r.Serial, r.Created, r.Modified, r.Sync, r.Ended = serial, now, 0, stream.Sync{}, ""
		}
		if r.Options.SyncOnStart && !request.Options.SyncOnStart {
			r.Sync.Snapshots = nil // One that followed its gap would tell the client that it is synced again.
		}
		r.Live, r.Terms, r.Job, r.Options = true, request.Terms, request.Job, request.Options
		r.Granted, r.OwnTopics, r.OwnRecords = input.Granted && !r.Job.Clientless(), input.Client != "", input.OwnRecords
		if r.Options.SyncOnStart {
			r.Sync.AskSnapshots(request, serial, now, all, nil)
		}
	}
}

func (r *Registration) end(reason stream.Reason) {
	if r.Live, r.Sync = false, (stream.Sync{}); r.Options.Notified() {
		r.Ended = reason
	}
}

// stop ends a subscription whose stop time has come, and reports whether it did.
func (r *Registration) stop(now time.Time) bool {
	stopped := r.Live && r.Options.Stopped(now)
	if stopped {
		r.end(stream.StopTime)
		r.Changed = now
	}
	return stopped
}

// Stop is what to do about the stop time, for an input without a request.
func (r *Registration) Stop(id string, now time.Time) Outcome {
	if before := *r; r.stop(now) {
		return Outcome{Write: true, Changes: r.changesFrom(before, id)}
	}
	return Outcome{}
}

func (r *Registration) judge(request subscription.Request, now time.Time, checks Checks) *subscription.Refusal {
	kind := request.Kind
	switch {
	case r.Live && r.Job.Clientless() && kind == subscription.Delete && request.Refusal != nil && request.Refusal.Reason == subscription.InvalidID:
		return nil // Any delete may end a job whose id names no client.
	case request.Refusal != nil:
		return request.Refusal
	case !kind.HasTerms() && kind != subscription.Delete && kind != subscription.Resync:
		return subscription.Refuse(subscription.InvalidRequest, "This release does not know requests of the kind %.40q: upgrade every replica first.", kind)
	case request.Options.Stopped(now):
		return subscription.Refuse(subscription.InvalidRequest, "The stopTime has passed: give a later one, or leave it out.")
	case request.From.After(now):
		return subscription.Refuse(subscription.InvalidRequest, "The time in from is yet to come: give an earlier one.")
	case !r.Live:
	case kind == subscription.Resync && r.Job.Clientless():
		return subscription.Refuse(subscription.InvalidID, "The job's id leads to no client's topic, so there is nowhere to deliver to.")
	case kind == subscription.Modify:
		return checks.Create(request)
	case kind != subscription.Create, r.Terms.Equal(request.Terms) && r.Job.Same(request.Job) && r.Options.Equal(request.Options):
		return nil
	default:
		return subscription.Refuse(subscription.DuplicateID, "The id exists with other terms: delete it first, modify it, or choose another id.")
	}
	if refusal := checks.Client(request.ID); refusal != nil {
		return refusal
	}
	if kind != subscription.Create {
		return subscription.Refuse(subscription.UnknownID, "No subscription has this id: check it against `cmrelay subscription list`.")
	}
	return checks.Create(request)
}

func (r *Registration) reply(request subscription.Request) *subscription.Reply {
	terms := request.Terms
	if r.Refusal == nil && (request.Kind == subscription.Delete || terms == nil) {
		terms = r.Terms
	}
	return &subscription.Reply{
		Kind: request.Kind, ID: request.ID, EventID: request.EventID, Targets: terms.Targets(), Refusal: r.Refusal,
		SyncOnStart: request.Kind == subscription.Resync && r.Refusal == nil && r.Options.SyncOnStart,
	}
}

// TidyAt is when Tidy will next change the row; zero for never.
func (r *Registration) TidyAt() time.Time {
	switch {
	case r.Live:
		return time.Time{}
	case r.Terms != nil:
		return r.Changed.Add(termsMemory)
	}
	return r.Changed.Add(requestMemory)
}

// Tidy forgets what is no longer needed, and reports whether the row is still worth keeping.
func (r *Registration) Tidy(now time.Time) bool {
	if at := r.TidyAt(); at.IsZero() || now.Before(at) {
		return true
	}
	keep := r.Terms != nil
	r.Terms, r.Job, r.Options, r.Modified, r.Ended = nil, nil, subscription.Options{}, 0, ""
	r.Granted, r.OwnTopics, r.OwnRecords = false, false, false
	return keep
}
