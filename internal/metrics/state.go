package metrics

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
)

// State is what a replica knows at the moment of a scrape.
type State struct {
	Ready, ExactlyOnce     bool
	Groups                 []*delivery.Group
	Forwarder, Cache       *delivery.Group // nil without that role
	Owner                  *device.Owner   // nil while the cache doesn't run
	Clients                []string
	Subscriptions, Handles int
	Synced, Devices        int
	Plugins                []plugins.Summary
	ForeignMembers         int
}

// delivering lists the groups that write to the clients' topics.
func (s State) delivering() []*delivery.Group {
	return slices.DeleteFunc([]*delivery.Group{s.Forwarder, s.Cache}, func(g *delivery.Group) bool { return g == nil })
}

// Written is what the forwarder and the cache have written, by topic.
func (s State) Written() map[string]delivery.Volume {
	all := map[string]delivery.Volume{}
	for _, group := range s.delivering() {
		for topic, v := range group.Written() {
			all[topic] = delivery.Volume{Records: all[topic].Records + v.Records, Bytes: all[topic].Bytes + v.Bytes}
		}
	}
	return all
}

// Copies is the part of Written that went to the clients and the common topic, by their labels.
func (s State) Copies(names topics.Names) map[string]delivery.Volume {
	written, copies := s.Written(), map[string]delivery.Volume{}
	for _, client := range s.Clients {
		copies[client] = written[names.ClientTopic(client)]
	}
	if names.Common != "" {
		copies[names.Label(names.Common)] = written[names.Common]
	}
	return copies
}

// Suspensions lists the topics that either knows to be broken.
func (s State) Suspensions() []delivery.Suspension { return delivery.Suspensions(s.delivering()...) }

type stateCollector struct {
	names   topics.Names
	state   func() State
	expired *prometheus.CounterVec

	ready, exactlyOnce, subscriptions, handles *prometheus.Desc
	synced, read, written, lag, offset, delay  *prometheus.Desc
	foreign, devices                           *prometheus.Desc
	copies, copyBytes, suspended, held         *prometheus.Desc
}

func newStateCollector(names topics.Names, state func() State, expired *prometheus.CounterVec) *stateCollector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("cmrelay_"+name, help, labels, nil)
	}
	return &stateCollector{
		names: names, state: state, expired: expired,
		ready:         desc("ready", "1 when /readyz answers 200."),
		exactlyOnce:   desc("exactly_once", "1 in exactly-once mode."),
		subscriptions: desc("subscriptions", "Live subscriptions. Cluster-wide."),
		handles:       desc("subscribed_cm_handles", "Targets in the routes table. Cluster-wide."),
		synced:        desc("data_sync_cm_handles", "cm-handles with data sync on. Cluster-wide."),
		devices:       desc("devices", "Devices in the inventory. Cluster-wide."),
		foreign:       desc("foreign_members", "Consumers that are not cmrelay, and read the source in its group. Cluster-wide."),
		read:          desc("records_read_total", "Records read and committed since the partition was assigned.", "group", "partition"),
		written:       desc("records_written_total", "Records written and committed, to any topic.", "group"),
		lag:           desc("lag_records", "Offsets between the last commit and the partition's end.", "group", "partition"),
		offset:        desc("committed_offset", "The next offset to read, as committed; -1 before the first commit.", "group", "partition"),
		delay:         desc("last_delay_seconds", "The time from the last committed record's timestamp to its commit.", "group", "partition"),
		copies:        desc("copies_total", "Copies written and committed.", "client"),
		copyBytes:     desc("copy_bytes_total", "Bytes in the values of committed copies.", "client"),
		suspended:     desc("client_suspended", "1 while a client's topic is broken, or still getting what was held.", "client", "reason"),
		held:          desc("client_held_events", "Events held for a client in this replica's partitions.", "client"),
	}
}

// Describe sends nothing: the series come and go with the clients.
func (c *stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c *stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	counter := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	state := c.state()
	gauge(c.ready, oneIf(state.Ready))
	gauge(c.exactlyOnce, oneIf(state.ExactlyOnce))
	gauge(c.subscriptions, int64(state.Subscriptions))
	gauge(c.handles, int64(state.Handles))
	gauge(c.synced, int64(state.Synced))
	gauge(c.devices, int64(state.Devices))
	gauge(c.foreign, int64(state.ForeignMembers))
	collectPlugins(out, state.Plugins)
	if state.Owner != nil {
		collectTrees(out, state.Owner.Summary())
	}
	for _, group := range state.Groups {
		for number, progress := range group.Progress() {
			labels := []string{group.Name(), strconv.Itoa(int(number))}
			counter(c.read, progress.Read.Records, labels...)
			gauge(c.lag, progress.Lag, labels...)
			gauge(c.offset, progress.Committed, labels...)
			out <- prometheus.MustNewConstMetric(c.delay, prometheus.GaugeValue, progress.Delay.Seconds(), labels...)
		}
		counter(c.written, group.WrittenRecords(), group.Name())
	}
	if len(state.delivering()) == 0 {
		return
	}
	for client, copies := range state.Copies(c.names) {
		counter(c.copies, copies.Records, client)
		counter(c.copyBytes, copies.Bytes, client)
	}
	for _, s := range state.Suspensions() {
		client := c.names.Label(s.Topic)
		gauge(c.suspended, 1, client, s.Reason)
		gauge(c.held, s.Held, client)
		c.expired.WithLabelValues(client) // at zero before it first grows
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
