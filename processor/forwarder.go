package processor

import (
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/tables"
)

// Forwarding is how events are read and written.
type Forwarding struct {
	ExactlyOnce         bool
	Concurrency         int
	MaxPollRecords      int
	TransactionIDPrefix string
	Compression         string
	KeyRule             keyrule.Rule
	// Split makes the forwarder read the splitter's topic instead of the source.
	Split bool
}

func (f Forwarding) group() kafka.GroupConfig {
	return kafka.GroupConfig{
		Workers: f.Concurrency, MaxPollRecords: f.MaxPollRecords, Compression: f.Compression,
		Transactional: f.ExactlyOnce, TransactionIDPrefix: f.TransactionIDPrefix, WholeRuns: true,
	}
}

type forwarder struct {
	Env
	rule    keyrule.Rule
	workers []forwardingWorker
}

// forwardingWorker is the scratch space of one of the transport's workers.
type forwardingWorker struct {
	event   notification.Event
	matcher match.Matcher
	topics  map[string]string // by client
}

// NewForwarder gives each event to the clients that subscribed to it, and to the common topic.
// Its lookups fill env.Subscriptions.
func NewForwarder(env Env, how Forwarding) (Processor, error) {
	f := &forwarder{Env: env, rule: how.KeyRule, workers: make([]forwardingWorker, how.Concurrency)}
	cfg := how.group()
	cfg.BeforeBatch = env.AwaitSubscriptions
	cfg.Holding = &kafka.Holding{Topic: env.Names.Held(), Topics: f.wantedTopics, Expired: env.Metrics.Expired}
	cfg.Committed = func(s kafka.Summary) { env.Metrics.Committed(s.Batches, s.Oldest) }
	group, input := env.Names.Forwarder(how.Split)
	return env.build(goka.DefineGroup(goka.Group(group),
		goka.Input(goka.Stream(input), new(codec.Bytes), f.forward),
		goka.Lookup(goka.Table(env.Names.RoutesTable()), versioned.Codec[tables.Routes]{}),
		goka.Lookup(goka.Table(env.Names.RegistryTable()), versioned.Codec[tables.Registration]{}),
	), cfg, goka.WithStorageBuilder(env.Subscriptions.Storage(env.Names.RegistryTable())))
}

func (f *forwarder) wantedTopics() []string {
	topics := f.Subscriptions.Clients()
	for i, client := range topics {
		topics[i] = f.Names.ClientTopic(client)
	}
	if f.Names.Common != "" {
		topics = append(topics, f.Names.Common)
	}
	if f.Subscriptions.Synced() > 0 {
		topics = append(topics, f.Names.CacheInput())
	}
	return topics
}

func (f *forwarder) forward(ctx goka.Context, _ any) {
	run := kafka.RunOf(ctx)
	w := &f.workers[run.Worker()]
	if run.First() {
		w.matcher.Release()
	}
	everywhere := f.Subscriptions.Route([]byte(subscription.AnyTarget))
	caching := f.Subscriptions.Synced() > 0
	var counts metrics.Events
	for record := range run.Records() {
		event := f.unsplit(record)
		handle := f.rule.Find(event)
		hash := partitionHash(event, handle)
		if f.Names.Common != "" {
			run.Copy(f.Names.Common, event, event.Value, hash)
		}
		if caching {
			f.feedCache(run, event, handle)
		}
		copies, err := w.match(event.Value, f.Subscriptions.Route(handle), everywhere)
		for _, c := range copies {
			run.Copy(w.topic(f.Env, c.Client), event, c.Value, hash)
		}
		switch {
		case run.Again(): // it was counted, and set aside if need be, the first time
		case err != nil:
			counts.Unreadable++
			f.deadLetter(run, deadletter.Unreadable, err)
		case len(copies) == 0:
			counts.NoSubscriber++
		default:
			counts.Delivered++
		}
	}
	found := w.matcher.Counts
	w.matcher.Counts = match.Counts{}
	if !run.Again() {
		counts.Common = f.Names.Common != ""
		counts.Cut, counts.Withheld, counts.KeyMismatches = found.Cut, found.Withheld, found.KeyMismatches
		run.AfterCommit(func() { f.Metrics.Count(counts) })
	}
}

// match doesn't read an event whose cm-handle interests nobody.
func (w *forwardingWorker) match(value []byte, route, everywhere *match.Route) ([]match.Copy, error) {
	if route == nil && everywhere == nil {
		return nil, nil
	}
	if err := w.event.Scan(value); err != nil {
		return nil, err
	}
	return w.matcher.Match(&w.event, route, everywhere), nil
}

func (w *forwardingWorker) topic(env Env, client string) string {
	const remembered = 20_000 // clients come and go
	topic, ok := w.topics[client]
	if !ok {
		if w.topics == nil || len(w.topics) >= remembered {
			w.topics = map[string]string{}
		}
		topic = env.Names.ClientTopic(client)
		w.topics[client] = topic
	}
	return topic
}

// partitionHash places an event by its cm-handle id. One without has no order, so those are spread in stretches.
func partitionHash(event *kafka.Record, handle []byte) int32 {
	switch {
	case len(handle) > 0:
		return kafka.Hash(handle)
	case event.Key != nil:
		return kafka.Hash(event.Key)
	}
	return int32((event.Offset>>6 + int64(event.Partition)) & 0xffffff)
}
