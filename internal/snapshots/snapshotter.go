// Package snapshots writes snapshots, and the notices that no single event leads to. One replica at a time runs it.
//
// It reconciles: the tables say what each client should have been told, the snapshots table says what it has been
// told, and the difference is what to write. So it goes on after a crash with no plan to recover.
//
// # Why a snapshot fits the stream
//
// A request for snapshots pauses the client's topic, from the moment at which a forwarder sees its row. For snapshots
// that nobody has asked for, the streams table does. A paused topic has cursors, as a suspended one has. The snapshotter
// then waits until the cache has passed the source's present end. By then the cache has every event that the client
// has got, and the cursors hold all others. It writes the snapshots, and ends the pause.
//
// So the client gets the snapshot, and then every event from some point that is no later than the snapshot. Edits are
// blind writes, so those that the snapshot had already lead to the same tree again. That fails for the events that a
// load has overtaken, and in a list whose order counts. The streams table has the forwarder skip those.
package snapshots

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loss"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/tables"
)

const (
	// Tick is how often the snapshotter looks for work.
	Tick = 50 * time.Millisecond
	// restFactor is how many times longer than a pass over the devices it rests before the next, unless a request waits.
	restFactor = 9
)

// Config is what a snapshotter needs.
type Config struct {
	Cluster       *kafka.Cluster
	Names         topics.Names
	Subscriptions *tables.Subscriptions
	Store         *cache.Store
	Metrics       *metrics.Metrics
	Log           *slog.Logger
	// Split is set if the forwarder reads the split topic.
	Split       bool
	Compression string
	// TransactionID is empty at least once.
	TransactionID string
	// Leading reports whether this replica is still the one to write.
	Leading func() bool
}

type snapshotter struct {
	Config
	streams  *tables.Streams
	followed follow.Tables
	writer   *writer
	clients  map[string]*client

	// seen is replaced, never changed, so that each client's goroutine can keep one.
	seen                  *world
	revision              uint64 // of the subscriptions in it
	changes               int64
	surveyAfter, askAfter time.Time
}

// world is all that the snapshotter last saw of the tables and the brokers.
type world struct {
	clients map[string]*stream.Client
	topics  map[string]kafka.Topic
	// losses are the notes in the losses topic, up to lossesEnd.
	losses    []lossNote
	lossesEnd int64
	loads     int64
}

type lossNote struct {
	loss.Loss
	offset int64
}

// Run works until ctx ends, or until it can't know any more what it has written.
func Run(ctx context.Context, cfg Config) error {
	ctx, fail := context.WithCancelCause(ctx)
	s := &snapshotter{
		Config: cfg, streams: cfg.Subscriptions.Streams(), followed: cfg.Subscriptions.Tables(cfg.Names),
		writer: &writer{Config: cfg, fail: fail}, clients: map[string]*client{}, seen: &world{},
	}
	var working sync.WaitGroup
	defer s.writer.close()
	defer working.Wait()
	defer fail(nil)
	if err := s.load(ctx); err != nil {
		return err
	}
	for kafka.Sleep(ctx, Tick) {
		s.streams.Stop(time.Now())
		if err := errors.Join(s.survey(ctx), s.askBrokers(ctx)); err != nil && ctx.Err() == nil {
			s.Log.Warn("snapshots and notices wait", "error", err)
			kafka.Sleep(ctx, time.Second)
		}
		if loads := s.Store.Loads(); loads != s.seen.loads {
			s.see(func(w *world) { w.loads = loads })
		}
		for name, c := range s.clients {
			switch seen := s.seen; {
			case c.busy.Load() || time.Now().Before(c.after):
			case c.served != seen:
				c.busy.Store(true)
				working.Go(func() { c.serve(ctx, seen) })
			case seen.clients[name] == nil && c.forgotten():
				delete(s.clients, name)
			}
		}
	}
	if err := context.Cause(ctx); errors.Is(err, errUnknownFate) {
		return err
	}
	return nil
}

func (s *snapshotter) see(change func(*world)) {
	next := *s.seen
	change(&next)
	s.seen = &next
}

func (s *snapshotter) client(name string) *client {
	if s.clients[name] == nil {
		s.clients[name] = newClient(s, name)
	}
	return s.clients[name]
}

// load reads what the clients have been told.
func (s *snapshotter) load(ctx context.Context) error {
	table := kafka.Partition{Topic: s.Names.SnapshotsTable()}
	ends, err := s.Cluster.EndOffsets(ctx, table)
	if err == nil && (ends[table] > 0 || s.streams.Revision("") > 0) {
		// Opening the producer ends the last writer's transaction, and keeps that replica from starting another.
		if err = s.writer.open(ctx); err == nil {
			ends, err = s.Cluster.EndOffsets(ctx, table)
		}
	}
	if err != nil {
		return err
	}
	var later error
	err = s.Cluster.ReadRange(ctx, table, 0, ends[table], func(record *kafka.Record) {
		name, handle := stream.SplitKey(string(record.Key))
		if err := s.client(name).told.read(handle, record.Value); errors.Is(err, versioned.ErrLaterFormat) {
			later = err
		}
	})
	s.changes = -1
	return errors.Join(err, later)
}

// survey finds each client's subscriptions and devices again, if they may have changed.
func (s *snapshotter) survey(ctx context.Context) error {
	revision, changes := s.streams.Revision(""), s.streams.Changes()
	if revision == s.revision && (changes == s.changes || time.Now().Before(s.surveyAfter)) {
		return nil
	}
	clients := s.streams.Clients()
	if len(clients)+len(s.clients) > 0 {
		ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
		defer cancel()
		// A subscription's row comes before its routes, and without those it would seem to have no devices.
		if err := s.awaitGroup(ctx, s.Names.RoutesGroup(), s.Names.RoutesInput()); err != nil {
			return err
		}
		if err := s.followed.CatchUp(ctx, s.Cluster); err != nil {
			return err
		}
		start := time.Now()
		changes = s.streams.Changes()
		s.streams.AddDevices(clients)
		s.surveyAfter = time.Now().Add(restFactor * time.Since(start))
	}
	for name := range clients {
		if s.clients[name] == nil {
			s.client(name)
			s.askAfter = time.Time{}
		}
	}
	s.revision, s.changes = revision, changes
	s.see(func(w *world) { w.clients = clients })
	return nil
}

// askBrokers looks once a second for topics that were made again, and for new losses.
func (s *snapshotter) askBrokers(ctx context.Context) error {
	if len(s.clients) == 0 || time.Now().Before(s.askAfter) {
		return nil
	}
	s.askAfter = time.Now().Add(time.Second)
	names := []string{s.Names.Source}
	for name := range s.clients {
		names = append(names, s.Names.ClientTopic(name))
	}
	found, err := s.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	if !maps.EqualFunc(found, s.seen.topics, sameTopic) {
		s.see(func(w *world) { w.topics = found })
	}
	ledger := kafka.Partition{Topic: s.Names.Losses()}
	ends, err := s.Cluster.EndOffsets(ctx, ledger)
	if err != nil || ends[ledger] == s.seen.lossesEnd {
		return err
	}
	losses := slices.Clip(s.seen.losses)
	err = s.Cluster.ReadRange(ctx, ledger, s.seen.lossesEnd, ends[ledger], func(record *kafka.Record) {
		if note, _ := versioned.Unmarshal[loss.Loss](record.Value); note.Kind != "" {
			losses = append(losses, lossNote{note, record.Offset})
		}
	})
	if err == nil {
		s.see(func(w *world) { w.losses, w.lossesEnd = losses, ends[ledger] })
	}
	return err
}

func sameTopic(a, b kafka.Topic) bool {
	return a.ID == b.ID && a.Fault() == b.Fault() && a.Partitions() == b.Partitions()
}
