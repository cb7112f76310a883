// Package metrics counts what a replica has committed, for Prometheus. No label is a cm-handle.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// Metrics are one replica's counters.
type Metrics struct {
	names topics.Names
	pluginMetrics

	forwarded, delivered, noSubscriber, unreadable prometheus.Counter
	cut, withheld, keyMismatches, unknownNodes     prometheus.Counter
	cacheApplied, cacheSetAside                    prometheus.Counter
	sourceExpired, throttled                       prometheus.Counter
	lifecycleEvents, inventoryLate                 prometheus.Counter
	snapshots, snapshotBytes                       prometheus.Counter
	deadLetters, replies, expired                  *prometheus.CounterVec
	tableLost                                      *prometheus.GaugeVec
	truncations                                    prometheus.Gauge
	batches, delay                                 prometheus.Histogram
	longestBatch                                   recentMax
}

// New registers the counters, and gauges that read the replica's state when they are scraped.
func New(registry prometheus.Registerer, names topics.Names, state func() State) *Metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	events := counters("cmrelay_events_total", "Source events: delivered, no-subscriber or unreadable.", "outcome")
	cacheEdits := counters("cmrelay_cache_edits_total", "Edits for the cache: applied or set-aside.", "outcome")
	m := &Metrics{
		names:           names,
		forwarded:       counter("cps_ncmp_cm_avc_events_forwarded_total", "Source events forwarded to, or held for, any topic."),
		delivered:       events.WithLabelValues("delivered"),
		noSubscriber:    events.WithLabelValues("no-subscriber"),
		unreadable:      events.WithLabelValues("unreadable"),
		cut:             counter("cmrelay_cut_copies_total", "Copies from which other clients' changes were cut."),
		withheld:        counter("cmrelay_withheld_edits_total", "Edits that were withheld, as their target, or their value above a filter, could not be read."),
		keyMismatches:   counter("cmrelay_key_mismatches_total", "Edits whose positional keys could not be compared with a filter's: add a schema, or set --list-keys."),
		unknownNodes:    counter("cmrelay_unknown_node_edits_total", "Edits with a node that a filter needed and that the device's schema lacks."),
		cacheApplied:    cacheEdits.WithLabelValues("applied"),
		cacheSetAside:   cacheEdits.WithLabelValues("set-aside"),
		sourceExpired:   counter("cmrelay_source_expired_total", "Offsets of the source that retention took before they were forwarded."),
		throttled:       counter("cmrelay_throttled_seconds_total", "Time for which brokers made requests wait, for a quota."),
		lifecycleEvents: counter("cmrelay_lifecycle_events_total", "Records read from the lifecycle topic."),
		inventoryLate:   counter("cmrelay_inventory_late_total", "Times that forwarding went on without lifecycle events that were not yet in the inventory."),
		snapshots:       counter("cmrelay_snapshots_total", "Snapshots of a device written to a client's topic."),
		snapshotBytes:   counter("cmrelay_snapshot_bytes_total", "Bytes of snapshots, before compression."),
		deadLetters:     counters("cmrelay_dead_letters_total", "Dead letters written.", "cause"),
		replies:         counters("cmrelay_replies_total", "Replies to requests. The result is accepted, or the reason for a refusal.", "request", "result"),
		expired:         counters("cmrelay_held_expired_total", "Held events that the source's retention took; an estimate.", "client"),
		tableLost: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "cmrelay_table_lost_timestamp_seconds", Help: "When a table's topic was found to be deleted; 0 if it wasn't, or once that is cleared. Cluster-wide.",
		}, []string{"topic"}),
		truncations: with.NewGauge(prometheus.GaugeOpts{
			Name: "cmrelay_truncations", Help: "Times that a partition was found to have lost its last records, until that is cleared. Cluster-wide.",
		}),
		batches: with.NewHistogram(prometheus.HistogramOpts{
			Name: "cps_ncmp_cm_notifications_consume_and_forward_seconds", Help: "Time to match and write one batch.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}),
		delay: with.NewHistogram(prometheus.HistogramOpts{
			Name: "cmrelay_delay_seconds", Help: "For each commit, the time since the timestamp of its oldest event.",
			Buckets: []float64{.005, .01, .025, .05, .1, .15, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600},
		}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "cps_ncmp_cm_notifications_consume_and_forward_seconds_max", Help: "The longest batch of the last one to two minutes.",
	}, func() float64 { return m.longestBatch.observe(0).Seconds() })
	m.pluginMetrics = newPluginMetrics(with)
	// An alert on an increase misses a series' first value, so these start at zero.
	for _, cause := range deadletter.Causes() {
		m.deadLetters.WithLabelValues(cause)
	}
	registry.MustRegister(newStateCollector(names, state, m.expired))
	return m
}

// Events counts what came of some source events.
type Events struct {
	Delivered, NoSubscriber, Unreadable        int
	Cut, Withheld, KeyMismatches, UnknownNodes int
	// Common is set when all of them also went to the common topic.
	Common bool
}

// Count adds committed events.
func (m *Metrics) Count(e Events) {
	forwarded := e.Delivered
	if e.Common {
		forwarded += e.NoSubscriber + e.Unreadable
	}
	m.forwarded.Add(float64(forwarded))
	m.delivered.Add(float64(e.Delivered))
	m.noSubscriber.Add(float64(e.NoSubscriber))
	m.unreadable.Add(float64(e.Unreadable))
	m.cut.Add(float64(e.Cut))
	m.withheld.Add(float64(e.Withheld))
	m.keyMismatches.Add(float64(e.KeyMismatches))
	m.unknownNodes.Add(float64(e.UnknownNodes))
}

// Committed observes one of the forwarder's commits.
func (m *Metrics) Committed(batches []time.Duration, oldest time.Time) {
	for _, took := range batches {
		m.batches.Observe(took.Seconds())
		m.longestBatch.observe(took)
	}
	if !oldest.IsZero() {
		m.delay.Observe(max(0, time.Since(oldest).Seconds()))
	}
}

// CacheEdits counts committed ones.
func (m *Metrics) CacheEdits(applied, setAside int) {
	m.cacheApplied.Add(float64(applied))
	m.cacheSetAside.Add(float64(setAside))
}

// LifecycleEvents counts committed ones.
func (m *Metrics) LifecycleEvents(n int) { m.lifecycleEvents.Add(float64(n)) }

// InventoryLate counts a wait for lifecycle events that was given up.
func (m *Metrics) InventoryLate() { m.inventoryLate.Inc() }

// Snapshots counts snapshots that are written.
func (m *Metrics) Snapshots(count, bytes int) {
	m.snapshots.Add(float64(count))
	m.snapshotBytes.Add(float64(bytes))
}

// DeadLetter counts one.
func (m *Metrics) DeadLetter(cause string) { m.deadLetters.WithLabelValues(cause).Inc() }

// Reply counts one. Its result is "accepted" or the reason for a refusal.
func (m *Metrics) Reply(request, result string) { m.replies.WithLabelValues(request, result).Inc() }

// TableLost says when a table was found to be lost. The zero time means that it wasn't.
func (m *Metrics) TableLost(topic string, at time.Time) {
	m.tableLost.WithLabelValues(topic).Set(float64(max(0, at.Unix())))
}

// Truncations says how many are noted.
func (m *Metrics) Truncations(noted int) { m.truncations.Set(float64(noted)) }

// SourceExpired counts offsets that nobody will get.
func (m *Metrics) SourceExpired(offsets int64) { m.sourceExpired.Add(float64(offsets)) }

// Throttled counts a delay that a broker has imposed.
func (m *Metrics) Throttled(delay time.Duration) { m.throttled.Add(delay.Seconds()) }

// Expired counts held events that a topic will never get.
func (m *Metrics) Expired(topic string, events int64) {
	m.expired.WithLabelValues(m.names.Label(topic)).Add(float64(events))
}

// recentMax is Micrometer's _max, which NCMP's dashboards may show.
type recentMax struct {
	mu             sync.Mutex
	minute         int64
	this, previous time.Duration
}

func (r *recentMax) observe(d time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if minute := time.Now().Unix() / 60; minute == r.minute+1 {
		r.minute, r.previous, r.this = minute, r.this, 0
	} else if minute != r.minute {
		r.minute, r.previous, r.this = minute, 0, 0
	}
	r.this = max(r.this, d)
	return max(r.this, r.previous)
}
