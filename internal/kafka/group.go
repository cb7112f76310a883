package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"
)

// GroupConfig says how a goka processor's input is read and its output written.
type GroupConfig struct {
	// Workers is the number of batches in work at once. Each worker is a member of the group.
	// A graph that writes through goka's Emit or SetValue must have one.
	Workers        int
	MaxPollRecords int
	SessionTimeout time.Duration
	// InstanceID makes the workers static members.
	InstanceID string
	// TransactionIDPrefix applies when Transactional is set.
	Transactional       bool
	TransactionIDPrefix string
	Compression         string

	// WholeRuns hands goka one message for all of a batch's records from one partition.
	// The callback takes them from RunOf.
	WholeRuns bool
	// Sequence lists topics in the order in which one input key's writes must become durable.
	// It is a cycle: a write to an earlier topic waits for the next round.
	Sequence []string

	// BeforeBatch, if set, runs after a batch is fetched and before it is handed over.
	BeforeBatch func(ctx context.Context) error
	// Rejected, if set, names the record to write instead of one that a broker will never take.
	// Without a substitute the batch is tried again.
	Rejected func(Rejection) *Record
	// Committed, if set, is told what each commit covered.
	Committed func(Summary)
	// Holding, if set, lets topics be suspended.
	Holding *Holding
}

// Summary describes what one commit covered.
type Summary struct {
	Batches []time.Duration // from hand-over to acknowledged output
	Records int
	Oldest  time.Time // of the records
	Written map[string]Volume
}

// Volume counts records and their bytes.
type Volume struct{ Records, Bytes int64 }

// Group is goka's consumer group and producer for one processor. It works in batches: poll; begin;
// hand the records to goka; write what came of them; commit.
type Group struct {
	sarama.ConsumerGroup // nil: goka calls only Consume, Errors and Close

	cluster *Cluster
	cfg     GroupConfig
	name    string
	topic   string
	log     *slog.Logger
	// replica is in the transactional ids, so that no two replicas fence each other.
	replica  string
	sessions sessions
	faults   *faults
	progress progress
}

// NewProcessor puts a goka graph, which has one input, on this transport.
func (c *Cluster) NewProcessor(graph *goka.GroupGraph, cfg GroupConfig, opts ...goka.ProcessorOption) (*goka.Processor, *Group, error) {
	g := &Group{
		cluster: c,
		cfg:     cfg,
		name:    string(graph.Group()),
		topic:   graph.InputStreams()[0].Topic(),
		log:     c.log.With("group", string(graph.Group())),
		replica: cfg.InstanceID,
	}
	if g.replica == "" {
		g.replica = rand.Text()[:12]
	}
	g.sessions.init(g.topic)
	g.progress.init(cfg.Workers)
	if cfg.Holding != nil {
		g.faults = newFaults(c, cfg.Holding.Topics, g.log, cfg.SessionTimeout+time.Second)
	}
	emitter := gokaProducer{sessions: &g.sessions, table: string(goka.GroupTable(graph.Group()))}
	processor, err := goka.NewProcessor(c.conn.Brokers, graph, append([]goka.ProcessorOption{
		goka.WithConsumerGroupBuilder(func([]string, string, string) (sarama.ConsumerGroup, error) { return g, nil }),
		goka.WithProducerBuilder(func([]string, string, func() hash.Hash32) (goka.Producer, error) { return emitter, nil }),
		goka.WithConsumerSaramaBuilder(c.newTableConsumer),
		goka.WithTopicManagerBuilder(c.newTopicManager),
		goka.WithHasher(newJavaHasher),
		goka.WithNilHandling(goka.NilProcess),
		goka.WithLogger(c.gokaLogger()),
	}, opts...)...)
	if err != nil {
		return nil, nil, fmt.Errorf("set up the processor %s: %w", g.name, err)
	}
	return processor, g, nil
}

// Consume runs the workers until ctx ends. It never returns for a rebalance or a fault, after
// which goka would sleep or stop.
func (g *Group) Consume(ctx context.Context, _ []string, handler sarama.ConsumerGroupHandler) error {
	g.sessions.handler = handler
	var running sync.WaitGroup
	running.Go(func() { g.watch(ctx) })
	for n := range g.cfg.Workers {
		running.Go(func() {
			_ = Retry(ctx, func() error { return runWorker(ctx, g, n) }, func(err error, wait time.Duration) {
				g.progress.setProblem(n, err)
				g.log.Warn("a worker stopped, and starts again from its last commit", "worker", n, "error", err, "retry_in", wait.String())
			})
		})
	}
	running.Wait()
	if err := g.sessions.close(); err != nil && !errors.Is(err, context.Canceled) {
		g.log.Warn("stopping", "error", err)
	}
	return nil
}

// watch keeps up to date what must stay true while the workers are stuck: lag, and broken topics.
func (g *Group) watch(ctx context.Context) {
	for Sleep(ctx, time.Second) {
		ends, _ := g.cluster.EndOffsets(ctx, g.sessions.partitions()...)
		g.progress.setOffsets(g.progress.ends, ends)
		// What retention has taken is no lag.
		progress := g.Progress()
		starts, _ := g.cluster.offsets(ctx, atStart, slices.DeleteFunc(g.sessions.partitions(), func(p Partition) bool { return progress[p.Number].Lag == 0 })...)
		g.progress.setOffsets(g.progress.starts, starts)
		if g.faults != nil {
			_ = g.faults.probe(ctx) // the workers report a broker that is away
		}
	}
}

// Errors has nothing to tell goka: faults are retried here.
func (g *Group) Errors() <-chan error { return nil }

// Close has nothing left to close once Consume has returned.
func (g *Group) Close() error { return nil }
