package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/device"
)

// collectTrees reports the trees that this replica owns.
func collectTrees(out chan<- prometheus.Metric, trees device.Summary) {
	byState := prometheus.NewDesc("cmrelay_cache_devices", "Cached devices in this replica's partitions: unloaded, synced or stale.", []string{"state"}, nil)
	failing := prometheus.NewDesc("cmrelay_cache_failing_devices", "Cached devices whose last load failed.", nil, nil)
	oldest := prometheus.NewDesc("cmrelay_cache_stale_seconds", "The longest time for which a cached device has been stale; 0 if none is.", nil, nil)
	for state, count := range trees.Devices {
		out <- prometheus.MustNewConstMetric(byState, prometheus.GaugeValue, float64(count), string(state))
	}
	var stale time.Duration
	if !trees.StaleSince.IsZero() {
		stale = max(0, time.Since(trees.StaleSince))
	}
	out <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, float64(trees.Failing))
	out <- prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, stale.Seconds())
}
