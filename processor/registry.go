package processor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/deadletter"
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
		names: env.Names, subscriptions: env.Subscriptions, registeredOnly: env.RegisteredOnly, letters: env.deadLetters(),
		describe: env.Cluster.Describe, maxMessageBytes: env.Cluster.MaxMessageBytes, readers: env.Cluster.Readers,
	}
	cfg := subscriptionsGroup(100, routes, env.Names.RegistryTable(), routes, env.Names.Audit())
	// A verdict must know of the grants and of the earlier verdicts, and a warning of a schema or a device that was just added.
	followed := slices.DeleteFunc(env.Subscriptions.Tables(env.Names), func(t follow.Table) bool { return t.Topic == env.Names.RoutesTable() })
	cfg.BeforeBatch = func(ctx context.Context) error {
		r.startBatch()
		return followed.CatchUp(ctx, env.Cluster)
	}
	cfg.Rejected = r.letters.rejectedReply
	return env.buildOn(goka.DefineGroup(goka.Group(env.Names.RegistryGroup()),
		goka.Input(goka.Stream(env.Names.RegistryInput()), new(codec.Bytes), onRecords(r.register)),
		goka.Persist(new(codec.Bytes)),
		goka.Output(goka.Stream(routes), new(codec.Bytes)),
	), cfg, recoverInto(&r.rows, func(stored []byte) []byte { return stored }))
}

type registry struct {
	names           topics.Names
	subscriptions   *routing.Subscriptions
	registeredOnly  bool
	letters         deadLetters
	rows            map[string][]byte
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

func (r *registry) register(run run) error {
	return eachInput(run, r.letters, deadletter.UnreadableRequest, func(record *kafka.Record, input tables.RegistryInput) error {
		id := string(record.Key)
		row, err := versioned.Unmarshal[tables.Registration](r.rows[id])
		if errors.Is(err, versioned.ErrLaterFormat) {
			return err
		} else if err != nil { // Junk is written over.
			row = tables.Registration{}
		}
		row.Sync = r.subscriptions.Streams().Unserved(id, row.Sync).Without(stream.Served{Snapshots: input.Served, Replay: input.Served})
		if input.Request == nil {
			r.tidy(run, id, row)
			return nil
		}
		return r.decide(run, input, row)
	})
}

// tidy brings a row up to date with the time and with the other tables, and writes it again.
func (r *registry) tidy(run run, id string, row tables.Registration) {
	now := run.Record().Timestamp.UTC()
	r.sendChanges(run, row.Stop(id, now))
	if r.subscriptions.LacksRevision(id) {
		r.sendChanges(run, row.Reroute(id))
	}
	client, _ := subscription.ClientOf(id)
	if _, registered := r.subscriptions.Registered(client); registered && row.Live && !row.Job.Clientless() {
		row.Granted = true
	}
	if row.Tidy(now) {
		r.write(run, row)
	} else {
		delete(r.rows, id)
		run.WriteRow(&kafka.Record{Topic: r.names.RegistryTable(), Key: []byte(id)})
	}
}

// write stores the row of the current record's id.
func (r *registry) write(run run, row tables.Registration) {
	id := string(run.Record().Key)
	record := stored(r.names.RegistryTable(), id, row)
	r.rows[id] = record.Value
	run.WriteRow(record)
}

func (r *registry) decide(run run, input tables.RegistryInput, row tables.Registration) error {
	record := run.Record()
	if input.Position == (tables.Position{}) {
		input.Position = positionOf(run)
	}
	request := input.Request
	client, _ := subscription.ClientOf(request.ID)
	if refusal := r.checkSender(input, client); refusal != nil {
		// The id may be another client's, so its row is neither read nor written.
		r.reply(run, input, &subscription.Reply{Kind: request.Kind, ID: request.ID, EventID: request.EventID, Targets: request.Terms.Targets(), Refusal: refusal})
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
	r.sendChanges(run, outcome)
	if outcome.Write && row.Refusal == nil && row.Live && row.Options.SyncOnStart {
		// A client may load a device's data as soon as it has the reply.
		for _, handle := range r.subscriptions.Streams().Unsynced(client, row.Terms.Targets()) {
			send(run, r.names.RoutesInput(), handle, tables.RouteChange{DataSync: new(true)})
		}
	}
	if outcome.Write {
		r.write(run, row)
		r.admission.Wrote(request.ID, row)
	}
	if outcome.Reply != nil {
		if outcome.Reply.Refusal == nil {
			outcome.Reply.Warning = r.warning(run.Context(), client, request, row)
		}
		r.reply(run, input, outcome.Reply)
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
func (r *registry) reply(run run, input tables.RegistryInput, reply *subscription.Reply) {
	reply.Client = input.Client
	// A refusal takes the same way, so that it can't overtake an earlier reply. No cm-handle has the empty key.
	send(run, r.names.RoutesInput(), "", tables.RouteChange{Reply: reply})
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

// sendChanges encodes a change only once while consecutive cm-handles get the same.
func (r *registry) sendChanges(run run, outcome tables.Outcome) {
	if outcome.Changes == nil {
		return
	}
	var last tables.RouteChange
	var value []byte
	topic := r.names.RoutesInput()
	for handle, change := range outcome.Changes {
		if value == nil || change != last {
			value, _ = versioned.Marshal(change) // Strings always encode.
			last = change
		}
		key := []byte(handle)
		run.Write(&kafka.Record{Topic: topic, Key: key, Value: value}, kafka.Hash(key))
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
