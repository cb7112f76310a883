package processor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/routing/forward"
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
	// BatchInterval is how long events gather while there is no backlog. Zero is the default.
	BatchInterval time.Duration
}

func (f Forwarding) batchInterval() time.Duration {
	if f.ExactlyOnce { // Each batch has a transaction's round trips too.
		return cmp.Or(f.BatchInterval, 50*time.Millisecond)
	}
	return cmp.Or(f.BatchInterval, 8*time.Millisecond)
}

func (f Forwarding) group(env Env) delivery.GroupConfig {
	return delivery.GroupConfig{
		Workers: f.Concurrency, MaxPollRecords: f.MaxPollRecords, Compression: f.Compression, BatchInterval: f.batchInterval(),
		Transactional: f.ExactlyOnce, TransactionIDPrefix: f.TransactionIDPrefix,
		Expired: func(gap delivery.Gap, afterCommit func(func())) *kafka.Record {
			afterCommit(func() { env.Metrics.SourceExpired(gap.To - gap.From) })
			return expiryNote(env.Names, gap)
		},
	}
}

func expiryNote(names topics.Names, gap delivery.Gap) *kafka.Record {
	return loss.Loss{Kind: loss.SourceExpired, At: time.Now(), Topic: gap.Topic, Partition: gap.Partition, From: gap.From, To: gap.To}.Record(names)
}

type forwarder struct {
	names         topics.Names
	cacheInput    string // names would spell it anew for each event
	subscriptions *routing.Subscriptions
	lateness      *loss.Lateness
	letters       deadLetters
	metrics       *metrics.Metrics
	copiers       []*forward.Copier // by worker
}

func newForwarder(env Env, how Forwarding) *forwarder {
	f := &forwarder{
		names: env.Names, cacheInput: env.Names.CacheInput(), subscriptions: env.Subscriptions,
		lateness: env.Lateness, letters: env.deadLetters(), metrics: env.Metrics,
	}
	for range how.Concurrency {
		f.copiers = append(f.copiers, forward.NewCopier(env.Subscriptions, env.Names, how.KeyRule))
	}
	return f
}

// NewForwarder gives each event to the clients that subscribed to it, and to the common topic.
// Its lookups fill env.Subscriptions.
func NewForwarder(env Env, how Forwarding) (Processor, error) {
	f, followed := newForwarder(env, how), env.Subscriptions.Tables(env.Names)
	group, input := env.Names.Forwarder(how.Split)
	cfg := how.group(env)
	cfg.BeforeBatch = func(ctx context.Context) error {
		defer func() { env.Subscriptions.Streams().Stop(time.Now()) }()
		return env.Lifecycle.Look(ctx, followed, env.Cluster)
	}
	cfg.Admit = func(ctx context.Context, fetched []kafka.Fetched) error {
		var risk routing.Risk
		late, err := env.Lifecycle.Admit(ctx, followed, env.Cluster, fetched, func(event *kafka.Record, pending *follow.Pending) bool {
			risk = max(risk, env.Subscriptions.RiskOf(how.KeyRule.Find(event), pending))
			return risk > routing.NoRisk
		})
		if late {
			env.Lateness.Late(risk == routing.WrongDevice)
		}
		return err
	}
	cfg.Holding = &delivery.Holding{
		Topics: f.wantedTopics, Expired: env.Metrics.Expired,
		Required: env.Names.CacheInput(), Note: f.heldLoss, Replays: f.replays, Notices: f.refusalNotices,
	}
	cfg.HeldTopic, cfg.Own = env.Names.Held(), []string{env.Names.DeadLetters(), env.Names.Losses()}
	cfg.Committed = func(s delivery.Summary) { env.Metrics.Committed(s.Batches, s.Oldest) }
	edges := []goka.Edge{goka.Input(goka.Stream(input), new(codec.Bytes), onRecords(f.forward))}
	for _, table := range followed {
		edges = append(edges, goka.Lookup(goka.Table(table.Topic), new(codec.Bytes)))
	}
	return env.build(goka.DefineGroup(goka.Group(group), edges...), cfg, followed...)
}

func (f *forwarder) wantedTopics() []string {
	wanted := f.subscriptions.Clients()
	for i, client := range wanted {
		wanted[i] = f.names.ClientTopic(client)
	}
	if f.names.Common != "" {
		wanted = append(wanted, f.names.Common)
	}
	if f.subscriptions.Synced() > 0 || f.subscriptions.Streams().AnySynced() {
		wanted = append(wanted, f.names.CacheInput())
	}
	return wanted
}

func (f *forwarder) forward(run run) error {
	if err := f.lateness.Matching(run.Context()); err != nil {
		return err
	}
	info := run.Info()
	copier := f.copiers[info.Worker]
	if info.Flushed {
		copier.Release()
	}
	admit := run.Admit
	copier.Prefetch(run.Ahead())
	var counts metrics.Events
	for record := range run.Records() {
		event := unsplit(f.names, record)
		common := f.names.Common != "" && admit(f.names.Common, len(event.Value))
		result := copier.Copies(event, admit)
		if common {
			run.Copy(f.names.Common, event, event.Value, result.Hash)
		}
		if result.Epoch != 0 {
			f.feedCache(run, event, result.Resolved)
		}
		for _, c := range result.Copies {
			run.Copy(c.Topic, c.Content, c.Value, c.Hash)
		}
		for _, c := range result.Gaps {
			if admit(c.Topic, len(c.Value)) {
				run.Copy(c.Topic, c.Content, c.Value, c.Hash)
			}
		}
		switch {
		case info.Again: // The event was counted, and set aside if need be, the first time.
		case result.Unreadable != nil:
			counts.Unreadable++
			f.letters.write(run, deadletter.Unreadable, result.Unreadable)
		case !result.Subscribed:
			counts.NoSubscriber++
		default:
			counts.Delivered++
		}
	}
	if found := copier.TakeCounts(); !info.Again {
		counts.Common = f.names.Common != ""
		counts.Cut, counts.Withheld = found.Cut, found.Withheld
		counts.KeyMismatches, counts.UnknownNodes = found.KeyMismatches, found.UnknownNodes
		run.AfterCommit(func() { f.metrics.Count(counts) })
	}
	return nil
}

// feedCache passes an event on like a client's copy, so that a broken input topic is suspended and delays nobody.
func (f *forwarder) feedCache(run run, event *kafka.Record, to routing.Resolved) {
	if !run.Admit(f.cacheInput, len(event.Value)) {
		return
	}
	cached := device.Tree{Handle: string(to.Handle), Epoch: to.Epoch}
	input := device.Input{Tree: cached, Event: new(stream.OriginOf(event)), Synced: to.Synced}
	record := &kafka.Record{Key: event.Key, Value: event.Value, Headers: slices.Concat(event.Headers, []kafka.Header{input.Header()})}
	// An event that no setting makes room for would suspend the input for ever, so the cache only hears of it.
	if beyondAnyTopic(record) {
		input.TooLarge = true
		record = &kafka.Record{Headers: []kafka.Header{input.Header()}}
	}
	run.Copy(f.cacheInput, record, record.Value, kafka.Hash(to.Handle))
}

// These are the forwarder's answers to the delivery loop about replays and gaps. See delivery.Holding.

func (f *forwarder) replays() (replays []delivery.Replay) {
	f.subscriptions.Streams().EachReplay(func(client, id string, r stream.Replay) {
		replays = append(replays, delivery.Replay{Name: id, Number: r.Number, Topic: f.names.ClientTopic(client), From: r.From})
	})
	return replays
}

func (f *forwarder) heldLoss(topic string, lost delivery.Gap) *kafka.Record {
	return loss.Loss{
		Kind: loss.HeldExpired, At: time.Now(), HeldFor: topic, Topic: lost.Topic, Partition: lost.Partition, From: lost.From, To: lost.To,
	}.Record(f.names)
}

func (f *forwarder) refusalNotices(r delivery.Rejection) []*kafka.Record {
	_, handle, notified := stream.ReadOrigin(&r.Refused)
	if !notified {
		return nil
	}
	reason := stream.Rejected
	if r.TooLarge {
		reason = stream.TooLarge
	}
	device := f.subscriptions.Streams().Device(handle)
	recipient := device.Recipient(f.names.ClientIn(r.Refused.Topic))
	if recipient == nil {
		return nil
	}
	return stream.Device{Handle: handle, AlternateID: device.AlternateID}.Notice(stream.Gap, reason, recipient.Notified)
}
