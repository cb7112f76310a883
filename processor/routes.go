package processor

import (
	"log/slog"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/plugins"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRoutes keeps each cm-handle's subscriptions, and sends a reply once the rows before it are written.
func NewRoutes(env Env) (Processor, error) {
	cfg := subscriptionsGroup(5000, env.Names.RoutesTable(), env.Names.Response, env.Names.RepliesInput())
	r := routes{names: env.Names, letters: env.deadLetters(), metrics: env.Metrics, log: env.Log, plugins: env.Plugins}
	cfg.Rejected = r.letters.rejectedReply
	if env.Plugins != nil {
		cfg.BeforeBatch = env.catchUpForPlugins
	}
	return env.build(goka.DefineGroup(goka.Group(env.Names.RoutesGroup()),
		goka.Input(goka.Stream(env.Names.RoutesInput()), versioned.Codec[tables.RouteChange]{}, onMessage(r.letters, r.route)),
		goka.Persist(versioned.Codec[tables.Routes]{}),
		goka.Output(goka.Stream(env.Names.Response), new(codec.Bytes)),
	), cfg)
}

type routes struct {
	names   topics.Names
	letters deadLetters
	metrics *metrics.Metrics
	log     *slog.Logger
	plugins *tables.Plugins // may be nil
}

func (r routes) route(ctx table, run run, change tables.RouteChange) error {
	if change.Reply != nil {
		r.reply(run, *change.Reply)
		return nil
	}
	row, _ := ctx.Value().(tables.Routes)
	if row, write := row.Apply(change, run.Record().Offset+1); write && len(row) == 0 {
		ctx.Delete()
	} else if write {
		ctx.SetValue(row)
	}
	return nil
}

func (r routes) reply(run run, reply subscription.Reply) {
	var live, followUp bool
	if r.plugins != nil && reply.Refusal == nil && reply.Kind.HasTerms() {
		live, followUp = r.plugins.Complete(&reply)
	}
	if followUp {
		value, _ := versioned.Marshal(plugins.Input{Reply: reply.ID}) // Strings always encode.
		run.Write(&kafka.Record{Topic: r.names.PluginsInput(), Value: value}, 0)
	}
	if reply.Update && !live { // It must not follow the reply to a delete.
		return
	}
	record, err := replyRecord(r.names.Response, reply)
	if reply.Client != "" {
		record = &kafka.Record{Topic: r.names.RepliesInput(), Key: []byte(reply.Client)}
		record.Value, err = versioned.Marshal(tables.RouteChange{Reply: &reply})
	}
	if err != nil {
		r.letters.write(run, deadletter.UnreadableRequest, err)
		return
	}
	run.Write(record, kafka.Hash(record.Key))
	if reply.Update {
		return
	}
	result := verdictOf(reply)
	run.AfterCommit(func() {
		r.metrics.Reply(string(reply.Kind), result)
		r.log.Info("replied", "request", reply.Kind, "subscription", reply.ID, "result", result, "targets", len(reply.Targets))
	})
}
