package processor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// topicDelay is how long a topic that a client has just made may take to reach every broker.
const topicDelay = 300 * time.Millisecond

// NewRegistry decides each request, and keeps the subscriptions by id.
func NewRegistry(env Env) (Processor, error) {
	routes := env.Names.RoutesInput()
	r := registry{names: env.Names, subscriptions: env.Subscriptions, describe: env.Cluster.Describe, maxMessageBytes: env.Cluster.MaxMessageBytes, readers: env.Cluster.Readers}
	cfg := subscriptionsGroup(100, routes, env.Names.RegistryTable(), routes)
	// Warnings must know of a schema or a device that was added just before the request.
	followed := slices.DeleteFunc(env.Subscriptions.Tables(env.Names), func(t follow.Table) bool {
		return t.Topic == env.Names.RegistryTable() || t.Topic == env.Names.RoutesTable()
	})
	cfg.BeforeBatch = func(ctx context.Context) error { return followed.CatchUp(ctx, env.Cluster) }
	cfg.Rejected = r.rejected(env.deadLetters())
	return env.build(goka.DefineGroup(goka.Group(env.Names.RegistryGroup()),
		goka.Input(goka.Stream(env.Names.RegistryInput()), versioned.Codec[tables.RegistryInput]{}, onMessage(env.deadLetters(), r.register)),
		goka.Persist(versioned.Codec[tables.Registration]{}),
		goka.Output(goka.Stream(routes), versioned.Codec[tables.RouteChange]{}),
	), cfg)
}

type registry struct {
	names           topics.Names
	subscriptions   *tables.Subscriptions
	describe        func(context.Context, ...string) (map[string]kafka.Topic, error)
	readers         func(ctx context.Context, group, topic string) (int, error)
	maxMessageBytes func(ctx context.Context, topic string) (int, error)
}

func (r registry) register(ctx table, run run, input tables.RegistryInput) error {
	record := run.Record()
	row, _ := ctx.Value().(tables.Registration)
	routes, streams := goka.Stream(r.names.RoutesInput()), r.subscriptions.Streams()
	if input.Request == nil {
		sendChanges(ctx, routes, row.Stop(string(record.Key), record.Timestamp.UTC()))
		if row.Tidy(record.Timestamp) {
			ctx.SetValue(row)
		} else {
			ctx.Delete()
		}
		return nil
	}

	row.Sync = row.Sync.Without(streams.Served(input.Request.ID))
	checks := &checks{registry: r, run: run, request: input.Request}
	outcome := row.Apply(input, record.Offset, record.Timestamp.UTC(), checks)
	if outcome.Write {
		row = checks.trim(row)
	}
	if checks.err != nil {
		return checks.err
	}
	sendChanges(ctx, routes, outcome)
	if outcome.Write && row.Refusal == nil && row.Live && row.Options.SyncOnStart {
		// A client may load a device's data as soon as it has the reply.
		for _, handle := range streams.Unsynced(row.Terms.Targets()) {
			ctx.Emit(routes, handle, tables.RouteChange{DataSync: new(true)})
		}
	}
	if outcome.Write {
		ctx.SetValue(row)
	}
	if outcome.Reply != nil {
		if outcome.Reply.Refusal == nil {
			outcome.Reply.Warning = r.warning(run.Context(), input.Request, row)
		}
		// A refusal takes the same way, so that it can't overtake an earlier reply. No cm-handle has the empty key.
		ctx.Emit(routes, "", tables.RouteChange{Reply: outcome.Reply})
	}
	return nil
}

func sendChanges(ctx table, routes goka.Stream, outcome tables.Outcome) {
	if outcome.Changes != nil {
		for handle, change := range outcome.Changes {
			ctx.Emit(routes, handle, change)
		}
	}
}

func (r registry) warning(ctx context.Context, request *subscription.Request, row tables.Registration) string {
	var warnings []string
	if request.Kind.HasTerms() {
		warnings = append(warnings, r.subscriptions.Warning(row.Terms, row.Job))
	}
	if request.Options.SyncOnStart && len(request.Options.ExcludedOperations) > 0 {
		warnings = append(warnings, "With excludedOperations, the changes won't keep the snapshots up to date.")
	}
	if request.Options.Notified() || request.Kind == subscription.Resync {
		if n, err := r.readers(ctx, r.names.CacheGroup(), r.names.CacheInput()); err == nil && n == 0 {
			warnings = append(warnings, "No replica has the cache role now. Snapshots and most notices wait for one, and so do the changes after a snapshot.")
		}
	}
	return strings.TrimSpace(strings.Join(warnings, " "))
}

// rejected still passes a verdict on when its list of targets is too large for the routes' input.
func (r registry) rejected(letters deadLetters) func(delivery.Rejection) *kafka.Record {
	return func(refusal delivery.Rejection) *kafka.Record {
		if record := refusal.Refused; record.Topic == r.names.RoutesInput() {
			if change, _ := versioned.Unmarshal[tables.RouteChange](record.Value); change.Reply != nil && len(change.Reply.Targets) > 0 {
				letters.log.Warn("a reply goes without its targets", "subscription", change.Reply.ID, "topic", record.Topic, "error", refusal.Err)
				change.Reply.Targets = nil
				record.Value, _ = versioned.Marshal(change) // It was decoded a moment ago.
				return &record
			}
		}
		return letters.rejected(refusal)
	}
}

// checks answers what a verdict needs to know. If the brokers can't be asked, err is set and the verdict is void.
type checks struct {
	registry
	run     run
	request *subscription.Request
	err     error
}

func (c *checks) Client(id string) *subscription.Refusal {
	if c.request.Job != nil && (c.request.Kind == subscription.Delete || c.names.Common != "") {
		return nil // Create finds out whether the job has a client.
	}
	return c.client(id)
}

func (c *checks) client(id string) *subscription.Refusal {
	client, err := subscription.ClientOf(id)
	if err == nil {
		err = c.names.CheckClient(client)
	}
	if err != nil {
		return subscription.Refuse(subscription.InvalidID, "No client topic follows from the id: %v.", err)
	}
	return nil
}

func (c *checks) Create(request subscription.Request) *subscription.Refusal {
	refusal := c.topic(request.ID)
	switch job := request.Job; {
	case job == nil:
	case refusal == nil:
		refusal = request.Terms.CheckFilters()
	case c.names.Common != "" && refusal.Reason != subscription.TopicForbidden:
		// Such a job's owner reads the common topic, as with NCMP. The row gets this job, and so the mark.
		job.NoClient, refusal = true, nil
	}
	if refusal == nil {
		refusal = c.subscriptions.CheckRoom(request.Terms)
	}
	if refusal != nil {
		return refusal
	}
	return c.room(request)
}

// topic refuses an id whose client has no topic that takes copies.
func (c *checks) topic(id string) *subscription.Refusal {
	if refusal := c.client(id); refusal != nil {
		return refusal
	}
	client, _ := subscription.ClientOf(id)
	topic := c.names.ClientTopic(client)
	fault := c.fault(topic)
	if young := min(topicDelay, topicDelay-time.Since(c.run.Record().Timestamp)); fault != "" && young > 0 {
		time.Sleep(young)
		fault = c.fault(topic)
	}
	switch fault {
	case kafka.ReasonMissing:
		return subscription.Refuse(subscription.TopicMissing, "The topic %s does not exist: create it, then ask again.", topic)
	case kafka.ReasonForbidden:
		return subscription.Refuse(subscription.TopicForbidden, "cmrelay may not write to %s: allow it Write on that topic, then ask again.", topic)
	}
	return nil
}

func (c *checks) fault(topic string) string {
	found, err := c.describe(c.run.Context(), topic)
	c.err = cmp.Or(c.err, err)
	return found[topic].Fault()
}
