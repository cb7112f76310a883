package replica

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/processor"
)

// dueInterval is how often a replica looks whether there is something to tell the plugins. Looking costs no request.
const dueInterval = 50 * time.Millisecond

// joinPlugins has the plugins table followed. The forwarder never waits for it.
func (r *Replica) joinPlugins(active *running) error {
	active.env.Plugins = active.env.Subscriptions.TellPlugins(plugins.Format(r.cfg.TellPlugins), r.cfg.Plugins)
	views, err := active.env.Goka.NewViews(follow.Tables{{Topic: r.cfg.Names.PluginsTable(), Copy: active.env.Plugins.Copy}})
	active.views = append(active.views, views...)
	return err
}

// tellPlugins starts again by itself, and a replica is ready without it, so that no fault of the plugins' topics
// reaches the forwarder.
func (r *Replica) tellPlugins(ctx context.Context, active *running) {
	_ = kafka.Retry(ctx, func() error { return r.tellPluginsUntilFault(ctx, active) }, func(err error, wait time.Duration) {
		r.log.Error("the plugins are not told", "error", err, "retry_in", wait.String())
	})
}

func (r *Replica) tellPluginsUntilFault(ctx context.Context, active *running) error {
	env := active.env
	watched, err := env.Cluster.Describe(ctx, env.Names.PluginRequest, env.Names.PluginResponse)
	if err != nil {
		return err
	}
	if err := faultsOf(watched, env.Names.PluginRequest, env.Names.PluginResponse); err != nil {
		return err
	}
	answers, answersErr := processor.NewAnswers(env)
	pluginRequests, due, err := processor.NewPlugins(env)
	if err := errors.Join(answersErr, err); err != nil {
		return err
	}
	active.plugins.Store(&[]processor.Processor{answers, pluginRequests})
	defer active.plugins.Store(nil)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return answers.Goka.Run(ctx) })
	group.Go(func() error { return pluginRequests.Goka.Run(ctx) })
	group.Go(func() error { return watchTopics(ctx, env.Cluster, watched) })
	group.Go(func() error {
		work, _ := versioned.Marshal(plugins.Input{})
		for range every(ctx, dueInterval) {
			if pluginRequests.Group.Ready() == nil && due() {
				// The processor reports brokers that are away.
				_ = env.Cluster.Write(ctx, &kafka.Record{Topic: env.Names.PluginsInput(), Value: work})
			}
		}
		return nil
	})
	return group.Wait()
}
