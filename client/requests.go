package client

import (
	"context"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// Subscription is what a client asks for.
type Subscription struct {
	// ID is CLIENT:NAME or CLIENT-NAME. The client's name decides the topic.
	ID         string
	Predicates []Predicate
	// SyncOnStart asks for a snapshot of each device before its changes. It implies Notices.
	SyncOnStart bool
	// OldValues has each [Edit] say what the client held before. It needs SyncOnStart.
	OldValues bool
	// Notices asks to be told of gaps, removed devices, finished syncs and the subscription's end.
	Notices bool
	// Heartbeat, if set, is how often a [Current] notice comes. It is at least a second, and implies Notices.
	Heartbeat time.Duration
	// StopTime, if set, is when the subscription ends.
	StopTime time.Time
	// ExcludedOperations has any of "create", "replace", "delete" and "move".
	ExcludedOperations []string
}

// Predicate subscribes to some paths on some devices.
type Predicate struct {
	// Targets are cm-handle ids, regions such as "/SubNetwork=West", properties such as "@site=west", or "*".
	Targets []string
	// Datastore is recorded, and filters nothing.
	Datastore string
	// Filters are paths. Without any, it takes every path.
	Filters []string
}

// Reply is cmrelay's answer to a request that it has accepted.
type Reply struct {
	// RequestID is the request's ce_id, by which a [Synced] notice names it.
	RequestID string
	Targets   []string
	// Pending and Rejected are those of the targets that a plugin has yet to accept, or has rejected.
	Pending, Rejected []string
	// Warning says why the request is probably not what was meant.
	Warning string
}

// RefusedError says that cmrelay has refused a request, which then has changed nothing.
type RefusedError struct {
	SubscriptionID string
	// Reason is a code, such as "duplicate-id", and Detail a sentence that says what to change.
	Reason, Detail string
}

func (e *RefusedError) Error() string {
	return e.SubscriptionID + " was refused (" + e.Reason + "): " + e.Detail
}

// public replaces an internal error by the one that programs can look for.
func public(err error) error {
	if refused, is := errors.AsType[*requester.RefusedError](err); is {
		return &RefusedError{refused.ID, string(refused.Reason), refused.Detail}
	}
	return err
}

// Create subscribes. Every change that is produced after it returns reaches the client's topic.
// Repeating a live subscription's terms changes nothing, and brings no snapshots.
//
// Like every request, it waits for the reply until ctx ends. A request that has timed out may still take effect.
func (c *Client) Create(ctx context.Context, sub Subscription) (Reply, error) {
	return c.ask(ctx, sub.request(subscription.Create))
}

// Modify replaces all of a subscription's terms at one instant.
func (c *Client) Modify(ctx context.Context, sub Subscription) (Reply, error) {
	return c.ask(ctx, sub.request(subscription.Modify))
}

// Resync asks for snapshots of some of a subscription's devices or, without targets, of all.
func (c *Client) Resync(ctx context.Context, id string, targets ...string) (Reply, error) {
	request := subscription.Request{Kind: subscription.Resync, ID: id}
	if len(targets) > 0 {
		request.Terms = subscription.Terms{{Targets: targets}}
	}
	return c.ask(ctx, request)
}

// Replay asks for the changes since a time again.
func (c *Client) Replay(ctx context.Context, id string, from time.Time) (Reply, error) {
	if from.IsZero() {
		return Reply{}, errors.New("a replay needs a time to start from")
	}
	return c.ask(ctx, subscription.Request{Kind: subscription.Resync, ID: id, From: from})
}

// Delete ends a subscription.
func (c *Client) Delete(ctx context.Context, id string) (Reply, error) {
	return c.ask(ctx, subscription.Request{Kind: subscription.Delete, ID: id})
}

func (s Subscription) request(kind subscription.Kind) subscription.Request {
	request := subscription.Request{Kind: kind, ID: s.ID, Options: subscription.Options{
		SyncOnStart: s.SyncOnStart, OldValues: s.OldValues, Notices: s.Notices, StopTime: s.StopTime, ExcludedOperations: s.ExcludedOperations,
		Heartbeat: subscription.Interval(s.Heartbeat),
	}}
	for _, p := range s.Predicates {
		request.Terms = append(request.Terms, subscription.Predicate{Targets: p.Targets, Datastore: p.Datastore, Filters: p.Filters})
	}
	return request
}

func (c *Client) ask(ctx context.Context, request subscription.Request) (Reply, error) {
	reply, err := c.requests.Ask(ctx, request)
	if err != nil {
		return Reply{}, err
	} else if refusal := reply.Refusal; refusal != nil {
		return Reply{}, &RefusedError{request.ID, string(refusal.Reason), refusal.Detail}
	}
	return Reply{RequestID: reply.EventID, Targets: reply.Targets, Pending: reply.Pending, Rejected: reply.Rejected, Warning: reply.Warning}, nil
}
