package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// GroupConfig says how a group's input is read and its output written.
type GroupConfig struct {
	// Workers is the number of batches in work at once. Each worker is a member of the group.
	Workers        int
	MaxPollRecords int
	// BatchInterval lets records gather when there is no backlog, as each batch costs round trips. Zero is 5 ms.
	BatchInterval  time.Duration
	SessionTimeout time.Duration
	// InstanceID makes the workers static members.
	InstanceID string
	// TransactionIDPrefix applies when Transactional is set.
	Transactional       bool
	TransactionIDPrefix string
	Compression         string

	// Sequence lists topics in the order in which one input key's writes must become durable.
	// It is a cycle: a write to an earlier topic waits until the later ones are durable.
	Sequence []string
	// Table, if set, is the table that the handler recovers in Prepare. It has one partition, and the group one worker.
	Table string

	// BeforeBatch, if set, runs after a batch is fetched and before it is handed over. One call may serve several workers.
	BeforeBatch func(ctx context.Context) error
	// Admit, if set, runs after BeforeBatch, with all records that the worker's batch may take.
	Admit func(ctx context.Context, fetched []kafka.Fetched) error
	// Rejected, if set, names the record to write instead of one that a broker will never take.
	// Without a substitute the batch is tried again, and the group is not ready meanwhile.
	Rejected func(Rejection) *kafka.Record
	// Expired, if set, names the record that notes a gap in the input. afterCommit is as a Run's.
	Expired func(gap Gap, afterCommit func(func())) *kafka.Record
	// Checkpoints, if set, let the group outlast its offsets, and notice their reset or a truncation of its input.
	Checkpoints kafka.Checkpoints
	// Committed, if set, is told what each commit covered.
	Committed func(Summary)
	// Holding, if set, lets topics be suspended.
	Holding *Holding
	// State, if set, is kept in the group's transactions. It excludes Holding.
	State State
	// Standbys is how many other members keep up with each partition's State, up to MaxStandbys.
	Standbys int
	// HeldTopic stores the cursors of a group with either.
	HeldTopic string
	// Own lists the topics that a group with either writes to and never suspends, whose figures are kept for good.
	Own []string
	// ClientID, if set, tells the group's members from those of an earlier release.
	ClientID string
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

// Handler turns runs into output. A group's workers call it at the same time.
type Handler interface {
	// Handle returns when the run's output is in the outbox. After an error, the batch is read again.
	Handle(run *Run) error
	// Prepare readies the handler's state for the partitions that the group's workers own now.
	Prepare(ctx context.Context) error
	// Prepared reports whether Prepare has been called since the partitions last changed.
	Prepared() bool
}

// Group is this replica's part of one consumer group. Each of its workers polls a batch, hands the
// records to the handler, writes what came of them, and commits.
type Group struct {
	cluster *kafka.Cluster
	cfg     GroupConfig
	name    string
	topic   string
	log     *slog.Logger
	handler Handler

	// replica is in the transactional ids, so that no two replicas fence each other.
	replica      string
	balancers    []kgo.GroupBalancer
	assignment   assignment
	ticker       ticker
	faults       *faults
	progress     progress
	checkpointer checkpointer
}

// NewGroup prepares to read a topic in the consumer group of this name.
func NewGroup(cluster *kafka.Cluster, name, topic string, cfg GroupConfig, log *slog.Logger) *Group {
	g := &Group{cluster: cluster, cfg: cfg, name: name, topic: topic, log: log.With("group", name), replica: cmp.Or(cfg.InstanceID, rand.Text()[:12])}
	g.ticker.first, g.ticker.interval = time.Now(), cmp.Or(cfg.BatchInterval, defaultBatchInterval)
	g.balancers = balancers(topic, cfg)
	g.progress.init(cfg.Workers)
	g.checkpointer.saved = map[kafka.Partition]kafka.Checkpoint{}
	if cfg.Holding != nil {
		g.faults = newFaults(cluster, cfg.Holding.Topics, g.log, cfg.SessionTimeout+time.Second)
	} else if cfg.State != nil {
		g.faults = newFaults(cluster, cfg.State.Topics, g.log, cfg.SessionTimeout+time.Second)
	}
	return g
}

// Run runs the workers until ctx ends. It never returns for a rebalance or a fault.
func (g *Group) Run(ctx context.Context, handler Handler) {
	g.handler = handler
	var running sync.WaitGroup
	running.Go(func() { g.watch(ctx) })
	for n := range g.cfg.Workers {
		running.Go(func() {
			past := history{batchLimit: roundBytes}
			_ = kafka.Retry(ctx, func() error { return runWorker(ctx, g, n, &past) }, func(err error, wait time.Duration) {
				g.progress.setProblem(n, err)
				g.log.Warn("a worker stopped, and starts again from its last commit", "worker", n, "error", err, "retry_in", wait.String())
			})
		})
	}
	running.Wait()
}

// watch measures the lag, saves checkpoints and looks for broken topics. It runs apart from the workers, which may be stuck.
func (g *Group) watch(ctx context.Context) {
	for kafka.Sleep(ctx, time.Second) {
		ends, _ := g.cluster.EndOffsets(ctx, g.Partitions()...)
		g.progress.setEnds(ends)
		// Records that retention has deleted don't count as lag.
		progress := g.Progress()
		starts, _ := g.cluster.StartOffsets(ctx, slices.DeleteFunc(g.Partitions(), func(p kafka.Partition) bool { return progress[p.Number].Lag == 0 })...)
		g.progress.setStarts(starts)
		g.saveDueCheckpoints()
		if g.faults != nil {
			_ = g.faults.probe(ctx) // the workers report a broker that is away
			wanted := g.wanted()
			g.progress.forgetWritten(func(topic string) bool { return !wanted[topic] && !slices.Contains(g.cfg.Own, topic) })
		}
	}
}
