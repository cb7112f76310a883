package admin

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ReadPlugins sums up what each plugin was asked. It gives nothing for a deployment that has never told them.
func ReadPlugins(ctx context.Context, cfg settings.Config) (summaries []plugins.Summary, err error) {
	err = Open(cfg, func(d Deployment) error {
		topic := d.Names.PluginsTable()
		found, err := d.Cluster.Describe(ctx, topic)
		// A user whose rights name each topic has none for one that the deployment doesn't use.
		if fault := found[topic].Fault(); err != nil || fault == kafka.ReasonMissing || fault != "" && cfg.TellPlugins == "" {
			return err
		}
		told := routing.NewSubscriptions(cfg.ListKeys).TellPlugins("", nil)
		if err = d.read(ctx, follow.Tables{{Topic: topic, Copy: told.Copy}}); err == nil {
			summaries = told.Table.Summaries()
		}
		return err
	})
	return summaries, err
}
