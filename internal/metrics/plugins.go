package metrics

import (
	"cmp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/cmrelay/cmrelay/internal/onap/plugins"
)

// pluginMetrics have no series unless the plugins are told.
type pluginMetrics struct {
	requests, answers *prometheus.CounterVec
}

func newPluginMetrics(with promauto.Factory) pluginMetrics {
	return pluginMetrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "cmrelay_plugin_requests_total", Help: "Requests sent to a plugin: create or delete. A repeat follows one that got no answer.",
		}, []string{"plugin", "request", "repeat"}),
		answers: with.NewCounterVec(prometheus.CounterOpts{
			Name: "cmrelay_plugin_answers_total", Help: "Records read from the plugins' response topic: accepted, rejected or unreadable.",
		}, []string{"result"}),
	}
}

// PluginRequest counts one.
func (m pluginMetrics) PluginRequest(plugin string, stop, repeat bool) {
	request := "create"
	if stop {
		request = "delete"
	}
	m.requests.WithLabelValues(plugin, request, strconv.FormatBool(repeat)).Inc()
}

// PluginAnswer counts one. Its result is "accepted", "rejected" or "unreadable".
func (m pluginMetrics) PluginAnswer(result string) { m.answers.WithLabelValues(result).Inc() }

func collectPlugins(out chan<- prometheus.Metric, summaries []plugins.Summary) {
	filters := prometheus.NewDesc("cmrelay_plugin_filters", "Pairs of a device and a filter at a plugin: asked, accepted, rejected or stopping. Cluster-wide.",
		[]string{"plugin", "state"}, nil)
	waiting := prometheus.NewDesc("cmrelay_plugin_waiting_seconds", "How long the oldest request has waited for an answer; 0 if none does. Cluster-wide.",
		[]string{"plugin"}, nil)
	for _, s := range summaries {
		plugin := cmp.Or(s.Plugin, "(unknown)")
		for state, n := range map[plugins.State]int{
			plugins.Asked: s.Asked, plugins.Accepted: s.Accepted, plugins.Rejected: s.Rejected, plugins.Stopping: s.Stopping,
		} {
			out <- prometheus.MustNewConstMetric(filters, prometheus.GaugeValue, float64(n), plugin, string(state))
		}
		out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, s.Waited(time.Now()).Seconds(), plugin)
	}
}
