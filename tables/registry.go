package tables

import (
	"iter"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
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
	Request  *subscription.Request `json:"request,omitempty"`
	Position Position              `json:"position,omitzero"`
}

// Format gives the versions in which it is stored.
func (i RegistryInput) Format() versioned.Format {
	return secondFormatIf(i.Request != nil && i.Request.Job != nil)
}

// secondFormatIf gives version 2 only to a record that the last release would misread.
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
	Serial  int64              `json:"serial"`
	Created time.Time          `json:"created,omitzero"`
	Terms   subscription.Terms `json:"terms,omitempty"`
	Job     *subscription.Job  `json:"job,omitempty"`

	// Applied has the last request from each partition. The last one of all is at the end, and Refusal is its verdict.
	Applied []Position            `json:"applied"`
	Refusal *subscription.Refusal `json:"refusal,omitempty"`
	Changed time.Time             `json:"changed"`
}

// Format gives the versions in which it is stored.
func (r Registration) Format() versioned.Format { return secondFormatIf(r.Job != nil) }

// Checks are what a verdict needs to know of the world.
type Checks interface {
	// Client refuses an id from which no legal client topic follows.
	Client(id string) *subscription.Refusal
	// Create refuses a new subscription for the state of its topic or of its cm-handles.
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

	outcome := Outcome{Write: true}
	if r.Refusal = r.judge(request, checks); r.Refusal == nil {
		if !r.Live {
			r.Serial, r.Created, r.Terms, r.Job = serial, now, request.Terms, request.Job
		}
		r.Live = request.Kind == subscription.Create
		// The same terms again send their changes again, which mends a routes table that was lost.
		outcome.Changes = r.changes(request.ID)
	}
	outcome.Reply = r.reply(request)
	return outcome
}

func (r *Registration) judge(request subscription.Request, checks Checks) *subscription.Refusal {
	switch {
	case r.Live && r.Job.Clientless() && request.Kind == subscription.Delete && request.Refusal != nil && request.Refusal.Reason == subscription.InvalidID:
		return nil // Any delete may end a job whose id names no client.
	case request.Refusal != nil:
		return request.Refusal
	case request.Kind != subscription.Create && request.Kind != subscription.Delete:
		return subscription.Refuse(subscription.InvalidRequest, "This release does not know requests of the kind %.40q: upgrade every replica first.", request.Kind)
	case r.Live && (request.Kind == subscription.Delete || r.Terms.Equal(request.Terms) && r.Job.Same(request.Job)):
		return nil
	case r.Live:
		return subscription.Refuse(subscription.DuplicateID, "The id exists with other terms: delete it first, or choose another id.")
	}
	if refusal := checks.Client(request.ID); refusal != nil {
		return refusal
	}
	if request.Kind == subscription.Delete {
		return subscription.Refuse(subscription.UnknownID, "No subscription has this id: check it against `cmrelay subscription list`.")
	}
	return checks.Create(request)
}

func (r *Registration) reply(request subscription.Request) *subscription.Reply {
	terms := request.Terms
	if request.Kind == subscription.Delete && r.Refusal == nil {
		terms = r.Terms
	}
	return &subscription.Reply{Kind: request.Kind, ID: request.ID, EventID: request.EventID, Targets: terms.Targets(), Refusal: r.Refusal}
}

func (r *Registration) changes(id string) iter.Seq2[string, RouteChange] {
	terms, serial, live := r.Terms, r.Serial, r.Live
	return func(yield func(string, RouteChange) bool) {
		_, scopes := terms.Scopes()
		for _, target := range terms.Targets() {
			change := RouteChange{Remove: formatRoute(id, serial, scopes[target])}
			if live {
				change = RouteChange{Add: change.Remove}
			}
			if !yield(target, change) {
				return
			}
		}
	}
}

// tidyAt is when Tidy will next change the row; zero for never.
func (r *Registration) tidyAt() time.Time {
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
	if at := r.tidyAt(); at.IsZero() || now.Before(at) {
		return true
	}
	keep := r.Terms != nil
	r.Terms, r.Job = nil, nil
	return keep
}
