package processor

import (
	"bytes"
	"errors"
	"log/slog"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRoutes keeps each cm-handle's subscriptions, and sends a reply once the rows before it are written.
func NewRoutes(env Env) (Processor, error) {
	cfg := subscriptionsGroup(5000, env.Names.RoutesTable(), env.Names.Response, env.Names.RepliesInput())
	r := &routes{names: env.Names, letters: env.deadLetters(), metrics: env.Metrics, log: env.Log, plugins: env.Plugins}
	cfg.Rejected = r.letters.rejectedReply
	if env.Plugins != nil {
		cfg.BeforeBatch = env.catchUpForPlugins
	}
	return env.buildOn(goka.DefineGroup(goka.Group(env.Names.RoutesGroup()),
		goka.Input(goka.Stream(env.Names.RoutesInput()), new(codec.Bytes), onRecords(r.route)),
		goka.Persist(new(codec.Bytes)),
		goka.Output(goka.Stream(env.Names.Response), new(codec.Bytes)),
	), cfg, recoverInto(&r.rows, func(stored []byte) tables.StoredRoutes { return tables.StoredRoutes{Value: stored} }))
}

type routes struct {
	names   topics.Names
	letters deadLetters
	metrics *metrics.Metrics
	log     *slog.Logger
	plugins *routing.Plugins // may be nil
	rows    map[string]tables.StoredRoutes
}

func (r *routes) route(run run) error {
	var (
		change tables.RouteChange
		value  []byte // of that change
	)
	topic := r.names.RoutesTable()
	for record := range run.Records() {
		if value == nil || !bytes.Equal(record.Value, value) { // A subscription's changes are mostly the same.
			next, err := versioned.Unmarshal[tables.RouteChange](record.Value)
			if errors.Is(err, versioned.ErrLaterFormat) {
				return err
			} else if err != nil {
				r.letters.write(run, deadletter.UnreadableRequest, errNotOurs)
				continue
			}
			if next.Reply != nil {
				r.reply(run, *next.Reply)
				continue
			}
			change, value = next, record.Value
		}
		row, write, err := r.rows[string(record.Key)].Apply(change, serialOf(run)+1)
		if err != nil {
			return err
		} else if !write {
			continue
		}
		if r.rows[string(record.Key)] = row; row.Value == nil {
			delete(r.rows, string(record.Key))
		}
		key := append([]byte{}, record.Key...) // A compacted topic takes no null key.
		run.WriteRow(&kafka.Record{Topic: topic, Key: key, Value: row.Value})
	}
	return nil
}

func (r *routes) reply(run run, reply subscription.Reply) {
	var live, followUp bool
	if r.plugins != nil && reply.Refusal == nil && reply.Kind.HasTerms() {
		live, followUp = r.plugins.ListPending(&reply)
	}
	if followUp {
		send(run, r.names.PluginsInput(), "", plugins.Input{Reply: reply.ID})
	}
	if reply.Update && !live { // It must not follow the reply to a delete.
		return
	}
	record, err := replyRecord(r.names.Response, reply)
	if reply.Client != "" {
		record, err = stored(r.names.RepliesInput(), reply.Client, tables.RouteChange{Reply: &reply}), nil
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
