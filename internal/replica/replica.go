// Package replica runs one replica: it makes the topics, starts the processors of its roles, and starts them again after a fault.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lovoo/goka"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/processor"
)

// Replica is one replica. Its methods may be called at any time, and only those that take a context wait for Kafka.
type Replica struct {
	cfg     settings.Config
	log     *slog.Logger
	metrics *metrics.Metrics

	ncmp        *ncmp.Client // nil without its URL
	ncmpMetrics *metrics.NCMP

	started         bool // once, in this process
	lifecycleWarned bool
	tables          map[string]kafka.Topic  // as the last start found them
	problem         atomic.Pointer[error]   // why nothing runs
	running         atomic.Pointer[running] // nil while nothing does
	foreign         atomic.Int64            // members of the group, when it was last settled
}

// New prepares a replica and registers its metrics.
func New(cfg settings.Config, log *slog.Logger, registry prometheus.Registerer) *Replica {
	r := &Replica{cfg: cfg, log: log}
	r.setProblem(errors.New("connecting to the brokers"))
	r.metrics = metrics.New(registry, cfg.Names, r.State)
	if at := cfg.NCMP; at.URL != "" {
		r.ncmp, r.ncmpMetrics = ncmp.NewClient(at.URL, at.Username, at.Password), metrics.NewNCMP(registry, at.SyncInterval)
		r.ncmp.Token, r.ncmp.Private = at.Token, cfg.TellPlugins != ""
	}
	r.cfg.Connection.Throttled = r.onThrottle()
	return r
}

// Run works until ctx ends, and then finishes the batches in hand. It returns early only for
// settings that the cluster's state rules out.
func (r *Replica) Run(ctx context.Context) error {
	var refusal error
	_ = kafka.Retry(ctx, func() error {
		err := r.runUntilFault(ctx)
		if errors.As(err, new(refused)) {
			refusal = err
			return nil
		}
		return err
	}, func(err error, wait time.Duration) {
		r.setProblem(err)
		r.log.Error("not running", "error", err, "retry_in", wait.String())
	})
	r.setProblem(errors.New("stopped"))
	return refusal
}

func (r *Replica) setProblem(err error) { r.problem.Store(&err) }

// Config is the replica's settings.
func (r *Replica) Config() settings.Config { return r.cfg }

// Ready is nil when the tables are loaded and the groups are joined. Otherwise it says what is missing.
func (r *Replica) Ready() error {
	if active := r.running.Load(); active != nil {
		return active.ready()
	}
	return *r.problem.Load()
}

// Processors lists the processors and views that run now. They are replaced after some faults.
func (r *Replica) Processors() ([]processor.Processor, []*goka.View) {
	if active := r.running.Load(); active != nil {
		return active.all()
	}
	return nil, nil
}

// Subscriptions is the replica's live tables, or nil while nothing runs.
func (r *Replica) Subscriptions() *routing.Subscriptions {
	if active := r.running.Load(); active != nil {
		return active.env.Subscriptions
	}
	return nil
}

// State is what the replica knows now.
func (r *Replica) State() metrics.State {
	state := metrics.State{Ready: r.Ready() == nil, ExactlyOnce: r.cfg.ExactlyOnce, ForeignMembers: int(r.foreign.Load())}
	if active := r.running.Load(); active != nil {
		subscriptions := active.env.Subscriptions
		state.Clients, state.Subscriptions, state.Handles = subscriptions.Clients(), subscriptions.Count(), subscriptions.Handles()
		state.Forwarder, state.Synced = active.forwarder, subscriptions.Synced()
		if c := active.cache.Load(); c != nil {
			state.Cache, state.Owner = c.processor.Group, c.owner
		}
		state.Devices = subscriptions.DeviceCount()
		if active.env.Plugins != nil {
			state.Plugins = active.env.Plugins.Table.Summaries()
		}
		processors, _ := active.all()
		for _, p := range processors {
			state.Groups = append(state.Groups, p.Group)
		}
	}
	return state
}
