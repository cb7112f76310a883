package pages

import (
	"cmp"
	"context"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// clusterState is the state of the whole cluster.
type clusterState struct {
	Stages []diagnose.Stage
	Losses []string
	recent admin.RecentLosses
}

func readCluster(ctx context.Context, cfg settings.Config, last clusterState) (found clusterState, err error) {
	found.Stages, err = diagnose.Stages(ctx, cfg)
	recent, lossErr := last.recent.Update(ctx, cfg)
	found.Losses, found.recent = loss.Summary(recent.Losses, cfg.Names), recent
	return found, cmp.Or(err, lossErr)
}
