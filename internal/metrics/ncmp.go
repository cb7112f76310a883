package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// NCMP counts a replica's work with NCMP's REST API. Only a replica that has its URL has these.
type NCMP struct {
	reads, loads *prometheus.CounterVec

	LastWholeRead, TagsWithoutSchema, LoadsWaiting prometheus.Gauge
}

// NewNCMP registers them.
func NewNCMP(registry prometheus.Registerer, syncInterval time.Duration) *NCMP {
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	tries := func(name, help string) *prometheus.CounterVec {
		counters := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"outcome"})
		counters.WithLabelValues("ok")
		counters.WithLabelValues("failed")
		return counters
	}
	gauge("cmrelay_ncmp_sync_interval_seconds", "The time between reads of NCMP's inventory, as it is set.").Set(syncInterval.Seconds())
	return &NCMP{
		reads:             tries("cmrelay_ncmp_reads_total", "Reads of NCMP's inventory: ok or failed."),
		loads:             tries("cmrelay_ncmp_loads_total", "Tries to read a device through NCMP and load its data: ok or failed."),
		LastWholeRead:     gauge("cmrelay_ncmp_last_whole_read_timestamp_seconds", "When NCMP's inventory was last read whole, as far as this replica knows; 0 if never."),
		TagsWithoutSchema: gauge("cmrelay_ncmp_tags_without_schema", "Module set tags that have devices and no schema; 0 on the replicas that don't fetch them."),
		LoadsWaiting:      gauge("cmrelay_ncmp_loads_waiting", "Devices in this replica's partitions of the cache that are to be read: unloaded and stale ones, and those to verify."),
	}
}

// Read counts a read of the inventory.
func (m *NCMP) Read(err error) { m.reads.WithLabelValues(outcome(err)).Inc() }

// CountLoad counts a try to load a device.
func (m *NCMP) CountLoad(err error) { m.loads.WithLabelValues(outcome(err)).Inc() }

func outcome(err error) string {
	if err != nil {
		return "failed"
	}
	return "ok"
}
