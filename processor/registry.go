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
	r := &registry{names: env.Names, subscriptions: env.Subscriptions, letters: env.deadLetters()}
	cfg := subscriptionsGroup(100, routes, env.Names.RegistryTable(), routes, env.Names.Audit())
	// A verdict must know of the grants and of the earlier verdicts, and a warning of a schema or a device that was just added.
	followed := slices.DeleteFunc(env.Subscriptions.Tables(env.Names), func(t follow.Table) bool { return t.Topic == env.Names.RoutesTable() })
	cfg.BeforeBatch = func(ctx context.Context) error {
		r.admission = admission.NewBatch(admission.Config{Brokers: env.Cluster, Names: env.Names, Subscriptions: env.Subscriptions, RegisteredOnly: env.RegisteredOnly})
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
	names         topics.Names
	subscriptions *routing.Subscriptions
	letters       deadLetters
	rows          map[string][]byte
	admission     *admission.Batch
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
	outcome, err := r.admission.Decide(run.Context(), &row, input, serialOf(run), record.Timestamp.UTC())
	if err != nil {
		return err
	}
	r.sendChanges(run, outcome)
	if outcome.Write && row.Refusal == nil && row.Live && row.Options.SyncOnStart {
		// A client may load a device's data as soon as it has the reply.
		client, _ := subscription.ClientOf(input.Request.ID)
		for _, handle := range r.subscriptions.Streams().Unsynced(client, row.Terms.Targets()) {
			send(run, r.names.RoutesInput(), handle, tables.RouteChange{DataSync: new(true)})
		}
	}
	if outcome.Write {
		r.write(run, row)
	}
	if outcome.Reply != nil {
		r.reply(run, input, outcome.Reply)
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
