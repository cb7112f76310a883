package topics

import (
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// AnswersGroup is the consumer group that reads the plugins' answers.
func (n Names) AnswersGroup() string { return n.Group + "-answers" }

// PluginsGroup is the consumer group that tells the plugins, and writes their table.
func (n Names) PluginsGroup() string { return n.Group + "-plugins" }

// PluginsInput holds the plugins' answers, and calls to do what is due.
func (n Names) PluginsInput() string { return n.PluginsGroup() + "-input" }

// PluginsTable holds one row for each device and filter that a plugin was asked for.
func (n Names) PluginsTable() string { return n.PluginsGroup() + "-table" }

// OwnPlugins lists the topics that a deployment has only if it tells the plugins.
func (n Names) OwnPlugins() []kafka.OwnTopic {
	return []kafka.OwnTopic{
		{Name: n.PluginsInput(), Partitions: 1, Exact: true, Retention: 24 * time.Hour},
		{Name: n.PluginsTable(), Partitions: 1, Compacted: true},
	}
}

// CheckPlugins is Check for the plugins' topics.
func (n Names) CheckPlugins() error {
	taken := slices.Concat(n.Given(), n.OwnNames(), []string{n.Lifecycle})
	for _, topic := range []string{n.PluginRequest, n.PluginResponse} {
		if !legal(topic) {
			return fmt.Errorf("%q is not a legal topic name: check --plugin-request-topic and --plugin-response-topic", topic)
		}
		if slices.Contains(taken, topic) {
			return fmt.Errorf("the topic %q is set for two purposes: give each its own", topic)
		}
		taken = append(taken, topic)
	}
	return nil
}
