package admin

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/plugins"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ReadPlugins sums up what each plugin was asked. It gives nothing for a deployment that has never told them.
func ReadPlugins(ctx context.Context, cfg settings.Config) ([]plugins.Summary, error) {
	cluster, err := kafka.Open(cfg.Connection)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	topic := cfg.Names.PluginsTable()
	found, err := cluster.Describe(ctx, topic)
	// A user whose rights name each topic has none for one that the deployment doesn't use.
	if fault := found[topic].Fault(); err != nil || fault == kafka.ReasonMissing || fault != "" && cfg.TellPlugins == "" {
		return nil, err
	}
	table := plugins.NewTable()
	if err := (Deployment{Cluster: cluster, Names: cfg.Names}).read(ctx, follow.Tables{{Topic: topic, Copy: follow.NewCopy(table, 1)}}); err != nil {
		return nil, err
	}
	return table.Summaries(), nil
}
