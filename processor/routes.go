package processor

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"
	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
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
	r := routes{names: env.Names, letters: env.deadLetters(), metrics: env.Metrics, log: env.Log, plugins: env.Plugins}
	cfg.Rejected = r.letters.rejectedReply
	if env.Plugins != nil {
		cfg.BeforeBatch = env.catchUpForPlugins
	}
	// One subscription may change 50,000 rows, so goka hands over whole runs, and the callback works on the storage that
	// goka has recovered the table into. The topics have one partition.
	cfg.WholeRuns = true
	var rows atomic.Pointer[tables.OwnRoutes]
	return env.buildOn(goka.DefineGroup(goka.Group(env.Names.RoutesGroup()),
		goka.Input(goka.Stream(env.Names.RoutesInput()), new(codec.Bytes), onRecords(func(run run) error { return r.route(rows.Load(), run) })),
		goka.Persist(versioned.Codec[tables.Routes]{}),
		goka.Output(goka.Stream(env.Names.Response), new(codec.Bytes)),
	), cfg, func(topic string, partition int32) (storage.Storage, error) {
		if partition > 0 {
			return nil, fmt.Errorf("%s must have one partition", topic)
		}
		rows.Store(new(tables.OwnRoutes))
		return follow.StorageOf(rows.Load()), nil
	})
}

type routes struct {
	names   topics.Names
	letters deadLetters
	metrics *metrics.Metrics
	log     *slog.Logger
	plugins *routing.Plugins // may be nil
}

func (r routes) route(rows *tables.OwnRoutes, run run) error {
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
		if row, write, err := rows.Apply(record.Key, change, record.Offset+1); err != nil {
			return err
		} else if write {
			key := append([]byte{}, record.Key...) // A compacted topic takes no null key.
			run.WriteRow(&kafka.Record{Topic: topic, Key: key, Value: row})
		}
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
