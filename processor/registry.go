package processor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/admission"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRegistry decides each request, and keeps the subscriptions by id.
func NewRegistry(env Env) (Processor, error) {
	routes := env.Names.RoutesInput()
	r := &registry{
		names: env.Names, subscriptions: env.Subscriptions, registeredOnly: env.RegisteredOnly,
		describe: env.Cluster.Describe, maxMessageBytes: env.Cluster.MaxMessageBytes, readers: env.Cluster.Readers,
	}
	cfg := subscriptionsGroup(100, routes, env.Names.RegistryTable(), routes, env.Names.Audit())
	// A verdict must know of the grants and of the earlier verdicts, and a warning of a schema or a device that was just added.
	followed := slices.DeleteFunc(env.Subscriptions.Tables(env.Names), func(t follow.Table) bool { return t.Topic == env.Names.RoutesTable() })
	cfg.BeforeBatch = func(ctx context.Context) error {
		r.startBatch()
		return followed.CatchUp(ctx, env.Cluster)
	}
	cfg.Rejected = env.deadLetters().rejectedReply
	return env.build(goka.DefineGroup(goka.Group(env.Names.RegistryGroup()),
		goka.Input(goka.Stream(env.Names.RegistryInput()), versioned.Codec[tables.RegistryInput]{}, onMessage(env.deadLetters(), r.register)),
		goka.Persist(versioned.Codec[tables.Registration]{}),
		goka.Output(goka.Stream(routes), versioned.Codec[tables.RouteChange]{}),
	), cfg)
}

type registry struct {
	names           topics.Names
	subscriptions   *routing.Subscriptions
	registeredOnly  bool
	describe        func(context.Context, ...string) (map[string]kafka.Topic, error)
	readers         func(ctx context.Context, group, topic string) (int, error)
	maxMessageBytes func(ctx context.Context, topic string) (int, error)

	// These are of the batch. Its requests were all written before it began, so the brokers need to be asked only once.
	admission *admission.Batch
	limits    map[string]int  // max.message.bytes, by topic
	working   map[string]bool // the clients' topics that take copies
}

func (r *registry) startBatch() {
	r.admission, r.limits, r.working = admission.NewBatch(r.subscriptions), map[string]int{}, map[string]bool{}
}

func (r *registry) register(ctx table, run run, input tables.RegistryInput) error {
	record := run.Record()
	row, _ := ctx.Value().(tables.Registration)
	routes, streams := goka.Stream(r.names.RoutesInput()), r.subscriptions.Streams()
	row.Sync = streams.Unserved(string(record.Key), row.Sync).Without(stream.Served{Snapshots: input.Served, Replay: input.Served})
	if input.Request == nil {
		sendChanges(run, routes, row.Stop(string(record.Key), record.Timestamp.UTC()))
		client, _ := subscription.ClientOf(string(record.Key))
		if _, registered := r.subscriptions.Registered(client); registered && row.Live && !row.Job.Clientless() {
			row.Granted = true
		}
		if row.Tidy(record.Timestamp) {
			ctx.SetValue(row)
		} else {
			ctx.Delete()
		}
		return nil
	}

	if input.Position == (tables.Position{}) {
		input.Position = positionOf(run)
	}
	request := input.Request
	client, _ := subscription.ClientOf(request.ID)
	if refusal := r.checkSender(input, client); refusal != nil {
		// The id may be another client's, so its row is neither read nor written.
		r.reply(ctx, run, input, &subscription.Reply{Kind: request.Kind, ID: request.ID, EventID: request.EventID, Targets: request.Terms.Targets(), Refusal: refusal})
		return nil
	}
	r.admission.Prepare(&input)
	checks := &checks{registry: r, run: run, input: input}
	outcome := row.Apply(input, record.Offset, record.Timestamp.UTC(), checks)
	if outcome.Write {
		row = checks.trim(row)
	}
	if checks.err != nil {
		return checks.err
	}
	sendChanges(run, routes, outcome)
	if outcome.Write && row.Refusal == nil && row.Live && row.Options.SyncOnStart {
		// A client may load a device's data as soon as it has the reply.
		for _, handle := range streams.Unsynced(client, row.Terms.Targets()) {
			ctx.Emit(routes, handle, tables.RouteChange{DataSync: new(true)})
		}
	}
	if outcome.Write {
		ctx.SetValue(row)
		r.admission.Wrote(request.ID, row)
	}
	if outcome.Reply != nil {
		if outcome.Reply.Refusal == nil {
			outcome.Reply.Warning = r.warning(run.Context(), client, request, row)
		}
		r.reply(ctx, run, input, outcome.Reply)
	}
	return nil
}

// checkSender refuses a request from a client's own topic that is not that client's to make.
func (r *registry) checkSender(input tables.RegistryInput, client string) *subscription.Refusal {
	switch row, registered := r.subscriptions.Registered(input.Client); {
	case input.Client == "":
	case !registered || row.Revoked:
		return subscription.Refuse(subscription.Forbidden, "The client %s is not registered any more.", input.Client)
	case client == "":
		return subscription.Refuse(subscription.InvalidID, "The id must hold the client and a name: write %s:NAME.", input.Client)
	case client != input.Client:
		return subscription.Refuse(subscription.Forbidden, "This topic takes only the requests of the client %[1]s: write the id as %[1]s:NAME.", input.Client)
	}
	return nil
}

// reply sends a verdict on, and notes it in the audit trail.
func (r *registry) reply(ctx table, run run, input tables.RegistryInput, reply *subscription.Reply) {
	reply.Client = input.Client
	// A refusal takes the same way, so that it can't overtake an earlier reply. No cm-handle has the empty key.
	ctx.Emit(goka.Stream(r.names.RoutesInput()), "", tables.RouteChange{Reply: reply})
	client, _ := subscription.ClientOf(reply.ID)
	run.Write(audit.Entry{
		At: run.Record().Timestamp.UTC(), Source: input.Source, Sender: input.Sender, Action: strings.TrimSpace("subscription " + string(reply.Kind)),
		Subject: reply.ID, Client: cmp.Or(input.Client, client), Verdict: verdictOf(*reply), Detail: audit.Terms(input.Request.Terms),
	}.Record(r.names), 0)
}

func verdictOf(reply subscription.Reply) string {
	if reply.Refusal != nil {
		return string(reply.Refusal.Reason)
	}
	return "accepted"
}

// sendChanges is like Emit, and encodes a change only once while consecutive cm-handles get the same.
func sendChanges(run run, routes goka.Stream, outcome tables.Outcome) {
	if outcome.Changes == nil {
		return
	}
	var last tables.RouteChange
	var value []byte
	for handle, change := range outcome.Changes {
		if value == nil || change != last {
			value, _ = versioned.Marshal(change) // Strings always encode.
			last = change
		}
		key := []byte(handle)
		run.Write(&kafka.Record{Topic: string(routes), Key: key, Value: value}, kafka.Hash(key))
	}
}

func (r *registry) warning(ctx context.Context, client string, request *subscription.Request, row tables.Registration) string {
	var warnings []string
	if request.Kind.HasTerms() {
		warnings = append(warnings, admission.Warning(r.subscriptions, client, row.Terms, row.Job))
	}
	if request.Options.SyncOnStart && len(request.Options.ExcludedOperations) > 0 {
		warnings = append(warnings, "With excludedOperations, the changes won't keep the snapshots up to date.")
	}
	if request.Options.Notified() || request.Kind == subscription.Resync {
		if n, err := r.readers(ctx, r.names.CacheGroup(), r.names.CacheInput()); err == nil && n == 0 {
			warnings = append(warnings, "No replica has the cache role now. Snapshots, most notices and a synced client's changes wait for one.")
		}
	}
	return strings.TrimSpace(strings.Join(warnings, " "))
}
