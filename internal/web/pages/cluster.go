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
}

func readCluster(ctx context.Context, cfg settings.Config) (found clusterState, err error) {
	found.Stages, err = diagnose.Stages(ctx, cfg)
	losses, lossErr := admin.ReadLosses(ctx, cfg)
	found.Losses = loss.Summary(losses, cfg.Names)
	return found, cmp.Or(err, lossErr)
}
